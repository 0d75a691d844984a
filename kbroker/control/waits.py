"""Waiting on the broker's own state. Events wake a wait, so one for records needs an open `AppendFeed`."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control import groups, lag
from kbroker.control.pacing import Pace
from kbroker.control.records import Record, count_records, count_topic, each_record, read_topic, visible_ends
from kbroker.control.wording import counted, joined, listed, listed_in_order, quoted
from kbroker.events import Event

if TYPE_CHECKING:
    from kbroker.broker.coordinators.share.state import SharePartition

_MAX_RECORDS_SHOWN = 5
_MAX_RECORDS_READ = 100_000  # to find those: more would keep the caller waiting


class WaitTimedOut(Exception):
    """The message says what was there instead."""


async def wait_for_records(
    cluster: Cluster, topic_name: str, count: int, timeout_s: float, limit: int | None = None
) -> list[Record]:
    """The committed records, up to `limit`, once there are at least `count`."""
    tallies: dict[Partition, tuple[int, int]] = {}  # an offset, and how many records were seen below it
    records: list[Record] = []

    async def has_enough() -> bool:
        nonlocal records
        pace, total = Pace(cluster), 0
        async for partition, end_offset in pace.each(visible_ends(cluster, topic_name)):
            offset, seen = tallies.get(partition, (0, 0))
            seen += await count_records(pace, partition, range(offset, end_offset), enough=count - total - seen)
            tallies[partition] = end_offset, seen
            total += seen
        if total < count:
            return False
        tallies.clear()  # some of them may have been deleted since
        records = await read_topic(cluster, topic_name, limit=limit)
        if len(records) == limit:
            return await count_topic(cluster, topic_name, enough=count) >= count
        return len(records) >= count

    if not await _until(cluster, has_enough, timeout_s):
        wanted = f"{counted(count, 'record')} in {quoted(topic_name)}"
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {await _describe_topic(cluster, topic_name)}")
    return records


async def wait_for_group(cluster: Cluster, group_id: str, members: int, timeout_s: float) -> None:
    """Until it has exactly so many members, and is not rebalancing."""

    async def has_settled() -> bool:
        group = cluster.groups.find(group_id)
        if group is None:
            return not members
        return group.is_settled and len(group.members) == members

    if not await _until(cluster, has_settled, timeout_s):
        wanted = f"group {quoted(group_id)} to settle with {counted(members, 'member')}"
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {_describe_group(cluster, group_id)}")
    # As its first fetch would, so that a share group that starts at the end gets whatever is produced from now on.
    pace = Pace(cluster)
    async for _, share in pace.each(groups.share_partitions(cluster, group_id)):
        await pace.once_indexed(partial(_start_share, cluster, share))


async def wait_until_caught_up(cluster: Cluster, group_id: str, timeout_s: float) -> None:
    """Until it has committed past every record. A group that reads nothing yet has not caught up."""
    if not await _until(cluster, partial(lag.has_caught_up, cluster, group_id), timeout_s):
        found = _describe_group(cluster, group_id) + await _describe_lag(cluster, group_id)
        raise WaitTimedOut(f"waited {timeout_s:g} s for group {quoted(group_id)} to catch up, and {found}")


def _start_share(cluster: Cluster, share: "SharePartition") -> None:
    if not share.partition.is_deleted:
        cluster.shares.start(share)


async def _until(cluster: Cluster, condition: Callable[[], Awaitable[bool]], timeout_s: float) -> bool:
    """A look is never cut short, and the last one begins after the time is up."""
    changed, time_is_up = asyncio.Event(), asyncio.Event()

    def on_event(_: Event) -> None:
        changed.set()

    def on_timeout() -> None:
        time_is_up.set()
        changed.set()

    cluster.events.subscribe(Event, on_event)
    timer = asyncio.get_running_loop().call_later(timeout_s, on_timeout)
    try:
        while not time_is_up.is_set():
            changed.clear()
            if await condition():
                return True
            await changed.wait()
        return await condition()
    finally:
        timer.cancel()
        cluster.events.unsubscribe(Event, on_event)


async def _describe_topic(cluster: Cluster, name: str) -> str:
    if cluster.topics.find(name) is None:
        others = [topic.name for topic in cluster.topics if not topic.is_internal]
        return "there is no such topic; " + (
            f"the topics are {listed_in_order(others)}" if others else "there are none"
        )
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


def _describe_group(cluster: Cluster, group_id: str) -> str:
    group = cluster.groups.find(group_id)
    if group is None:
        return f"there is no such group; {groups.describe_groups(cluster)}"
    clients = f" ({listed([member.client_id for member in group.members.values()])})" if group.members else ""
    return f"it is {group.state.value} with {counted(len(group.members), 'member')}{clients}"


async def _describe_lag(cluster: Cluster, group_id: str) -> str:
    pace = Pace(cluster)
    committed = {place: offset async for place, offset in pace.each(groups.committed_offsets(cluster, group_id))}
    behind = [
        f"{count} in {place} (committed: {committed.get(place, 'nothing')})"
        async for place, count in pace.each((await lag.record_lags(cluster, group_id)).items())
        if count
    ]
    if behind:
        return f"; it is behind by {joined(behind)}"
    return "; it reads no topic that exists" if cluster.groups.find(group_id) else ""
