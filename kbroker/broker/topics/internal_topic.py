"""The topic in which a coordinator stores its state, and which of its partitions a key belongs to."""

import logging
from collections.abc import Iterable, Sequence
from functools import lru_cache

from kbroker.broker.metadata.journal import Journal
from kbroker.broker.runtime.safe_writes import Pending
from kbroker.broker.topics.topic import Topic
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker_protocol.errors import ErrorCode, KafkaError

logger = logging.getLogger(__name__)


class InternalTopic:
    """It is created when first written to, and has a journal for each partition."""

    def __init__(
        self, name: str, partition_count: int, configs: dict[str, str], topics: TopicManager, clock: Clock
    ) -> None:
        self.name = name
        self.configured_partition_count = partition_count
        self.configs = configs
        self._topics = topics
        self._clock = clock

    def ensure(self) -> Topic:
        return self._topics.find(self.name) or self._topics.create(
            self.name, self.configured_partition_count, self.configs, reason="the broker needs it"
        )

    def partition_for(self, key: str) -> int:
        """The same partition as in Kafka. Once the topic exists, its own partition count outranks the setting."""
        topic = self._topics.find(self.name)
        partition_count = topic.partition_count if topic else self.configured_partition_count
        return _java_absolute_hash(key) % partition_count if partition_count > 1 else 0

    def journal(self, index: int) -> Journal:
        return Journal(self.ensure().partitions[index].leader, self._clock)

    def append(
        self, index: int, entries: Sequence[tuple[bytes, bytes | None]], producer: tuple[int, int] | None = None
    ) -> int:
        """Returns the offset after them. Raises NOT_COORDINATOR, as Kafka does, if the entries cannot be stored."""
        try:
            return self.journal(index).append(entries, producer)
        except (KafkaError, OSError) as error:
            is_reported = isinstance(error, KafkaError) and error.code == ErrorCode.KAFKA_STORAGE_ERROR
            if not is_reported:  # the log tells of its own failures, and only once
                logger.error("cannot write to %s-%d: %s", self.name, index, error)
            raise KafkaError(ErrorCode.NOT_COORDINATOR, "The broker cannot write to its disk.") from error

    def when_safe(self, keys: Iterable[str]) -> list[Pending | None]:
        """For all that has been written to the partitions of these keys."""
        topic = self._topics.find(self.name)
        return (
            [topic.partitions[index].leader.when_safe() for index in set(map(self.partition_for, keys))]
            if topic
            else []
        )

    def existing_journals(self) -> dict[int, Journal]:
        topic = self._topics.find(self.name)
        return {index: self.journal(index) for index in range(topic.partition_count if topic else 0)}


@lru_cache(maxsize=256)  # every step of a group or a transaction asks
def _java_absolute_hash(text: str) -> int:
    value = 0
    for code_unit in memoryview(text.encode("utf-16"))[2:].cast("H"):
        value = (31 * value + code_unit) % 2**32
    return min(value, 2**32 - value) % 2**31
