"""Waiting for a group to form, to begin reading and to catch up."""

from functools import partial
from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.control.consumers import groups, lag
from kbroker.control.pacing import Pace
from kbroker.control.topics.partitions import describe_topics, shortfalls
from kbroker.control.waits.failures import WaitTimedOut, or_outage
from kbroker.control.waits.fetches import Fetches
from kbroker.control.wakeups import Wait
from kbroker.control.wording import counted, joined, listed, quoted
from kbroker.groups.group import Group
from kbroker.groups.records import GroupKind

if TYPE_CHECKING:
    from kbroker.broker.coordinators.share.state import SharePartition


async def wait_for_group(cluster: Cluster, group_id: str, members: int, timeout_s: float) -> None:
    """Until it has exactly so many members, and is not rebalancing."""

    async def has_settled() -> bool:
        groups.require_coordinator(cluster, group_id)
        group = cluster.groups.find(group_id)
        if group is None:
            return not members
        return group.is_settled and len(group.members) == members

    if not await Wait(cluster).until(has_settled, timeout_s):
        found = await or_outage(_describe_group(cluster, group_id))
        wanted = f"group {quoted(group_id)} to settle with {counted(members, 'member')}"
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {found}")
    await _start_shares(cluster, group_id)


async def wait_until_consuming(
    cluster: Cluster, fetches: Fetches, group_id: str, members: int | None, timeout_s: float
) -> None:
    """Until a member has its position in every partition of the group's topics, and so misses no later record."""
    obstacle: str | None = None

    async def find_obstacle() -> str | None:
        groups.require_coordinator(cluster, group_id)
        group = cluster.groups.find(group_id)
        if group and group.members and group.is_settled and members in (None, len(group.members)):
            return _describe_unread(cluster, fetches, group)
        return await _describe_group(cluster, group_id)

    async def is_consuming() -> bool:
        nonlocal obstacle
        obstacle = await or_outage(find_obstacle())
        return obstacle is None

    if not await Wait(cluster).until(is_consuming, timeout_s):
        wanted = f"group {quoted(group_id)} to consume" + (f" with {counted(members, 'member')}" if members else "")
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {obstacle}")
    await _start_shares(cluster, group_id)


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
        found = await or_outage(_describe_progress(cluster, group_id))
        raise WaitTimedOut(f"waited {timeout_s:g} s for group {quoted(group_id)} to catch up, and {found}")


async def _start_shares(cluster: Cluster, group_id: str) -> None:
    """As its first fetch would, so that a share group that starts at the end gets whatever is produced from now on."""
    pace = Pace(cluster)
    async for _, share in pace.each(groups.share_partitions(cluster, group_id)):
        await pace.once_indexed(partial(_start_share, cluster, share))


def _start_share(cluster: Cluster, share: "SharePartition") -> None:
    if not share.partition.is_deleted and share.partition.has_leader:
        cluster.shares.start(share)


def _describe_unread(cluster: Cluster, fetches: Fetches, group: Group) -> str | None:
    """The first thing that would make a settled group miss a record, if anything would."""
    holders = {
        (name, index): member
        for member_id, member in group.members.items()
        for name, indexes in groups.assignment(cluster, group, member_id).items()
        for index in indexes
    }
    names = groups.subscriptions(cluster, group.group_id) | {name for name, _ in holders}
    for name in sorted(names):
        if (topic := cluster.topics.find(name)) is None:
            return (
                f"it subscribes to {quoted(name)}, which does not exist ({describe_topics(cluster)}); create it first"
            )
        for partition in topic.partitions:
            if (holder := holders.get(partition.name)) is None:
                return f"no member is assigned {partition.name}"
            if group.KIND is not GroupKind.SHARE and (why := fetches.doubt(group, holder.client_id, partition)):
                return why
    return None if names else "it subscribes to no topic"


async def _describe_group(cluster: Cluster, group_id: str) -> str:
    groups.require_coordinator(cluster, group_id)
    group = cluster.groups.find(group_id)
    if group is None:
        return f"there is no such group; {groups.describe_groups(cluster)}"
    clients = f" ({listed([member.client_id for member in group.members.values()])})" if group.members else ""
    classic_count = groups.count_classic_members(group) if group.KIND is GroupKind.CONSUMER else 0
    mixture = f", {classic_count} of them with group.protocol=classic" if classic_count else ""
    return f"it is {group.state.value} with {counted(len(group.members), 'member')}{clients}{mixture}"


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
