"""A topic and its partitions, as the whole cluster knows them."""

from collections.abc import Callable

from kbroker.broker.replicas.replica import Replica
from kbroker.broker.replicas.stored_log import TimeJump
from kbroker.broker.runtime.safe_writes import Pending
from kbroker.config import TopicConfig
from kbroker.controller.partition_state import PartitionState
from kbroker.topics.catalog import TopicRecord
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.log.partition_log import PartitionLog


class Partition:
    """Its log and offsets are those of its leader or, while it has none, of its last one."""

    latest: Replica
    """The replica that leads, or last led."""

    def __init__(self, topic: "Topic", index: int, state: PartitionState) -> None:
        self.topic = topic
        self.name = TopicPartition(topic.name, index)
        self.state = state
        self.time_jumps: list[TimeJump] = []
        self.is_deleted = False
        self.cleared_offset = 0
        """The log start that a test's `clear` last gave it."""
        self._watchers: set[Callable[[Partition], None]] = set()

    @property
    def has_leader(self) -> bool:
        """An isolated node that has been elected does not know it, and so does not count."""
        return self.latest.is_leader and self.latest.node_id == self.state.leader

    @property
    def leader(self) -> Replica:
        """Raises KafkaError if there is none."""
        if not self.has_leader:
            message = f"{self.name} has no leader, as none of its in-sync replicas is on a broker that can be reached."
            raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE, message)
        return self.latest

    @property
    def log(self) -> PartitionLog:
        return self.latest.log

    @property
    def high_watermark(self) -> int:
        return self.latest.high_watermark

    @property
    def last_stable_offset(self) -> int:
        return self.latest.last_stable_offset

    def read_from(self, replica: Replica) -> None:
        if self._watchers:
            self.latest.watchers.discard(self._tell_watchers)
            replica.watchers.add(self._tell_watchers)
        self.latest = replica
        self._tell_watchers(replica)

    def clear_before(self, offset: int) -> Pending:
        """A consumer that is further back goes on from there, where a reset to `latest` would miss new records."""
        self.cleared_offset = offset
        return self.leader.raise_log_start(offset)

    def was_cleared(self, offset: int) -> bool:
        return 0 <= offset < self.cleared_offset == self.log.log_start_offset

    def mark_deleted(self) -> None:
        self.is_deleted = True
        self._tell_watchers(self.latest)

    def watch(self, watcher: Callable[["Partition"], None]) -> None:
        """It is told when the offsets or the leader change, or it is deleted, and must not `unwatch` meanwhile."""
        self._watchers.add(watcher)
        self.latest.watchers.add(self._tell_watchers)

    def unwatch(self, watcher: Callable[["Partition"], None]) -> None:
        self._watchers.discard(watcher)
        if not self._watchers:
            self.latest.watchers.discard(self._tell_watchers)

    def _tell_watchers(self, _: Replica) -> None:
        for watcher in self._watchers:
            watcher(self)


class Topic:
    def __init__(self, name: str, record: TopicRecord, config: TopicConfig) -> None:
        self.name = name
        self.topic_id = record.topic_id
        self.is_internal = name in INTERNAL_TOPICS
        self.record = record
        self.config = config
        self.partitions: list[Partition] = []

    @property
    def replication_factor(self) -> int:
        """That of its first partition, without the replicas that a reassignment is adding."""
        first = self.partitions[0].state
        return len(first.replicas) - len(first.adding)

    @property
    def partition_count(self) -> int:
        return self.record.partition_count
