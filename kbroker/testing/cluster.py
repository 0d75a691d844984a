"""`EmbeddedCluster`: an `EmbeddedBroker` of several nodes, which a test can break one by one."""

from collections.abc import Callable, Mapping, Sequence

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control import brokers, waits
from kbroker.control.topics.partitions import coordinating_partition, leader_of
from kbroker.testing.arguments import Duration, check_name, check_settings, seconds
from kbroker.testing.embedded import EmbeddedBroker
from kbroker.testing.nodes import Node, id_of, named_partition
from kbroker.testing.snapshot import Snapshot
from kbroker.testing.waits import TIMEOUT_S, PendingWait
from kbroker.topics.names import CONSUMER_OFFSETS, TRANSACTION_STATE

_DEFAULT_BROKERS = 3


class EmbeddedCluster(EmbeddedBroker):
    """Several nodes that replicate: three, unless `brokers`, `cluster.brokers` or the snapshot says otherwise.

    The nodes take the `racks` in turn. `start`, `stop` and `crash` act on the whole cluster.
    """

    def __init__(
        self,
        config: Mapping[str, object] | None = None,
        *,
        brokers: int | None = None,
        racks: Sequence[str] | None = None,
        snapshot: Snapshot | None = None,
    ) -> None:
        given = {"cluster.brokers": brokers, "cluster.racks": racks}
        settings: dict[str, object] = {} if snapshot else {"cluster.brokers": _DEFAULT_BROKERS}
        settings |= check_settings(config, '{"min.insync.replicas": 2}')
        settings |= {name: value for name, value in given.items() if value is not None}
        super().__init__(settings, snapshot=snapshot)
        if self._host.config.cluster_brokers == 1:
            found = "the snapshot is of a single broker" if snapshot else "a cluster has at least 2 brokers"
            raise ValueError(f"{found}; for one broker, use kafka_broker, kafka_broker_factory or EmbeddedBroker")

    @property
    def nodes(self) -> list[Node]:
        """By id, whether or not they are running."""
        self._host.require_started()
        return [Node(self._host, node_id) for node_id in self._host.node_addresses]

    def node(self, node_id: int) -> Node:
        return Node(self._host, id_of(self._host, node_id))

    def controller(self) -> Node:
        node_id = self._host.call(lambda cluster: cluster.links.controller_id)
        if node_id not in self._host.node_addresses:
            raise RuntimeError("there is no controller, as no node is running; start one")
        return self.node(node_id)

    def leader(self, topic: str, partition: int = 0) -> Node:
        """Raises RuntimeError if the partition has none."""
        return self._leader(lambda cluster: named_partition(cluster, topic, partition))

    def followers(self, topic: str, partition: int = 0) -> list[Node]:
        """The partition's other replicas, in sync or not, in the order in which they would take over."""
        state = self._host.call(lambda cluster: named_partition(cluster, topic, partition).state)
        return [self.node(node_id) for node_id in state.replicas if node_id != state.leader]

    def coordinator(self, group: str | None = None, *, transactional_id: str | None = None) -> Node:
        """The node that coordinates the group or the transactional id, which need not exist yet."""
        if group is not None and transactional_id is None:
            topic, key = CONSUMER_OFFSETS, check_name("a group", group)
        elif group is None and transactional_id is not None:
            topic, key = TRANSACTION_STATE, check_name("a transactional id", transactional_id)
        else:
            raise TypeError('name one thing, as in coordinator("billing") or coordinator(transactional_id="ledger")')
        return self._leader(lambda cluster: coordinating_partition(cluster, topic, key))

    def move_leader(self, topic: str, partition: int, to: Node | int) -> None:
        """Elects a replica that is in sync, once the followers have copied what they can."""
        node_id = id_of(self._host, to)

        async def move(cluster: Cluster) -> None:
            await brokers.move_leader(cluster, named_partition(cluster, topic, partition), node_id)

        self._host.run(move, alone=True)

    def elect_unclean_leader(self, topic: str, partition: int = 0) -> Node:
        """For a partition without a leader: elects a running replica, and so loses the records that it lacks."""

        async def elect(cluster: Cluster) -> int:
            return await brokers.elect_unclean_leader(cluster, named_partition(cluster, topic, partition))

        return self.node(self._host.run(elect, alone=True))

    def wait_until_in_sync(self, timeout: Duration = TIMEOUT_S) -> None:
        """Returns once every replica of every partition is in the in-sync set, and has all that was written."""
        __tracebackhide__ = True
        self._sync_wait(timeout).result()

    async def wait_until_in_sync_async(self, timeout: Duration = TIMEOUT_S) -> None:
        __tracebackhide__ = True
        await self._sync_wait(timeout).result_async()

    def _leader(self, find: Callable[[Cluster], Partition]) -> Node:
        return self.node(self._host.call(lambda cluster: leader_of(cluster, find(cluster)).node_id))

    def _sync_wait(self, timeout: Duration) -> PendingWait[None]:
        timeout_s = seconds("a timeout", timeout)
        return PendingWait(self._host, lambda cluster: waits.wait_until_in_sync(cluster, timeout_s), with_causes=False)
