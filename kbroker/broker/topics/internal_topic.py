"""The topic in which a coordinator stores its state, and which of its partitions a key belongs to.

The node that leads a partition coordinates its keys. When that changes, the coordinator reads the partition again from
the new leader's log, so that it loses what a failover of Kafka's would.
"""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache

from kbroker.broker.events import NodeChanged, PartitionChanged
from kbroker.broker.links import Links
from kbroker.broker.metadata.journal import Journal
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.safe_writes import Pending
from kbroker.broker.topics.internal_topic_specs import InternalTopicSpec
from kbroker.broker.topics.topic import Topic
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.events import EventBus
from kbroker.topics.events import TopicCreated
from kbroker_protocol.errors import ErrorCode, KafkaError

logger = logging.getLogger(__name__)


class InternalTopic:
    """It is created when first written to, and has a journal for each partition."""

    def __init__(
        self, spec: InternalTopicSpec, topics: TopicManager, links: Links, clock: Clock, events: EventBus
    ) -> None:
        self.name = spec.name
        self.spec = spec
        self.on_leader_changed: Callable[[int], None] = lambda _: None
        """Given a partition's index when it gets a leader, or loses one."""
        self._topics = topics
        self._links = links
        self._clock = clock
        self._leaders = self._current_leaders()
        events.subscribe(TopicCreated, self._on_topic_created)
        events.subscribe(
            PartitionChanged, lambda event: self._follow_leaders() if event.name.topic == self.name else None
        )
        events.subscribe(NodeChanged, lambda _: self._follow_leaders())

    def ensure(self) -> Topic:
        spec = self.spec
        return self._topics.find(self.name) or self._topics.create(
            self.name,
            spec.partition_count,
            spec.configs,
            reason="the broker needs it",
            replicas=spec.replication_factor,
        )

    def partition_for(self, key: str) -> int:
        """The same partition as in Kafka. Once the topic exists, its own partition count outranks the setting."""
        partition_count = len(self._leaders) or self.spec.partition_count
        return _java_absolute_hash(key) % partition_count if partition_count > 1 else 0

    @property
    def has_offline_partitions(self) -> bool:
        return None in self._leaders

    def is_offline(self, index: int) -> bool:
        return bool(self._leaders) and self._leaders[index] is None

    def is_led_by(self, node_id: int, index: int) -> bool:
        leader = self._leaders[index] if self._leaders else None
        return leader.node_id == node_id if leader else len(self._links.nodes) == 1

    def require_link(self, node_id: int, key: str) -> None:
        """For a node that needs a key's coordinator. Raises KafkaError if it cannot reach that."""
        if self._leaders and not self._links.connects(node_id, self.leader(self.partition_for(key)).node_id):
            raise KafkaError(ErrorCode.NOT_COORDINATOR, "This broker cannot reach the coordinator.")

    def leader(self, index: int) -> Replica:
        """Raises KafkaError if the partition has none."""
        partition = self.ensure().partitions[index]
        if not partition.has_leader:
            raise KafkaError(ErrorCode.NOT_COORDINATOR, f"{partition.name} has no leader.")
        return partition.latest

    def journal(self, index: int) -> Journal:
        """Raises KafkaError if the partition has no leader."""
        return Journal(self.leader(index), self._clock)

    def append(
        self, index: int, entries: Sequence[tuple[bytes, bytes | None]], producer: tuple[int, int] | None = None
    ) -> int:
        """Returns the offset after them. Raises NOT_COORDINATOR, as Kafka does, if the entries cannot be stored."""
        try:
            journal = self.journal(index)
            journal.replica.check_enough_replicas()
            return journal.append(entries, producer)
        except (KafkaError, OSError) as error:
            code = error.code if isinstance(error, KafkaError) else None
            if code == ErrorCode.NOT_COORDINATOR:
                raise
            if code == ErrorCode.NOT_ENOUGH_REPLICAS:
                raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, f"{self.name}-{index}: {error}") from error
            if code != ErrorCode.KAFKA_STORAGE_ERROR:  # the log tells of its own failures, and only once
                logger.error("cannot write to %s-%d: %s", self.name, index, error)
            raise KafkaError(ErrorCode.NOT_COORDINATOR, "The broker cannot write to its disk.") from error

    def when_safe(self, index: int, end_offset: int | None = None) -> Pending | None:
        """For what has been written to a partition below the offset, or for all of it."""
        leader = self._leaders[index] if self._leaders else None
        return leader.when_safe(end_offset, self.spec.timeout_ms) if leader else None

    def when_committed(self, index: int) -> Pending | None:
        """As `when_safe`, with no time-out: a write that is answered too late still takes effect."""
        leader = self._leaders[index] if self._leaders else None
        return leader.when_safe() if leader else None

    def existing_journals(self) -> dict[int, Journal]:
        return {index: Journal(leader, self._clock) for index, leader in enumerate(self._leaders) if leader}

    def _current_leaders(self) -> list[Replica | None]:
        topic = self._topics.find(self.name)
        return [each.leader if each.has_leader else None for each in topic.partitions] if topic else []

    def _on_topic_created(self, event: TopicCreated) -> None:
        if event.name == self.name:
            self._leaders = self._current_leaders()

    def _follow_leaders(self) -> None:
        earlier, self._leaders = self._leaders, self._current_leaders()
        for index, leader in enumerate(earlier):
            if leader is not self._leaders[index]:
                self.on_leader_changed(index)


@lru_cache(maxsize=256)  # every step of a group or a transaction asks
def _java_absolute_hash(text: str) -> int:
    value = 0
    for code_unit in memoryview(text.encode("utf-16"))[2:].cast("H"):
        value = (31 * value + code_unit) % 2**32
    return min(value, 2**32 - value) % 2**31
