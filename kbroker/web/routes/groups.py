"""Groups: their members, how far behind they are, and why they rebalanced.

A group's id may be any text, such as `..`, which no path can hold. So it goes in the query.
"""

from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus

from aiohttp import web
from msgspec import Struct

from kbroker.broker.cluster import Cluster
from kbroker.control import groups
from kbroker.control.lag import positions
from kbroker.control.pacing import Pace
from kbroker.control.wording import quoted
from kbroker.groups.group import Group
from kbroker.web.http.exchange import Input, Refusal, query_of
from kbroker.web.http.long_replies import reply_listing, reply_with_list
from kbroker.web.http.openapi import answers
from kbroker.web.state.console import CONSOLE
from kbroker.web.state.history import Rebalance
from kbroker.web.state.trends import LagSample

routes = web.RouteTableDef()


class _Named(Input, frozen=True):
    id: str


class GroupSummary(Struct):
    id: str
    kind: str
    state: str
    member_count: int
    topics: list[str]
    lag: int


class MemberView(Struct):
    member_id: str
    instance_id: str | None
    client_id: str
    host: str
    assignment: dict[str, list[int]]


class PositionView(Struct, kw_only=True):
    topic: str
    partition: int
    committed_offset: int | None
    end_offset: int
    lag: int
    lag_history: list[int | None]
    member_id: str | None


class RebalanceView(Struct, kw_only=True):
    started_ms: int
    reason: str
    member_id: str | None
    client_reason: str | None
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
    rebalances: list[RebalanceView]


@routes.get("/api/groups")
@answers(groups=list[GroupSummary])
async def list_groups(request: web.Request) -> web.Response:
    cluster = request.app[CONSOLE].cluster
    pace = Pace(cluster)
    ordered = await pace.in_order(list(cluster.groups.all_groups()), lambda group: group.group_id)
    return await reply_listing(pace, "groups", (await _summary(cluster, pace, group) for group in ordered))


@routes.get("/api/group")
@answers(GroupDetail)
async def describe_group(request: web.Request) -> web.Response:
    console, group_id = request.app[CONSOLE], query_of(request, _Named).id
    if console.cluster.groups.find(group_id):
        await console.trends.first_sample()
    group = console.cluster.groups.find(group_id)
    if group is None:
        cause = f"There is no group named {quoted(group_id)}; {groups.describe_groups(console.cluster)}."
        raise Refusal(HTTPStatus.NOT_FOUND, cause)
    members = [
        MemberView(
            each.member_id,
            each.instance_id,
            each.client_id,
            each.client_host,
            groups.assignment(console.cluster, group, each.member_id),
        )
        for each in group.members.values()
    ]
    samples = console.trends.lags(group_id)
    rebalances = [each for each in reversed(console.history.rebalances) if each.group_id == group_id]
    return await reply_with_list(
        Pace(console.cluster),
        _positions(console.cluster, group_id, members, samples),
        lambda positions: GroupDetail(
            id=group_id,
            kind=group.KIND,
            state=group.state.value,
            generation=group.generation,
            protocol=group.protocol_name,
            members=members,
            partitions=positions,
            sample_times_ms=[sample.time_ms for sample in samples],
            rebalances=[_rebalance_view(each) for each in rebalances],
        ),
    )


async def _summary(cluster: Cluster, pace: Pace, group: Group) -> GroupSummary:
    topics, lag = set(), 0
    async for position in pace.each(positions(cluster, group.group_id)):
        topics.add(position.place.topic)
        lag += position.offset_lag
    return GroupSummary(group.group_id, group.KIND, group.state.value, len(group.members), sorted(topics), lag)


def _positions(
    cluster: Cluster, group_id: str, members: list[MemberView], samples: list[LagSample]
) -> Iterator[PositionView]:
    owners: dict[str, dict[int, str]] = defaultdict(dict)
    for member in members:
        for name, indexes in member.assignment.items():
            owners[name] |= dict.fromkeys(indexes, member.member_id)
    for position in positions(cluster, group_id):
        place, key = position.place, str(position.place)
        yield PositionView(
            topic=place.topic,
            partition=place.partition,
            committed_offset=position.committed_offset,
            end_offset=position.partition.high_watermark,
            lag=position.offset_lag,
            lag_history=[sample.lags.get(key) for sample in samples],
            member_id=owners[place.topic].get(place.partition),
        )


def _rebalance_view(rebalance: Rebalance) -> RebalanceView:
    return RebalanceView(
        started_ms=rebalance.started_ms,
        reason=rebalance.cause.value,
        member_id=rebalance.member_id,
        client_reason=rebalance.client_reason,
        duration_ms=rebalance.duration_ms,
        generation=rebalance.generation,
        member_count=rebalance.member_count,
    )
