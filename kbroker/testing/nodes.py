"""One broker of an `EmbeddedCluster`, as a test handles it."""

from collections.abc import Awaitable, Callable

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control import brokers
from kbroker.control.topics.partitions import find_partition
from kbroker.control.topics.records import Record, read_replica
from kbroker.control.topics.replicas import ReplicaOffsets, replicas_of
from kbroker.testing.arguments import at_least, check_name
from kbroker.testing.host import Host


class Node:
    """It stays valid through stops and starts. An action that would change nothing does nothing."""

    def __init__(self, host: Host, node_id: int) -> None:
        self._host = host
        self._id = node_id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and (self._host, self._id) == (other._host, other._id)

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        return f"<Node {self._id} at {self.address}>"

    @property
    def id(self) -> int:
        """Its `node.id`."""
        return self._id

    @property
    def address(self) -> str:
        """`host:port`, which stays the same across restarts."""
        return self._host.node_addresses[self._id]

    @property
    def rack(self) -> str | None:
        return self._host.call(lambda cluster: cluster.links.nodes[self._id].config.broker_rack)

    @property
    def is_running(self) -> bool:
        return self._host.is_running and self._host.call(lambda cluster: cluster.links.nodes[self._id].is_running)

    def stop(self) -> None:
        """Stops it cleanly: its followers catch up first. On return, others lead its partitions where they can."""
        self._act(brokers.stop)

    def crash(self) -> None:
        """Stops it as `kill -9` would. On return, others lead its partitions where they can."""
        self._act(brokers.crash)

    def start(self) -> None:
        """On the same port and data, neither isolated nor held. `wait_until_in_sync` waits until it has caught up."""
        self._act(brokers.start)

    def isolate(self) -> None:
        """Cuts it off from the other nodes, and not from clients. It leads on for `broker.session.timeout.ms`."""
        self._act(brokers.isolate)

    def reconnect(self) -> None:
        self._act(brokers.reconnect)

    def hold_replication(self) -> None:
        """It copies nothing more from its leaders, and stays in the in-sync sets for `replica.lag.time.max.ms`."""
        self._act(brokers.hold_replication)

    def release_replication(self) -> None:
        self._act(brokers.release_replication)

    def records(self, topic: str, partition: int = 0) -> list[Record]:
        """All that its replica holds, also beyond the high watermark and in open or aborted transactions."""
        return self._host.run(
            lambda cluster: read_replica(cluster, self._own_partition(cluster, topic, partition), self._id)
        )

    def offsets(self, topic: str, partition: int = 0) -> ReplicaOffsets:
        """Of its replica. If it is not running, as they were when it stopped."""

        def find(cluster: Cluster) -> ReplicaOffsets:
            replicas = replicas_of(cluster, self._own_partition(cluster, topic, partition))
            return next(each for each in replicas if each.broker_id == self._id)

        return self._host.call(find)

    def _act(self, action: Callable[[Cluster, int], Awaitable[None]]) -> None:
        self._host.run(lambda cluster: action(cluster, self._id), alone=True)

    def _own_partition(self, cluster: Cluster, topic: str, index: int) -> Partition:
        partition = named_partition(cluster, topic, index)
        if self._id not in (replicas := partition.state.replicas):
            raise ValueError(f"node {self._id} has no replica of {partition.name}; ask one of {list(replicas)}")
        return partition


def named_partition(cluster: Cluster, topic: str, index: int) -> Partition:
    return find_partition(cluster, check_name("a topic", topic), at_least(0, "partition", index))


def id_of(host: Host, node: Node | int) -> int:
    """Raises if it is not one of the host's nodes."""
    if isinstance(node, Node):
        if node._host is not host:
            raise ValueError(f"{node!r} belongs to another cluster")
        return node.id
    if not isinstance(node, int) or isinstance(node, bool):
        raise TypeError(f"a node is a Node or its id, and not {node!r}")
    host.require_started()
    if node not in host.node_addresses:
        raise ValueError(f"there is no node {node}; the ids are {', '.join(map(str, host.node_addresses))}")
    return node
