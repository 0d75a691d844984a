"""Records as a consumer would be given them, and a way to write one without a producer."""

from collections.abc import Iterator, Sequence

import msgspec

from kbroker.broker.aborted_batches import with_outcomes
from kbroker.broker.broker import Broker
from kbroker.broker.partition import Partition
from kbroker.broker.topic_manager import Topic
from kbroker_protocol import records as wire
from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.partitioner import partition_for_key


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A record in a topic. A `value` of None is a tombstone."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...]
    timestamp_ms: int


def read_topic(broker: Broker, name: str, *, uncommitted: bool = False) -> list[Record]:
    return list(each_record(broker, name, uncommitted=uncommitted))


def each_record(broker: Broker, name: str, *, uncommitted: bool = False) -> Iterator[Record]:
    """By partition, then by offset. A topic that does not exist has none."""
    topic = broker.topics.find(name)
    return (
        _placed(record, name, index)
        for index, partition in enumerate(topic.partitions if topic else ())
        for _, batch in _visible_batches(partition, partition.log.log_start_offset, uncommitted)
        for record in wire.read_records(batch)
        if record.offset >= partition.log.log_start_offset
    )


def count_topic(broker: Broker, name: str, *, uncommitted: bool = False) -> int:
    """How many records `each_record` would give, found without reading them."""
    topic = broker.topics.find(name)
    return sum(sum(_batch_counts(partition, 0, uncommitted)) for partition in topic.partitions) if topic else 0


def count_records(partition: Partition, from_offset: int) -> int:
    """How many committed records there are from this offset on. Markers and gaps are not records."""
    return sum(_batch_counts(partition, from_offset))


def record_offsets(partition: Partition, offsets: range) -> Iterator[int]:
    """Those at which there is a committed record."""
    for header, batch in _visible_batches(partition, offsets.start, uncommitted=False):
        if header.base_offset >= offsets.stop:
            return
        yield from (record.offset for record in wire.read_records(batch) if record.offset in offsets)


def has_records(partition: Partition, from_offset: int) -> bool:
    return any(_batch_counts(partition, from_offset))


def write_record(
    broker: Broker,
    topic_name: str,
    *,
    key: bytes | None,
    value: bytes | None,
    headers: Sequence[tuple[str, bytes | None]],
    index: int | None,
    timestamp_ms: int | None,
) -> Record:
    """Checked as a client's would be. Raises KafkaError."""
    topic = _writable_topic(broker, topic_name)
    if index is None:
        index = _emptiest(topic) if key is None else partition_for_key(key, topic.partition_count)
    elif not 0 <= index < topic.partition_count:
        message = f"Topic {topic_name!r} has partitions 0 to {topic.partition_count - 1}, and no partition {index}."
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    record = wire.Record(key, value, headers, broker.clock.wall_ms() if timestamp_ms is None else timestamp_ms)
    result = topic.partitions[index].append(wire.build_batch([record]))
    record.offset = result.base_offset
    if result.log_append_time_ms != NO_TIMESTAMP:
        record.timestamp_ms = result.log_append_time_ms
    return _placed(record, topic_name, index)


def _batch_counts(partition: Partition, from_offset: int, uncommitted: bool = False) -> Iterator[int]:
    from_offset = max(from_offset, partition.log.log_start_offset)
    for header, batch in _visible_batches(partition, from_offset, uncommitted):
        if header.base_offset >= from_offset:
            yield header.record_count
        else:
            yield sum(record.offset >= from_offset for record in wire.read_records(batch))


def _visible_batches(
    partition: Partition, from_offset: int, uncommitted: bool
) -> Iterator[tuple[BatchHeader, memoryview]]:
    end_offset = partition.high_watermark if uncommitted else partition.last_stable_offset
    if from_offset >= end_offset:
        return
    aborted = [] if uncommitted else partition.log.aborted_transactions(from_offset, end_offset)
    for header, batch, is_aborted in with_outcomes(partition.log.batches(from_offset), aborted):
        if header.base_offset >= end_offset:
            return
        if not (header.is_control or is_aborted):
            yield header, batch


def _writable_topic(broker: Broker, name: str) -> Topic:
    if name in broker.internal_topics:
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Only the broker writes to {name}.")
    if topic := broker.topics.find(name):
        return topic
    if not broker.config.auto_create_topics_enable:
        message = f"Topic {name!r} does not exist, and auto.create.topics.enable is false; create it first."
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    return broker.topics.create(name, broker.config.num_partitions, {}, reason="a record was written to it")


def _emptiest(topic: Topic) -> int:
    return min(range(topic.partition_count), key=lambda index: topic.partitions[index].log.log_end_offset)


def _placed(record: wire.Record, topic: str, index: int) -> Record:
    return Record(
        topic=topic,
        partition=index,
        offset=record.offset,
        key=record.key,
        value=record.value,
        headers=tuple(record.headers),
        timestamp_ms=record.timestamp_ms,
    )
