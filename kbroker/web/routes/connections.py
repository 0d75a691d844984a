"""Who is connected, and the errors that each connection was given."""

from aiohttp import web
from msgspec import Struct

from kbroker.broker.cluster import Cluster
from kbroker.control.pacing import Pace
from kbroker.faults import api_name
from kbroker.web.http.error_words import explain
from kbroker.web.http.long_replies import reply_listing
from kbroker.web.http.openapi import answers
from kbroker.web.state.console import CONSOLE
from kbroker.web.state.history import Client, GivenError, Repeats
from kbroker_protocol.errors import ErrorCode

routes = web.RouteTableDef()


class ErrorView(Struct, kw_only=True):
    api: str
    error: str
    meaning: str
    topic: str | None
    count: int
    last_ms: int


class ConnectionView(Struct, kw_only=True):
    address: str
    listener: str
    client_id: str | None
    software: str | None
    software_version: str | None
    apis: list[str]
    opened_ms: int
    closed_ms: int | None
    closing_reason: str | None
    errors: list[ErrorView]


@routes.get("/api/connections")
@answers(connections=list[ConnectionView])
async def list_connections(request: web.Request) -> web.Response:
    console = request.app[CONSOLE]
    clients = [*console.history.open.values(), *reversed(console.history.closed)]
    views = (_connection_view(console.cluster, client) for client in clients)
    return await reply_listing(Pace(console.cluster), "connections", views)


def _connection_view(cluster: Cluster, client: Client) -> ConnectionView:
    host, port = client.peer.client_host, client.peer.client_port
    return ConnectionView(
        address=f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        listener=client.peer.listener_name,
        client_id=client.client_id,
        software=client.software,
        software_version=client.software_version,
        apis=sorted(map(api_name, client.api_keys)),
        opened_ms=client.opened_ms,
        closed_ms=client.closed_ms,
        closing_reason=client.closing_reason,
        errors=[_error_view(cluster, *each) for each in reversed(client.errors.items())],
    )


def _error_view(cluster: Cluster, error: GivenError, repeats: Repeats) -> ErrorView:
    code, topic_name = ErrorCode(error.code), error.topic
    if isinstance(topic_name, bytes):
        topic = cluster.topics.find(topic_name)
        topic_name = topic.name if topic else None
    return ErrorView(
        api=api_name(error.api_key),
        error=code.name,
        meaning=error.message or explain(code),
        topic=topic_name,
        count=repeats.count,
        last_ms=repeats.last_ms,
    )
