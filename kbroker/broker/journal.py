"""Keyed records in a compacted log: how the broker stores its own state."""

import logging
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

from kbroker.broker.partition import Partition
from kbroker.clock import Clock
from kbroker_protocol.batch import BatchHeader
from kbroker_protocol.errors import ErrorCode, KafkaError, MalformedRequest
from kbroker_protocol.records import Record, build_batch, read_records

if TYPE_CHECKING:
    from kbroker.broker.topic_manager import Topic, TopicManager

logger = logging.getLogger(__name__)

DecodedT = TypeVar("DecodedT")


class Journal:
    def __init__(self, partition: Partition, clock: Clock) -> None:
        self.partition = partition
        self._clock = clock

    def append(self, entries: Sequence[tuple[bytes, bytes | None]], producer: tuple[int, int] | None = None) -> None:
        """Stores all the entries, or raises KafkaError and stores none. A value of None deletes its key.

        With a producer's id and epoch, they become part of its open transaction.
        """
        now_ms = self._clock.wall_ms()
        records = [Record(key, value, timestamp_ms=now_ms) for key, value in entries]
        if producer is None:
            batch = build_batch(records)
        else:
            producer_id, epoch = producer
            batch = build_batch(
                records, producer_id=producer_id, producer_epoch=epoch, base_sequence=0, transactional=True
            )
        self.partition.append_own(batch)

    def replay(self) -> Iterator[Record]:
        """For a journal that takes no part in transactions. A client can still have a marker put in it."""
        for header, batch in self.batches():
            if not header.is_control:
                yield from read_records(batch)

    def decode(self, record: Record, decoder: Callable[[bytes, bytes | None], DecodedT]) -> DecodedT | None:
        """None for a record that is not the broker's: `__admin_client` may write anything to an internal topic."""
        try:
            return decoder(record.key or b"", record.value)
        except (KeyError, ValueError, struct.error, MalformedRequest):
            logger.warning("skipped an unreadable record at offset %d of %s", record.offset, self.partition.log.folder)
            return None

    def batches(self) -> Iterator[tuple[BatchHeader, memoryview]]:
        return self.partition.log.replay()


class InternalTopic:
    """A coordinator's topic, created when first written to, with a journal for each partition."""

    def __init__(
        self, name: str, partition_count: int, configs: dict[str, str], topics: "TopicManager", clock: Clock
    ) -> None:
        self.name = name
        self.configured_partition_count = partition_count
        self.configs = configs
        self._topics = topics
        self._clock = clock

    def ensure(self) -> "Topic":
        return self._topics.find(self.name) or self._topics.create(
            self.name, self.configured_partition_count, self.configs, reason="the broker needs it"
        )

    def partition_for(self, key: str) -> int:
        """The same partition as in Kafka. Once the topic exists, its own partition count outranks the setting."""
        topic = self._topics.find(self.name)
        partition_count = topic.partition_count if topic else self.configured_partition_count
        return _java_absolute_hash(key) % partition_count if partition_count > 1 else 0

    def journal(self, index: int) -> Journal:
        return Journal(self.ensure().partitions[index], self._clock)

    def append(
        self, index: int, entries: Sequence[tuple[bytes, bytes | None]], producer: tuple[int, int] | None = None
    ) -> None:
        """Raises NOT_COORDINATOR, as Kafka does, if the entries cannot be stored."""
        try:
            self.journal(index).append(entries, producer)
        except (KafkaError, OSError) as error:
            is_reported = isinstance(error, KafkaError) and error.code == ErrorCode.KAFKA_STORAGE_ERROR
            if not is_reported:  # the log tells of its own failures, and only once
                logger.error("cannot write to %s-%d: %s", self.name, index, error)
            raise KafkaError(ErrorCode.NOT_COORDINATOR, "The broker cannot write to its disk.") from error

    def existing_journals(self) -> dict[int, Journal]:
        topic = self._topics.find(self.name)
        return {index: self.journal(index) for index in range(topic.partition_count if topic else 0)}


@lru_cache(maxsize=256)  # every step of a group or a transaction asks
def _java_absolute_hash(text: str) -> int:
    value = 0
    for code_unit in memoryview(text.encode("utf-16"))[2:].cast("H"):
        value = (31 * value + code_unit) % 2**32
    return min(value, 2**32 - value) % 2**31
