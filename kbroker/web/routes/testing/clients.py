"""What a test needs for its clients: their settings, their permissions, and how many records a group has left."""

from http import HTTPStatus
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta

from kbroker.config.client_settings import settings_for_user
from kbroker.control.acls import add_acls
from kbroker.control.consumers import lag
from kbroker.web.http.exchange import Input, Refusal, acknowledge, body_of, controlled, query_of, reply
from kbroker.web.http.openapi import answers
from kbroker.web.state.console import CONSOLE

routes = web.RouteTableDef()

_Name = Annotated[str, Meta(min_length=1, max_length=8000)]


class _Client(Input, frozen=True):
    library: str = "java"
    user: str | None = None


class _NewAcls(Input, frozen=True):
    user: _Name
    operations: Annotated[tuple[str, ...], Meta(min_length=1, max_length=20)]
    permission: Literal["allow", "deny"] = "allow"
    topic: _Name | None = None
    group: _Name | None = None
    transactional_id: _Name | None = None


class _LaggingGroup(Input, frozen=True):
    group: str


@routes.get("/api/client-settings")
@answers(settings=dict[str, str])
async def read_client_settings(request: web.Request) -> web.Response:
    """The address, and what TLS and SASL need, with the user's password."""
    console, wanted = controlled(request), query_of(request, _Client)
    try:
        settings = settings_for_user(console.cluster.config, console.bootstrap_servers, wanted.library, wanted.user)
    except ValueError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The query is not valid: {error}.") from None
    return reply({"settings": settings})


@routes.post("/api/acls")
@answers(dict, HTTPStatus.CREATED)
async def create_acls(request: web.Request) -> web.Response:
    """A name that ends in `*` is a prefix. With no resource, the ACLs are on the cluster."""
    cluster, wanted = controlled(request).cluster, await body_of(request, _NewAcls)
    names = wanted.topic, wanted.group, wanted.transactional_id
    try:
        add_acls(cluster, wanted.user, wanted.operations, names, is_allowed=wanted.permission == "allow")
    except ValueError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"Cannot add the ACLs: {error}.") from None
    await acknowledge(cluster.metadata.when_safe())
    return reply({}, HTTPStatus.CREATED)


@routes.get("/api/lag")
@answers(lag=int)
async def count_lag(request: web.Request) -> web.Response:
    """The records beyond the group's commits. Markers, and open and aborted transactions, do not count."""
    return reply(
        {"lag": await lag.total_record_lag(request.app[CONSOLE].cluster, query_of(request, _LaggingGroup).group)}
    )
