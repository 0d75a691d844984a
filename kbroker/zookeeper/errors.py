"""What can stand between the broker and its ZooKeeper. The messages are for a person."""


class ZooKeeperError(Exception):
    """The session could not be opened, or can no longer be used."""


class ForeignZooKeeper(Exception):
    def __init__(self, address: str, finding: str) -> None:
        super().__init__(
            f"the ZooKeeper at {address} {finding}. kbroker cannot join a cluster that runs elsewhere, so it leaves "
            "that ZooKeeper alone; give zookeeper.connect a chroot of its own, such as host:2181/kbroker, or unset it"
        )
