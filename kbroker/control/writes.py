"""Writes a record as an idempotent producer at acks=all would: it is stored once, even if the leader changes."""

from collections.abc import Sequence

from kbroker.broker.cluster import Cluster
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.safe_writes import wait_until_safe
from kbroker.control.diagnosis.overdue import OverdueRecords
from kbroker.control.topics.partitions import find_partition, shortfalls
from kbroker.control.topics.records import Record, write_record
from kbroker.control.waits import WaitTimedOut
from kbroker.control.wakeups import Wait
from kbroker.control.wording import joined
from kbroker_protocol.errors import ErrorCode, KafkaError


async def write_safely(
    cluster: Cluster,
    topic_name: str,
    timeout_s: float,
    *,
    key: bytes | None,
    value: bytes | None,
    headers: Sequence[tuple[str, bytes | None]],
    index: int | None,
    timestamp_ms: int | None,
) -> Record:
    """Returns once consumers can see it. Raises KafkaError if it is refused, and WaitTimedOut if it is in doubt."""

    def write(index: int | None) -> Record:
        return write_record(
            cluster, topic_name, key=key, value=value, headers=headers, index=index, timestamp_ms=timestamp_ms
        )

    record = write(index)
    partition, wait = find_partition(cluster, topic_name, record.partition), Wait(cluster)
    attempts = {partition.leader.leader_epoch: record}

    async def is_committed() -> bool:
        nonlocal record
        if partition.is_deleted:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"Topic {topic_name!r} was deleted meanwhile.")
        wait.watch(partition)
        leader = partition.leader
        if kept := [each for epoch, each in attempts.items() if _has_kept(leader, epoch, each.offset)]:
            record = kept[0]
        else:
            record = attempts[leader.leader_epoch] = write(record.partition)
        await wait_until_safe(leader.when_stored(record.offset + 1))  # which fails if the disk does
        return leader.high_watermark > record.offset

    if not await wait.until(is_committed, timeout_s):
        raise WaitTimedOut(
            f"waited {timeout_s:g} s for the in-sync replicas to copy offset {record.offset}, and "
            f"{joined(list(shortfalls(cluster, partition)))}; the record may still become visible"
        )
    return record


def overdue_warning(cluster: Cluster, topic_name: str, timestamp_ms: int) -> str | None:
    """For a record that has just been written, if it is already past retention."""
    if (topic := cluster.topics.find(topic_name)) is None:
        return None
    overdue = OverdueRecords.by_config(topic_name, topic.config)
    overdue.note(timestamp_ms, cluster.clock.wall_ms())
    return overdue.warning


def _has_kept(leader: Replica, epoch: int, offset: int) -> bool:
    """An epoch has only one leader, so an epoch and an offset name one record."""
    end = leader.end_of_epoch(epoch)
    return end is not None and end.epoch == epoch and offset < end.end_offset
