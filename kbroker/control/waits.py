"""Waiting on the broker's own state. Events wake a wait, so one for records needs an open `AppendFeed`.

A wait goes on while a leader or a coordinator that it needs is missing.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control import groups, lag
from kbroker.control.pacing import Pace
from kbroker.control.partitions import describe_topics, shortfalls
from kbroker.control.records import Record, count_records, count_topic, each_record, read_topic, visible_ends
from kbroker.control.wakeups import UNAVAILABLE, Wait
from kbroker.control.wording import counted, joined, listed, quoted
from kbroker_protocol.errors import KafkaError

if TYPE_CHECKING:
    from kbroker.broker.coordinators.share.state import SharePartition

_MAX_SHORTFALLS_SHOWN = 10
_MAX_RECORDS_SHOWN = 5
_MAX_RECORDS_READ = 100_000  # to find those: more would keep the caller waiting


class WaitTimedOut(Exception):
    """The message says what was there instead."""


async def wait_for_records(
    cluster: Cluster, topic_name: str, count: int, timeout_s: float, limit: int | None = None
) -> list[Record]:
    """The committed records, up to `limit`, once there are at least `count`."""
    # An offset, and how many records were seen below it. By leader epoch too, since a new leader may have others.
    tallies: dict[tuple[Partition, int], tuple[int, int]] = {}
    records: list[Record] = []

    async def has_enough() -> bool:
        nonlocal records
        pace, total = Pace(cluster), 0
        async for partition, end_offset in pace.each(visible_ends(cluster, topic_name)):
            offset, seen = tallies.get(log := (partition, partition.state.leader_epoch), (0, 0))
            seen += await count_records(pace, partition, range(offset, end_offset), enough=count - total - seen)
            tallies[log] = end_offset, seen
            total += seen
        if total < count:
            return False
        tallies.clear()  # some of them may have been deleted since
        records = await read_topic(cluster, topic_name, limit=limit)
        if len(records) == limit:
            return await count_topic(cluster, topic_name, enough=count) >= count
        return len(records) >= count

    if not await Wait(cluster).until(has_enough, timeout_s):
        found = await _or_outage(_describe_topic(cluster, topic_name))
        wanted = f"{counted(count, 'record')} in {quoted(topic_name)}"
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {found}")
    return records


async def wait_for_group(cluster: Cluster, group_id: str, members: int, timeout_s: float) -> None:
    """Until it has exactly so many members, and is not rebalancing."""

    async def has_settled() -> bool:
        groups.require_coordinator(cluster, group_id)
        group = cluster.groups.find(group_id)
        if group is None:
            return not members
        return group.is_settled and len(group.members) == members

    if not await Wait(cluster).until(has_settled, timeout_s):
        found = await _or_outage(_describe_group(cluster, group_id))
        wanted = f"group {quoted(group_id)} to settle with {counted(members, 'member')}"
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {found}")
    # As its first fetch would, so that a share group that starts at the end gets whatever is produced from now on.
    pace = Pace(cluster)
    async for _, share in pace.each(groups.share_partitions(cluster, group_id)):
        await pace.once_indexed(partial(_start_share, cluster, share))


async def wait_until_caught_up(cluster: Cluster, group_id: str, timeout_s: float) -> None:
    """Until it has committed past every record. A group that reads nothing yet has not caught up."""
    wait = Wait(cluster)

    needed_ends: dict[int, int] = {}  # by leader epoch

    async def has_caught_up() -> bool:
        if not await lag.has_caught_up(cluster, group_id):
            needed_ends.clear()
            return False
        if (stored := groups.offsets_partition(cluster, group_id)) is None:
            return True
        # A failover could still undo a commit that only the coordinator has.
        wait.watch(stored)
        leader = stored.leader
        return leader.high_watermark >= needed_ends.setdefault(leader.leader_epoch, leader.log.log_end_offset)

    if not await wait.until(has_caught_up, timeout_s):
        found = await _or_outage(_describe_progress(cluster, group_id))
        raise WaitTimedOut(f"waited {timeout_s:g} s for group {quoted(group_id)} to catch up, and {found}")


async def wait_until_in_sync(cluster: Cluster, timeout_s: float) -> None:
    """Until every replica is in its in-sync set, and has committed what its leader had when the wait began."""
    wait = Wait(cluster)
    needed_ends: dict[tuple[Partition, int], int] = {}  # by leader epoch too, since a new leader may have less

    def shortfalls_of(partition: Partition) -> Iterator[str]:
        end_offset = needed_ends.setdefault((partition, partition.state.leader_epoch), partition.log.log_end_offset)
        return iter(()) if partition.is_deleted else shortfalls(cluster, partition, end_offset)

    async def is_in_sync() -> bool:
        async for partition in Pace(cluster).each(cluster.topics.partitions()):
            if any(shortfalls_of(partition)):
                wait.watch(partition)
                return False
        return True

    if not await wait.until(is_in_sync, timeout_s):
        partitions = sorted(cluster.topics.partitions(), key=lambda each: each.topic.is_internal)
        found = [line for partition in partitions for line in shortfalls_of(partition)]
        if (rest := len(found) - _MAX_SHORTFALLS_SHOWN) > 0:
            found[_MAX_SHORTFALLS_SHOWN:] = [f"and {rest} more"]
        raise WaitTimedOut("\n  ".join([f"waited {timeout_s:g} s for every replica to be in sync, and:", *found]))


def _start_share(cluster: Cluster, share: "SharePartition") -> None:
    if not share.partition.is_deleted and share.partition.has_leader:
        cluster.shares.start(share)


async def _or_outage(description: Awaitable[str]) -> str:
    try:
        return await description
    except KafkaError as error:
        if error.code not in UNAVAILABLE:
            raise
        return f"cannot tell: {error.message}"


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


async def _describe_group(cluster: Cluster, group_id: str) -> str:
    groups.require_coordinator(cluster, group_id)
    group = cluster.groups.find(group_id)
    if group is None:
        return f"there is no such group; {groups.describe_groups(cluster)}"
    clients = f" ({listed([member.client_id for member in group.members.values()])})" if group.members else ""
    return f"it is {group.state.value} with {counted(len(group.members), 'member')}{clients}"


async def _describe_progress(cluster: Cluster, group_id: str) -> str:
    return await _describe_group(cluster, group_id) + await _describe_lag(cluster, group_id)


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
    if (stored := groups.offsets_partition(cluster, group_id)) and stored.high_watermark < stored.log.log_end_offset:
        return f"; its commits are not safe yet: {joined(list(shortfalls(cluster, stored)))}"
    return "; it reads no topic that exists" if cluster.groups.find(group_id) else ""
