"""Which nodes have each partition: plans that, stores it, and has the nodes' replicas follow it.

With one node nothing is stored, and a replication factor or an assignment changes nothing.
"""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from kbroker.broker.links import Links
from kbroker.broker.metadata.metadata_log import PARTITION_KIND, Entry, MetadataLog
from kbroker.broker.node import Node
from kbroker.broker.replicas.replica_manager import ReplicaSpec
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.config import BrokerConfig, TopicConfig
from kbroker.config.entry import shorten
from kbroker.controller.elections import first_state
from kbroker.controller.partition_state import NodeIds, PartitionState, sole_replica
from kbroker.controller.placement import placements
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicPartition

Replicas = int | Sequence[NodeIds] | None
"""For new partitions: a replication factor, each one's nodes, or None for default.replication.factor."""


def check_replication_factor(config: BrokerConfig, replication_factor: int) -> None:
    """On one node any positive factor passes unless it is enforced, so that production configuration runs as it is."""
    if replication_factor < 1:
        message = f"The replication factor must be at least 1, or -1 for the default, not {replication_factor}."
        raise KafkaError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
    if replication_factor > config.cluster_brokers == 1 and config.replication_enforced:
        message = f"A replication factor of {replication_factor} cannot be reached: there is only 1 broker."
        raise KafkaError(ErrorCode.INVALID_REPLICATION_FACTOR, message)


class Assignments:
    def __init__(self, config: BrokerConfig, links: Links, metadata: MetadataLog) -> None:
        self._config = config
        self._links = links
        self._table, self._stored = metadata.open_table(PARTITION_KIND, PartitionState)
        self._only_state = sole_replica(next(iter(links.nodes))) if len(links.nodes) == 1 else None

    def stored_state(self, name: TopicPartition) -> PartitionState:
        """At start-up."""
        return self._only_state or self._stored.pop(str(name))

    def plan(self, count: int, replicas: Replicas, placed_before: int) -> list[NodeIds]:
        """The nodes of each new partition. Raises KafkaError."""
        if self._only_state:
            return [self._only_state.replicas] * count
        if not (available := self._available()):
            raise KafkaError(ErrorCode.BROKER_NOT_AVAILABLE, "No broker is running; start one first.")
        if isinstance(replicas, Sequence):
            for node_ids in replicas:
                self.check_nodes(node_ids)
                first_state(node_ids, available)
            return list(replicas)
        factor, nodes = replicas or self._config.default_replication_factor, self._links.nodes
        if factor > len(nodes):
            message = f"A replication factor of {factor} cannot be reached: there are only {len(nodes)} brokers."
            raise KafkaError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
        racks = {node.id: node.config.broker_rack for node in nodes.values()}
        return list(islice(placements(racks, available, factor, placed_before), count))

    def check_nodes(self, node_ids: NodeIds) -> None:
        if not node_ids or len(set(node_ids)) < len(node_ids) or not set(node_ids) <= self._links.nodes.keys():
            raise KafkaError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT,
                f"The replica assignment {shorten(str(list(node_ids)))} cannot be used: it must name some of the "
                f"brokers {list(self._links.nodes)}, each only once.",
            )

    def first_state(self, node_ids: NodeIds) -> PartitionState:
        return self._only_state or first_state(node_ids, self._available())

    def entries(self, states: Mapping[TopicPartition, PartitionState | None]) -> list[Entry]:
        """To be stored along with their topic's record. None deletes."""
        return [] if self._only_state else [self._table.entry(str(name), state) for name, state in states.items()]

    def change(self, states: Mapping[Partition, PartitionState]) -> None:
        """Raises KafkaError, having changed nothing, if they cannot be stored."""
        self._table.store_all({str(partition.name): state for partition, state in states.items()})
        for partition, state in states.items():
            partition.state = state
            self.apply(partition)

    def informed_nodes(self) -> list[Node]:
        return [node for node in self._links.nodes.values() if self._links.reaches_controller(node.id)]

    def apply(self, partition: Partition) -> None:
        """Tells the partition's state to every node that the controller can reach."""
        state, (_, index) = partition.state, partition.name
        # The leader first, since the replica that the partition has been read from may be about to go.
        for node in sorted(self.informed_nodes(), key=lambda node: node.id != state.leader):
            replica = node.replicas.find(partition.topic.topic_id, index)
            if node.id not in state.replicas:
                if replica:
                    node.replicas.delete(replica)
                continue
            if replica is None:
                with contextlib.suppress(KafkaError):  # it has been logged, and the next change tries again
                    replica = node.replicas.create(partition.name, self.spec_for(partition.topic, node))
                    node.replicas.add(replica)
            if replica:
                replica.time_jumps = partition.time_jumps
                replica.assume(state)
                if replica.is_leader:
                    partition.read_from(replica)

    def remove(self, partition: Partition) -> None:
        """Its topic has been deleted. That reaches isolated nodes too, so that its name is free on every node."""
        partition.mark_deleted()
        for node in self._links.running():
            if replica := node.replicas.find(partition.topic.topic_id, partition.name.partition):
                node.replicas.delete(replica)

    def open_replicas(self, node: Node, topics: Iterable[Topic], earlier_run: Node | None = None) -> None:
        """For a node that is starting. Its replicas get their roles from `apply`. Raises DataFolderError."""
        own = {topic: [each for each in topic.partitions if node.id in each.state.replicas] for topic in topics}
        specs = {topic: self.spec_for(topic, node) for topic in own}
        node.replicas.open({partition.name: specs[topic] for topic in own for partition in own[topic]})
        for topic, partitions in own.items():
            for partition in partitions:
                replica = node.replicas.by_topic[topic.name][partition.name.partition]
                if len(partition.state.replicas) > 1:
                    earlier = earlier_run.replicas.find(topic.topic_id, replica.name.partition) if earlier_run else None
                    replica.forget_high_watermark(earlier)
                if earlier_run is None:
                    partition.latest = replica

    def spec_for(self, topic: Topic, node: Node) -> ReplicaSpec:
        if node.config is self._config or not node.config.dynamic_overrides:
            return ReplicaSpec(topic.topic_id, topic.config)
        return ReplicaSpec(topic.topic_id, TopicConfig(node.config, topic.record.configs, stored=True))

    def _available(self) -> set[int]:
        return {node.id for node in self.informed_nodes()} & self._links.live
