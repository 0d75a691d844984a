"""Groups: their members, how far behind they are, and why they rebalanced.

A group's id may be any text, such as `..`, which no path can hold. So it goes in the query.
"""

from collections import defaultdict
from collections.abc import Iterator

from aiohttp import web
from msgspec import Struct

from kbroker.broker.cluster import Cluster
from kbroker.control.consumers import groups
from kbroker.control.consumers.fetch_offsets import FetchOffsets
from kbroker.control.consumers.lag import positions
from kbroker.control.pacing import Pace
from kbroker.groups.group import Group
from kbroker.web.http.exchange import Input, query_of
from kbroker.web.http.long_replies import reply_listing, reply_with_list
from kbroker.web.http.openapi import answers
from kbroker.web.state.console import CONSOLE
from kbroker.web.state.group_history import Change
from kbroker.web.state.trends import LagSample

routes = web.RouteTableDef()


class NamedGroup(Input, frozen=True):
    id: str


class GroupSummary(Struct):
    id: str
    kind: str
    state: str
    member_count: int
    classic_member_count: int
    topics: list[str]
    lag: int
    behind: int | None


class MemberView(Struct):
    member_id: str
    instance_id: str | None
    client_id: str
    host: str
    assignment: dict[str, list[int]]
    protocol: str
    active_tasks: list[str]
    standby_tasks: list[str]


class PositionView(Struct, kw_only=True):
    topic: str
    partition: int
    committed_offset: int | None
    end_offset: int
    lag: int
    lag_history: list[int | None]
    fetch_offset: int | None
    position: int | None
    behind: int | None
    behind_history: list[int | None]
    member_id: str | None


class RebalanceView(Struct, kw_only=True):
    started_ms: int
    reason: str
    member_id: str | None
    client_id: str | None
    host: str | None
    client_reason: str | None
    is_waiting: bool
    duration_ms: int | None
    generation: int | None
    member_count: int | None


class GroupDetail(Struct, kw_only=True):
    id: str
    kind: str
    state: str
    generation: int
    protocol: str | None
    members: list[MemberView]
    partitions: list[PositionView]
    sample_times_ms: list[int]
    behind: int | None
    rebalances: list[RebalanceView]
    events: list[RebalanceView]
    dropped_event_count: int
    warnings: list[str]


@routes.get("/api/groups")
@answers(groups=list[GroupSummary])
async def list_groups(request: web.Request) -> web.Response:
    cluster = request.app[CONSOLE].cluster
    pace, fetched = Pace(cluster), await request.app[CONSOLE].trends.fetch_offsets()
    ordered = await pace.in_order(list(cluster.groups.all_groups()), lambda group: group.group_id)
    return await reply_listing(pace, "groups", (await _summary(cluster, pace, group, fetched) for group in ordered))


@routes.get("/api/group")
@answers(GroupDetail)
async def describe_group(request: web.Request) -> web.Response:
    console, group_id = request.app[CONSOLE], query_of(request, NamedGroup).id
    if console.cluster.groups.find(group_id):
        await console.trends.first_sample()
    pace, fetched = Pace(console.cluster), await console.trends.fetch_offsets()
    summary = await _summary(console.cluster, pace, groups.find_group(console.cluster, group_id), fetched)
    group = groups.find_group(console.cluster, group_id)
    members = [
        MemberView(
            each.member_id,
            each.instance_id,
            each.client_id,
            each.client_host,
            groups.assignment(console.cluster, group, each.member_id),
            group.protocol_of(each.member_id),
            *groups.task_names(group, each.member_id),
        )
        for each in group.members.values()
    ]
    samples = console.trends.lags(group_id)
    history = console.history.groups
    events = [(each, _rebalance_view(each, group)) for each in history.of(group_id)]
    return await reply_with_list(
        pace,
        _positions(console.cluster, group_id, members, samples, fetched),
        lambda positions: GroupDetail(
            id=group_id,
            kind=group.KIND,
            state=group.state.value,
            generation=group.generation,
            protocol=group.protocol_name,
            members=members,
            partitions=positions,
            sample_times_ms=[sample.time_ms for sample in samples],
            behind=summary.behind,
            rebalances=[view for each, view in events if each.has_begun_rebalance],
            events=[view for _, view in events],
            dropped_event_count=history.dropped_counts[group_id],
            warnings=list(filter(None, [groups.obstacle(group), *history.warnings(group_id)])),
        ),
    )


async def _summary(cluster: Cluster, pace: Pace, group: Group, fetched: FetchOffsets) -> GroupSummary:
    topics, lag, behind = set(), 0, None
    async for position in pace.each(positions(cluster, group.group_id)):
        topics.add(position.place.topic)
        lag += position.offset_lag
        if (more := position.behind(fetched.get((group.group_id, position.place)))) is not None:
            behind = (behind or 0) + more
    counts = len(group.members), groups.count_classic_members(group)
    return GroupSummary(group.group_id, group.KIND, group.state.value, *counts, sorted(topics), lag, behind)


def _positions(
    cluster: Cluster, group_id: str, members: list[MemberView], samples: list[LagSample], fetched: FetchOffsets
) -> Iterator[PositionView]:
    owners: dict[str, dict[int, str]] = defaultdict(dict)
    for member in members:
        for name, indexes in member.assignment.items():
            owners[name] |= dict.fromkeys(indexes, member.member_id)
    for position in positions(cluster, group_id):
        place, key = position.place, str(position.place)
        fetch_offset = fetched.get((group_id, place))
        yield PositionView(
            topic=place.topic,
            partition=place.partition,
            committed_offset=position.committed_offset,
            end_offset=position.partition.high_watermark,
            lag=position.offset_lag,
            lag_history=[sample.lags.get(key) for sample in samples],
            fetch_offset=fetch_offset,
            position=position.resume_offset(fetch_offset),
            behind=position.behind(fetch_offset),
            behind_history=[sample.behind.get(key) for sample in samples],
            member_id=owners[place.topic].get(place.partition),
        )


def _rebalance_view(rebalance: Change, group: Group) -> RebalanceView:
    return RebalanceView(
        started_ms=rebalance.started_ms,
        reason=rebalance.cause.value,
        member_id=rebalance.member_id,
        client_id=rebalance.client_id,
        host=rebalance.host,
        client_reason=rebalance.client_reason,
        is_waiting=rebalance.is_unfinished and not group.is_settled,
        duration_ms=rebalance.duration_ms,
        generation=rebalance.generation,
        member_count=rebalance.member_count,
    )
