"""Waiting for records to come, or to stay away. Only committed records count."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control.pacing import Pace
from kbroker.control.topics.partitions import describe_topics
from kbroker.control.topics.records import (
    Record,
    count_records,
    count_topic,
    each_record,
    placed,
    read_topic,
    records_in,
    visible_ends,
)
from kbroker.control.waits.failures import TooManyRecords, WaitTimedOut, or_outage
from kbroker.control.wakeups import Wait
from kbroker.control.wording import counted, quoted

_MAX_RECORDS_SHOWN = 5
_MAX_RECORDS_READ = 100_000  # to find those: more would keep the caller waiting
_RECORDS_OFFERED_AT_ONCE = 200

_Log = tuple[Partition, int]
"""With the leader epoch, since a new leader may have other records."""


class _Tally:
    """Counts a topic's records again and again, and reads only those that are new."""

    def __init__(self, cluster: Cluster, topic_name: str) -> None:
        self._cluster = cluster
        self._topic_name = topic_name
        self._counts: dict[_Log, tuple[int, int]] = {}
        """An offset, and how many records were seen below it."""

    async def has_reached(self, count: int) -> bool:
        pace, total = Pace(self._cluster), 0
        async for partition, end_offset in pace.each(visible_ends(self._cluster, self._topic_name)):
            offset, seen = self._counts.get(log := (partition, partition.state.leader_epoch), (0, 0))
            seen += await count_records(pace, partition, range(offset, end_offset), enough=count - total - seen)
            self._counts[log] = end_offset, seen
            total += seen
        if total >= count:
            self._counts.clear()  # some of them may be deleted before the next look
        return total >= count


async def wait_for_records(
    cluster: Cluster, topic_name: str, count: int, timeout_s: float, limit: int | None = None
) -> list[Record]:
    """The records, up to `limit`, once there are at least `count`."""
    tally = _Tally(cluster, topic_name)
    records: list[Record] = []

    async def has_enough() -> bool:
        nonlocal records
        if not await tally.has_reached(count):
            return False
        records = await read_topic(cluster, topic_name, limit=limit)
        if len(records) == limit:
            return await count_topic(cluster, topic_name, enough=count) >= count
        return len(records) >= count

    if not await Wait(cluster).until(has_enough, timeout_s):
        found = await or_outage(_describe_topic(cluster, topic_name))
        wanted = f"{counted(count, 'record')} in {quoted(topic_name)}"
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {found}")
    return records


async def wait_for_record(
    cluster: Cluster,
    topic_name: str,
    choose: Callable[[list[Record]], Awaitable[Record | None]],
    wanted: str,
    timeout_s: float,
) -> Record:
    """Offers `choose` the records, old and new, a few at a time. `wanted` ends the phrase "a record ..."."""
    next_offsets: dict[_Log, int] = {}
    chosen: Record | None = None

    async def choose_among(pace: Pace, partition: Partition, offsets: range) -> Record | None:
        offered: list[Record] = []
        async for record in records_in(pace, partition, offsets):
            offered.append(placed(record, *partition.name))
            if len(offered) == _RECORDS_OFFERED_AT_ONCE:
                if found := await choose(offered):
                    return found
                offered = []
        return await choose(offered) if offered else None

    async def has_come() -> bool:
        nonlocal chosen
        pace = Pace(cluster)
        async for partition, end_offset in pace.each(visible_ends(cluster, topic_name)):
            log = partition, partition.state.leader_epoch
            if chosen := await choose_among(pace, partition, range(next_offsets.get(log, 0), end_offset)):
                return True
            next_offsets[log] = end_offset
        return False

    await Wait(cluster).until(has_come, timeout_s)
    if chosen is None:
        found = await or_outage(_describe_topic(cluster, topic_name))
        raise WaitTimedOut(f"waited {timeout_s:g} s for a record {wanted} in {quoted(topic_name)}, and {found}")
    return chosen


async def assert_no_more_records(cluster: Cluster, topic_name: str, count: int, duration_s: float) -> None:
    """Raises TooManyRecords as soon as there are more than `count`, or KafkaError if in the end it cannot tell."""
    tally = _Tally(cluster, topic_name)

    def has_more() -> Awaitable[bool]:
        return tally.has_reached(count + 1)

    # The wait takes a missing leader for "not yet", which here would pass for silence.
    if await Wait(cluster).until(has_more, duration_s) or await has_more():
        found = await or_outage(_describe_topic(cluster, topic_name))
        raise TooManyRecords(f"expected at most {counted(count, 'record')} in {quoted(topic_name)}, and {found}")


async def _describe_topic(cluster: Cluster, name: str) -> str:
    if cluster.topics.find(name) is None:
        return f"there is no such topic; {describe_topics(cluster)}"
    # Both counts begin in one turn of the loop, or records that came between them would seem hidden.
    count, with_hidden = await asyncio.gather(count_topic(cluster, name), count_topic(cluster, name, uncommitted=True))
    lines = [f"it has {count}"]
    if with_hidden > count:
        lines[0] += f", and {with_hidden - count} more that an open or aborted transaction hides"
    latest: deque[Record] = deque(maxlen=_MAX_RECORDS_SHOWN)
    if count <= _MAX_RECORDS_READ:
        async for record in each_record(cluster, name):
            latest.append(record)
    for record in latest:
        place = f"partition {record.partition}, offset {record.offset}"
        lines.append(f"  {place}: key {quoted(record.key)}, value {quoted(record.value)}")
    return "\n".join(lines)
