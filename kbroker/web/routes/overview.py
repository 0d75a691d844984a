"""The broker as a whole: that it is up, who it is, and what it suspects its clients of getting wrong."""

from http import HTTPStatus

from aiohttp import web

from kbroker import __version__
from kbroker.web.http.exchange import refuse, reply, require_running_broker
from kbroker.web.state.console import CONSOLE

routes = web.RouteTableDef()


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    """The console answers nobody until the broker is ready."""
    if loss := request.app[CONSOLE].cluster.find_loss():
        return refuse(HTTPStatus.SERVICE_UNAVAILABLE, f"{loss}.")
    require_running_broker(request.app[CONSOLE])
    return reply({"status": "ok"})


@routes.get("/api/broker")
async def describe_broker(request: web.Request) -> web.Response:
    console = request.app[CONSOLE]
    return reply(
        {
            "version": __version__,
            "bootstrap_servers": console.bootstrap_servers,
            "cluster_id": console.cluster.id,
            "broker_count": len(console.cluster.links.nodes),
            "test_controls": console.options.test_controls,
            "hints": [hint.text for hint in await console.hints.gather()],
        }
    )
