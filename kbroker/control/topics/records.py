"""Records as a consumer would be given them, and a way to write one without a producer."""

import math
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import partial

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.fetching.aborted_batches import with_outcomes
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.control.pacing import Pace
from kbroker.control.topics.partitions import leader_of, partition_of, replica_on
from kbroker_protocol import records as wire
from kbroker_protocol.batch import NO_TIMESTAMP, BatchHeader
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.partitioner import partition_for_key

_CHUNK_BYTES = 32 * 1024
_BEYOND_ALL = 2**63

_Batches = list[tuple[BatchHeader, memoryview]]
_Chunk = tuple[int, _Batches, int]
"""Where it begins, its visible batches, and where the next begins."""


class Record(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A record in a topic. A `value` of None is a tombstone."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...]
    timestamp_ms: int


async def read_topic(
    cluster: Cluster, name: str, *, uncommitted: bool = False, limit: int | None = None
) -> list[Record]:
    records = []
    async for record in each_record(cluster, name, uncommitted=uncommitted):
        records.append(record)
        if len(records) == limit:
            break
    return records


async def each_record(cluster: Cluster, name: str, *, uncommitted: bool = False) -> AsyncIterator[Record]:
    """Those that are there when it begins: by partition, then by offset. A topic that does not exist has none."""
    pace = Pace(cluster)
    async for index, (partition, end_offset) in pace.each(enumerate(visible_ends(cluster, name, uncommitted))):
        async for record in records_in(pace, partition, range(end_offset), uncommitted):
            yield placed(record, name, index)


async def count_topic(cluster: Cluster, name: str, *, uncommitted: bool = False, enough: float = math.inf) -> int:
    """How many records `each_record` would give, found without reading them. It may stop once there are `enough`."""
    pace, count = Pace(cluster), 0
    async for partition, end_offset in pace.each(visible_ends(cluster, name, uncommitted)):
        count += await count_records(pace, partition, range(end_offset), uncommitted, enough - count)
    return count


def visible_ends(cluster: Cluster, name: str, uncommitted: bool = False) -> Iterator[tuple[Partition, int]]:
    """Taken at one moment, so that a reader who pauses never sees part of what came after it.

    Raises KafkaError if a partition has no leader, since its records would seem to be gone.
    """
    topic = cluster.topics.find(name)
    partitions = list(topic.partitions) if topic else []
    leaders = (leader_of(cluster, each) for each in partitions)
    ends = [each.high_watermark if uncommitted else each.last_stable_offset for each in leaders]
    return zip(partitions, ends, strict=True)


async def count_records(
    pace: Pace, partition: Partition, offsets: range, uncommitted: bool = False, enough: float = math.inf
) -> int:
    """Markers and gaps are not records. It may stop once there are `enough`."""
    count = 0
    if enough > 0:
        async for first_offset, batches in _chunks(pace, partial(_visible_chunk, partition, uncommitted), offsets):
            for header, batch in batches:
                if header.base_offset >= first_offset:
                    count += header.record_count
                else:
                    async for record in pace.each(await pace.records_of(batch)):
                        count += record.offset >= first_offset
            if count >= enough:
                break
    return count


def records_in(
    pace: Pace, partition: Partition, offsets: range, uncommitted: bool = False
) -> AsyncIterator[wire.Record]:
    return _records(pace, partial(_visible_chunk, partition, uncommitted), offsets)


async def read_replica(
    cluster: Cluster, partition: Partition, node_id: int, start_offset: int = 0, limit: int | None = None
) -> list[Record]:
    """All that one broker holds, also beyond the high watermark. Raises KafkaError if it is not running."""

    def running_replica() -> Replica | None:
        if not cluster.links.nodes[node_id].is_running:
            raise KafkaError(ErrorCode.BROKER_NOT_AVAILABLE, f"Broker {node_id} is not running; start it first.")
        return replica_on(cluster, partition, node_id)

    def chunk_at(offset: int) -> _Chunk:
        replica = running_replica()
        return _chunk(replica, offset, replica.log.log_end_offset, True) if replica else (offset, [], _BEYOND_ALL)

    offsets = range(start_offset, first.log.log_end_offset if (first := running_replica()) else 0)
    found = []
    async for record in _records(Pace(cluster), chunk_at, offsets):
        found.append(placed(record, *partition.name))
        if len(found) == limit:
            break
    return found


async def _records(pace: Pace, chunk_at: Callable[[int], _Chunk], offsets: range) -> AsyncIterator[wire.Record]:
    async for first_offset, batches in _chunks(pace, chunk_at, offsets):
        for header, batch in batches:
            for record in await pace.records_of(batch) if header.compression else wire.read_records(batch):
                if first_offset <= record.offset < offsets.stop:
                    yield record
                await pace.give_way()


def write_record(
    cluster: Cluster,
    topic_name: str,
    *,
    key: bytes | None,
    value: bytes | None,
    headers: Sequence[tuple[str, bytes | None]],
    index: int | None,
    timestamp_ms: int | None,
) -> Record:
    """Checked as a client's would be at acks=all, but not awaited. Raises KafkaError."""
    topic = _writable_topic(cluster, topic_name)
    if index is None:
        index = _emptiest_partition(topic) if key is None else partition_for_key(key, topic.partition_count)
    leader = leader_of(cluster, partition_of(topic, index))
    leader.check_enough_replicas()
    record = wire.Record(key, value, headers, cluster.clock.wall_ms() if timestamp_ms is None else timestamp_ms)
    result = leader.append(wire.build_batch([record]))
    record.offset = result.base_offset
    if result.log_append_time_ms != NO_TIMESTAMP:
        record.timestamp_ms = result.log_append_time_ms
    return placed(record, topic_name, index)


async def _chunks(pace: Pace, chunk_at: Callable[[int], _Chunk], offsets: range) -> AsyncIterator[tuple[int, _Batches]]:
    """The batches that reach into the offsets, a few at a time, after the first offset that is wanted of them."""
    offset = offsets.start
    while offset < offsets.stop:
        first_offset, batches, offset = await pace.once_indexed(partial(chunk_at, offset))
        yield first_offset, [(header, batch) for header, batch in batches if header.base_offset < offsets.stop]
        await pace.give_way()


def _visible_chunk(partition: Partition, uncommitted: bool, offset: int) -> _Chunk:
    """A deleted partition has no more. Raises KafkaError if it has no leader."""
    if partition.is_deleted:
        return offset, [], _BEYOND_ALL
    leader = partition.leader
    return _chunk(leader, offset, leader.high_watermark if uncommitted else leader.last_stable_offset, uncommitted)


def _chunk(replica: Replica, offset: int, end_offset: int, uncommitted: bool) -> _Chunk:
    log, offset = replica.log, max(offset, replica.log.log_start_offset)
    if offset >= end_offset:
        return offset, [], _BEYOND_ALL
    found = log.read(offset, _CHUNK_BYTES, at_least_one=True, end_offset=end_offset)
    if found is None:
        return offset, [], _BEYOND_ALL
    aborted = [] if uncommitted else log.aborted_transactions(offset, found.end_offset)
    outcomes = with_outcomes(found.batches(), aborted)
    visible = [(header, batch) for header, batch, is_aborted in outcomes if not (header.is_control or is_aborted)]
    return offset, visible, found.end_offset


def _writable_topic(cluster: Cluster, name: str) -> Topic:
    if name in cluster.internal_topics:
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Only the broker writes to {name}.")
    if topic := cluster.topics.find(name):
        return topic
    if not cluster.config.auto_create_topics_enable:
        message = f"Topic {name!r} does not exist, and auto.create.topics.enable is false; create it first."
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    return cluster.topics.create(name, cluster.config.num_partitions, {}, reason="a record was written to it")


def _emptiest_partition(topic: Topic) -> int:
    """Of those that have a leader, if any has."""
    return min(topic.partitions, key=lambda each: (not each.has_leader, each.log.log_end_offset)).name.partition


def placed(record: wire.Record, topic: str, index: int) -> Record:
    return Record(
        topic=topic,
        partition=index,
        offset=record.offset,
        key=record.key,
        value=record.value,
        headers=tuple(record.headers),
        timestamp_ms=record.timestamp_ms,
    )
