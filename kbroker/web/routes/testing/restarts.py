"""Stopping, crashing and starting the whole broker or cluster, and snapshots of its data."""

from http import HTTPStatus
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from kbroker.control.resets.snapshots import Files, read_folder
from kbroker.control.wording import quoted
from kbroker.web.http.exchange import Input, Refusal, body_of, controlled, reply
from kbroker.web.http.openapi import answers
from kbroker.web.http.restarts import RESTARTS, works_while_stopped

routes = web.RouteTableDef()

_MAX_SNAPSHOTS = 100
_MAX_SNAPSHOT_BYTES = 2**30  # of them all


class _NewSnapshot(Input, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*(?!\n)$", max_length=100)]


class SnapshotView(Struct):
    name: str
    size_bytes: int


@routes.post("/api/stop")
@answers()
@works_while_stopped
async def stop(request: web.Request) -> web.Response:
    """Stops the broker, or the whole cluster, cleanly. It keeps its ports and data."""
    controlled(request)
    await body_of(request, Input)
    await request.app[RESTARTS].stop(crash=False)
    return reply({})


@routes.post("/api/crash")
@answers()
@works_while_stopped
async def crash(request: web.Request) -> web.Response:
    """Stops the broker, or the whole cluster, as `kill -9` would. It keeps its ports and data."""
    controlled(request)
    await body_of(request, Input)
    await request.app[RESTARTS].stop(crash=True)
    return reply({})


@routes.post("/api/start")
@answers()
@works_while_stopped
async def start(request: web.Request) -> web.Response:
    """After a stop or a crash. Otherwise it does nothing."""
    controlled(request)
    await body_of(request, Input)
    await request.app[RESTARTS].start()
    return reply({})


@routes.get("/api/snapshots")
@answers(snapshots=list[SnapshotView])
@works_while_stopped
async def list_snapshots(request: web.Request) -> web.Response:
    return reply({"snapshots": [_view(*each) for each in request.app[RESTARTS].snapshots.items()]})


@routes.post("/api/snapshots")
@answers(SnapshotView, HTTPStatus.CREATED)
@works_while_stopped
async def take_snapshot(request: web.Request) -> web.Response:
    """Copies the data of a --temp broker into memory, in place of any snapshot of that name."""
    console, restarts = controlled(request), request.app[RESTARTS]
    name = (await body_of(request, _NewSnapshot)).name
    await console.trial.node_changes.finish()
    folder = restarts.temporary_folder
    sizes = [_view(other, files).size_bytes for other, files in restarts.snapshots.items() if other != name]
    log_bytes = sum(each.log.size_bytes * len(each.state.replicas) for each in console.cluster.topics.partitions())
    if len(sizes) >= _MAX_SNAPSHOTS or sum(sizes) + log_bytes > _MAX_SNAPSHOT_BYTES:
        limits = f"There can be {_MAX_SNAPSHOTS} snapshots, of {_MAX_SNAPSHOT_BYTES // 2**20} MiB in all"
        raise Refusal(HTTPStatus.CONFLICT, f"{limits}; delete some snapshots or some records.")
    restarts.snapshots[name] = read_folder(folder)
    return reply(_view(name, restarts.snapshots[name]), HTTPStatus.CREATED)


@routes.post("/api/snapshots/{name}/restore")
@answers()
@works_while_stopped
async def restore_snapshot(request: web.Request) -> web.Response:
    """Starts the broker again on the snapshot's data, without the members of its groups."""
    controlled(request)
    await body_of(request, Input)
    await request.app[RESTARTS].restore(_name_of(request))
    return reply({})


@routes.delete("/api/snapshots/{name}")
@answers()
@works_while_stopped
async def delete_snapshot(request: web.Request) -> web.Response:
    controlled(request)
    await body_of(request, Input)
    del request.app[RESTARTS].snapshots[_name_of(request)]
    return reply({})


def _name_of(request: web.Request) -> str:
    if (name := request.match_info["name"]) in request.app[RESTARTS].snapshots:
        return name
    raise Refusal(HTTPStatus.NOT_FOUND, f"There is no snapshot named {quoted(name)}; GET /api/snapshots lists them.")


def _view(name: str, files: Files) -> SnapshotView:
    return SnapshotView(name, sum(map(len, files.values())))
