"""The broker as a whole: that it is up, who it is, and what it suspects its clients of getting wrong."""

import asyncio
from http import HTTPStatus

from aiohttp import web

from kbroker import __version__
from kbroker.web.http.exchange import Input, body_of, refuse, reply, require_running_broker
from kbroker.web.http.openapi import ROUTES, answers, describe_api
from kbroker.web.http.restarts import works_while_stopped
from kbroker.web.state.console import CONSOLE

routes = web.RouteTableDef()


class _Hint(Input, frozen=True):
    text: str


@routes.get("/health")
@answers(status=str)
async def health(request: web.Request) -> web.Response:
    """The console answers nobody until the broker is ready."""
    if loss := request.app[CONSOLE].cluster.find_loss():
        return refuse(HTTPStatus.SERVICE_UNAVAILABLE, f"{loss}.")
    require_running_broker(request.app[CONSOLE])
    return reply({"status": "ok"})


@routes.get("/api/broker")
@answers(
    version=str,
    bootstrap_servers=str,
    cluster_id=str,
    broker_count=int,
    test_controls=bool,
    hints=list[str],
    fresh_hints=list[str],
)
async def describe_broker(request: web.Request) -> web.Response:
    """Who the broker is, and what it suspects its clients of getting wrong."""
    console = request.app[CONSOLE]
    return reply(
        {
            "version": __version__,
            "bootstrap_servers": console.bootstrap_servers,
            "cluster_id": console.cluster.id,
            "broker_count": len(console.cluster.links.nodes),
            "test_controls": console.options.test_controls,
            "hints": [hint.text for hint in await console.hints.gather()],
            "fresh_hints": [hint.text for hint in console.hints.fresh()],
        }
    )


@routes.delete("/api/hints")
@answers()
async def dismiss_hint(request: web.Request) -> web.Response:
    """The broker's `fresh_hints` leave the hint out from now on."""
    request.app[CONSOLE].hints.dismiss((await body_of(request, _Hint)).text)
    return reply({})


@routes.get("/api/openapi.json")
@answers()
@works_while_stopped
async def describe_routes(request: web.Request) -> web.Response:
    """This document."""
    return reply(await asyncio.to_thread(describe_api, request.app[ROUTES]))
