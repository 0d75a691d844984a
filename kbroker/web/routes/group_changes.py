"""Rewinding a group, with a preview, and deleting one."""

import enum
from http import HTTPStatus

from aiohttp import web
from msgspec import Struct

from kbroker.broker.cluster import Cluster
from kbroker.control.consumers import rewinding
from kbroker.control.consumers.lag import offsets_beyond
from kbroker.control.pacing import Pace
from kbroker.web.http.exchange import Input, Natural, Refusal, acknowledge, body_of, query_of, reply
from kbroker.web.http.long_replies import reply_listing
from kbroker.web.http.openapi import answers
from kbroker.web.routes.groups import NamedGroup
from kbroker.web.state.console import CONSOLE

routes = web.RouteTableDef()


class Destination(enum.Enum):
    START = "start"
    END = "end"
    TIME = "time"
    OFFSET = "offset"


class _Rewind(Input, frozen=True):
    id: str
    to: Destination
    time_ms: Natural | None = None
    offset: Natural | None = None
    topic: str | None = None
    partition: Natural | None = None


class MoveView(Struct):
    topic: str
    partition: int
    committed_offset: int | None
    offset: int
    lag: int


@routes.get("/api/group/rewind")
@answers(partitions=list[MoveView])
async def preview_rewind(request: web.Request) -> web.Response:
    """Where a rewind would put the group. It changes nothing."""
    cluster, wanted = request.app[CONSOLE].cluster, query_of(request, _Rewind)
    return await _reply(cluster, await rewinding.plan_moves(cluster, wanted.id, _target(wanted)))


@routes.post("/api/group/rewind")
@answers(partitions=list[MoveView])
async def rewind_group(request: web.Request) -> web.Response:
    """Moves the offsets of a group that has no members."""
    cluster, wanted = request.app[CONSOLE].cluster, await body_of(request, _Rewind)
    moves = await rewinding.plan_moves(cluster, wanted.id, _target(wanted))
    await acknowledge(*rewinding.make_moves(cluster, wanted.id, moves))
    return await _reply(cluster, moves)


@routes.delete("/api/group")
@answers()
async def delete_group(request: web.Request) -> web.Response:
    """Deletes a group that has no members, with its offsets."""
    group_id = (await body_of(request, NamedGroup)).id
    await acknowledge(*rewinding.delete_group(request.app[CONSOLE].cluster, group_id))
    return reply({})


def _target(wanted: _Rewind) -> rewinding.Target:
    for to, name, value in (Destination.TIME, "time_ms", wanted.time_ms), (Destination.OFFSET, "offset", wanted.offset):
        if (wanted.to is to) != (value is not None):
            raise Refusal(HTTPStatus.BAD_REQUEST, f"Give {name} if, and only if, `to` is {to.value}.")
    if wanted.partition is not None and wanted.topic is None:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Give the topic that the partition belongs to.")
    offset = rewinding.END if wanted.to is Destination.END else wanted.offset or 0
    return rewinding.Target(offset, wanted.time_ms, wanted.topic, wanted.partition)


async def _reply(cluster: Cluster, moves: list[rewinding.Move]) -> web.Response:
    views = (
        MoveView(*position.place, position.committed_offset, offset, offsets_beyond(position.partition, offset))
        for position, offset in moves
    )
    return await reply_listing(Pace(cluster), "partitions", views)
