"""The replicas that one node has, found by their topic's name or id."""

from collections.abc import Callable, Iterator, Mapping

import msgspec

from kbroker.broker.replicas.index_rebuilds import IndexRebuilds
from kbroker.broker.replicas.replica import Replica, ReplicaContext
from kbroker.config import TopicConfig
from kbroker.controller.partition_state import sole_replica
from kbroker.topics.names import CLUSTER_METADATA
from kbroker_protocol.schema import ZERO_UUID
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.folders.log_manager import LogManager, LogSpec
from kbroker_storage.log.partition_log import PartitionLog


class ReplicaSpec(msgspec.Struct, frozen=True):
    topic_id: bytes
    config: TopicConfig

    def for_log(self) -> LogSpec:
        return LogSpec(self.topic_id, self.config.log_config())


class ReplicaManager:
    def __init__(self, context: ReplicaContext, logs: LogManager) -> None:
        self.by_topic: dict[str | bytes, dict[int, Replica]] = {}
        """Each topic is here under both its name and its id."""
        self.journals: list[Replica] = []
        """Those that hold the broker's own state."""
        self.on_new_journal: Callable[[Replica], None] = lambda _: None
        self._context = context
        self._logs = logs
        self._rebuilds = IndexRebuilds(context.clock, context.timers)

    def __iter__(self) -> Iterator[Replica]:
        return (each for key, replicas in self.by_topic.items() if isinstance(key, str) for each in replicas.values())

    def find(self, topic_name_or_id: str | bytes, index: int) -> Replica | None:
        return self.by_topic.get(topic_name_or_id, {}).get(index)

    def add_metadata_log(self, log: PartitionLog, config: TopicConfig) -> Replica:
        """No client can find it."""
        replica = Replica(self._context, TopicPartition(CLUSTER_METADATA, 0), ZERO_UUID, log, config)
        replica.assume(sole_replica(replica.node_id))
        self._add_journal(replica)
        return replica

    def open(self, specs: Mapping[TopicPartition, ReplicaSpec]) -> None:
        """At start-up. Any other partition's folder is cleared away. Raises DataFolderError."""
        log_specs = {spec: spec.for_log() for spec in set(specs.values())}
        logs = self._logs.open_logs({name: log_specs[specs[name]] for name in specs}, self._context.clock.wall_ms())
        for name, spec in specs.items():
            self.add(Replica(self._context, name, spec.topic_id, logs[name], spec.config))

    def create(self, name: TopicPartition, spec: ReplicaSpec) -> Replica:
        """Makes its folder. Then `add` it or `delete` it. Raises KafkaError."""
        log = self._logs.create_log(name, spec.for_log(), self._context.clock.wall_ms())
        return Replica(self._context, name, spec.topic_id, log, spec.config)

    def add(self, replica: Replica) -> None:
        topic, index = replica.name
        self.by_topic[replica.topic_id] = self.by_topic.setdefault(topic, {})
        self.by_topic[topic][index] = replica
        replica.log.on_rebuilding = self._rebuilds.add
        if replica.is_internal:
            self._add_journal(replica)

    def delete(self, replica: Replica) -> None:
        topic, index = replica.name
        if self.find(topic, index) is replica:
            del self.by_topic[topic][index]
            if not self.by_topic[topic]:
                del self.by_topic[topic], self.by_topic[replica.topic_id]
        if replica.is_internal and replica in self.journals:
            self.journals.remove(replica)
        replica.mark_deleted()
        self._context.flusher.remove_in_background(self._logs.delete_log(replica.log))

    def _add_journal(self, replica: Replica) -> None:
        self.journals.append(replica)
        self.on_new_journal(replica)
