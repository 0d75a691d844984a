"""A topic and its partitions, as the whole cluster knows them."""

from collections.abc import Callable

from kbroker.broker.replicas.replica import Replica
from kbroker.config import TopicConfig
from kbroker.topics.catalog import TopicRecord
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_storage.log.partition_log import PartitionLog


class Partition:
    """Its log and offsets are those of its leader."""

    def __init__(self, leader: Replica) -> None:
        self.name = leader.name
        self.leader = leader
        self.replica_ids = [leader.node_id]
        self._watchers: set[Callable[[Partition], None]] = set()

    @property
    def log(self) -> PartitionLog:
        return self.leader.log

    @property
    def high_watermark(self) -> int:
        return self.leader.high_watermark

    @property
    def last_stable_offset(self) -> int:
        return self.leader.last_stable_offset

    @property
    def is_deleted(self) -> bool:
        return self.leader.is_deleted

    def watch(self, watcher: Callable[["Partition"], None]) -> None:
        """It is told when any of the offsets rises or the partition is deleted, and must not `unwatch` meanwhile."""
        self._watchers.add(watcher)
        self.leader.watchers.add(self._tell_watchers)

    def unwatch(self, watcher: Callable[["Partition"], None]) -> None:
        self._watchers.discard(watcher)
        if not self._watchers:
            self.leader.watchers.discard(self._tell_watchers)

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
    def partition_count(self) -> int:
        return self.record.partition_count
