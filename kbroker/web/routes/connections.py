"""Who is connected, and the errors that each connection was given."""

from aiohttp import web
from msgspec import Struct

from kbroker.broker.cluster import Cluster
from kbroker.control.pacing import Pace
from kbroker.faults import api_name
from kbroker.web.http.error_words import explain
from kbroker.web.http.exchange import Input, query_of
from kbroker.web.http.long_replies import reply_listing
from kbroker.web.http.openapi import answers
from kbroker.web.state.client_history import Client, GivenError, Repeats
from kbroker.web.state.console import CONSOLE
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey

routes = web.RouteTableDef()

_FADING_MS = 60_000


class _Listing(Input, frozen=True):
    fold: bool = False


class ErrorView(Struct, kw_only=True):
    api: str
    error: str
    meaning: str
    topic: str | None
    count: int
    last_ms: int
    is_routine: bool
    has_faded: bool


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
    count: int
    errors: list[ErrorView]


@routes.get("/api/connections")
@answers(connections=list[ConnectionView])
async def list_connections(request: web.Request) -> web.Response:
    """With `fold`, a client's closed connections that ended alike are one entry."""
    console = request.app[CONSOLE]
    history = console.history.clients
    closed = history.folded.values() if query_of(request, _Listing).fold else history.closed
    clients = [*history.open.values(), *reversed(closed)]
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
        count=client.count,
        errors=[_error_view(cluster, client, *each) for each in reversed(client.errors.items())],
    )


def _error_view(cluster: Cluster, client: Client, error: GivenError, repeats: Repeats) -> ErrorView:
    code, topic_name = ErrorCode(error.code), error.topic
    if isinstance(topic_name, bytes):
        topic = cluster.topics.find(topic_name)
        topic_name = topic.name if topic else None
    return ErrorView(
        api=api_name(error.api_key),
        error=code.name,
        meaning=_sasl_advice(cluster, client, error) or error.message or explain(code),
        topic=topic_name,
        count=repeats.count,
        last_ms=repeats.last_ms,
        is_routine=error.is_routine,
        has_faded=error.is_routine and cluster.clock.age_ms(repeats.last_ms) >= _FADING_MS,
    )


def _sasl_advice(cluster: Cluster, client: Client, error: GivenError) -> str | None:
    """A handshake's reply has no place for a message, and the way out depends on the listener."""
    if error.api_key != ApiKey.SASL_HANDSHAKE:
        return None
    listener = next(each for each in cluster.config.listeners if each.name == client.peer.listener_name)
    if not listener.protocol.has_sasl:
        return f"It tried to log in, and this listener takes no login. Set security.protocol={listener.protocol}."
    if error.code == ErrorCode.UNSUPPORTED_SASL_MECHANISM:
        offered = " or ".join(cluster.config.listener_security[listener.name].mechanisms)
        return f"This listener does not offer its SASL mechanism. Set sasl.mechanism to {offered}."
    return None
