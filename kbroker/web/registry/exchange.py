"""Between HTTP and the registry's values. Unknown flags and fields are ignored, since clients send many."""

import re
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

import msgspec
from aiohttp import web

from kbroker.control.schemas.registry import Registry
from kbroker.control.wording import quoted
from kbroker.schemas.lookup import schema_text
from kbroker.schemas.model import JsonObject, Version
from kbroker.schemas.names import ANY_CONTEXT, DEFAULT_CONTEXT, qualify
from kbroker.schemas.records import Step
from kbroker.schemas.state import RegistryState
from kbroker.schemas.work import Work
from kbroker.web.http.exchange import Refusal

ValueT = TypeVar("ValueT")

REGISTRY = web.AppKey("registry", Registry)
_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"


def reply(result: object, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=msgspec.json.encode(result), status=status, content_type=_CONTENT_TYPE)


def refuse(status: int, cause: str, code: int | None = None) -> web.Response:
    """Java's client fails on any other field."""
    return reply({"error_code": int(code or status), "message": cause.encode(errors="replace").decode()}, status)


async def answer(request: web.Request, query: Callable[[RegistryState], object]) -> web.Response:
    return reply(await request.app[REGISTRY].ask(lambda state, _: query(state)))


async def change(request: web.Request, command: Callable[[RegistryState], Step[ValueT]]) -> ValueT:
    return await request.app[REGISTRY].change(lambda state, _: command(state))


async def answer_with_version(request: web.Request, find: Callable[[RegistryState, Work], Version]) -> web.Response:
    def query(state: RegistryState, work: Work) -> JsonObject:
        return version_view(request, state, work, find(state, work))

    return reply(await request.app[REGISTRY].ask(query))


async def answer_with_text(request: web.Request, find: Callable[[RegistryState], Version]) -> web.Response:
    wanted_format = request.query.get("format")
    text = await request.app[REGISTRY].ask(lambda state, work: schema_text(state, work, find(state), wanted_format))
    return web.Response(body=text.encode(), content_type=_CONTENT_TYPE)


def schema_view(request: web.Request, state: RegistryState, work: Work, version: Version) -> JsonObject:
    schema, text = version.schema, schema_text(state, work, version, request.query.get("format"))
    optional = {"references": schema.references, "metadata": schema.metadata, "ruleSet": schema.rule_set}
    given = {name: value for name, value in optional.items() if value}
    return {"guid": version.guid, "schemaType": schema.type, **given, "schema": text}


def version_view(request: web.Request, state: RegistryState, work: Work, version: Version) -> JsonObject:
    place = {"subject": version.subject, "version": version.version, "id": version.id}
    return place | schema_view(request, state, work, version) | ({"deleted": True} if version.deleted else {})


async def body_of(request: web.Request) -> JsonObject:
    """Whatever its content type says. A null counts as absent."""
    try:
        body = msgspec.json.decode(await request.read(), type=JsonObject)
    except (msgspec.DecodeError, UnicodeError, RecursionError, web.RequestPayloadError) as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The body must be a JSON object: {error}.") from None
    return {name: value for name, value in body.items() if value is not None}


def flag(request: web.Request, name: str) -> bool:
    return request.query.get(name, "").lower() == "true"


def in_context(request: web.Request, subject: str) -> str:
    """Under `/contexts/.name/`, a subject is in that context. An empty one stands for the context itself."""
    return qualify(subject, request.match_info.get("context", DEFAULT_CONTEXT).strip(":"))


def subject_prefix(request: web.Request) -> str:
    prefix = request.query.get("subjectPrefix", ANY_CONTEXT)
    if "context" not in request.match_info:
        return prefix
    return in_context(request, prefix.removeprefix(ANY_CONTEXT))


def page(request: web.Request, items: list[ValueT], at_most: int | None = None) -> list[ValueT]:
    offset, limit = max(_number(request, "offset"), 0), _number(request, "limit")
    return items[offset:][: limit if limit >= 0 else None][:at_most]


def _number(request: web.Request, name: str) -> int:
    text = request.query.get(name) or "-1"
    if not re.fullmatch("-?[0-9]{1,18}", text):
        raise Refusal(HTTPStatus.BAD_REQUEST, f"{name} must be a whole number, and not {quoted(text)}.")
    return int(text)
