"""The OpenAPI document. It is made from the routes, so that it has no copy of anything to fall out of date.

A handler's name and docstring say what it does, and `answers` what it returns. Its query or body is the `Input` that
it names, and it is a test control if it calls `controlled`.
"""

import re
from collections.abc import Callable, Iterable
from http import HTTPStatus
from inspect import getdoc, isfunction
from typing import Any, NamedTuple, TypeVar

import msgspec
from aiohttp import web

from kbroker import __version__
from kbroker.web.http.exchange import Input, controlled

HandlerT = TypeVar("HandlerT", bound=Callable[..., object])
_Json = dict[str, Any]

ROUTES = web.AppKey("routes", list[web.AbstractRouteDef])

_JSON = "application/json"
_REFERENCE = "#/components/schemas/{name}"
_PATH_PARAMETER = re.compile(r"\{(\w+)(?::((?:[^{}]|\{[^{}]*\})+))?\}")


class Refused(msgspec.Struct):
    error: str


class _Answer(NamedTuple):
    kind: object = dict
    status: HTTPStatus | None = None
    content_type: str = _JSON


def answers(
    kind: object = dict, status: HTTPStatus = HTTPStatus.OK, content_type: str = _JSON, /, **fields: object
) -> Callable[[HandlerT], HandlerT]:
    """Declares a handler's reply: a type, or the fields of an object, as in `@answers(topics=list[TopicSummary])`."""

    def declare(handler: HandlerT) -> HandlerT:
        name = f"{handler.__name__.title().replace('_', '')}Answer"
        answer = _Answer(msgspec.defstruct(name, list(fields.items())) if fields else kind, status, content_type)
        vars(handler)["answer"] = answer
        return handler

    return declare


def describe_api(routes: Iterable[web.AbstractRouteDef]) -> _Json:
    wanted: list[tuple[object, _Json]] = []

    def schema_of(kind: object) -> _Json:
        """Filled in below, all at once, so that two types of one name are told apart."""
        wanted.append((kind, {}))
        return wanted[-1][1]

    paths: dict[str, _Json] = {}
    for route in routes:
        assert isinstance(route, web.RouteDef)
        path = _PATH_PARAMETER.sub(r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, schema_of)
    found, schemas = msgspec.json.schema_components([kind for kind, _ in wanted], ref_template=_REFERENCE)
    for (_, schema), content in zip(wanted, found, strict=True):
        schema.update(content)
    return {
        "openapi": "3.1.0",
        "info": {"title": "kbroker", "version": __version__},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: web.RouteDef, schema_of: Callable[[object], _Json]) -> _Json:
    handler = route.handler
    named = _named_by(handler)
    takes = next((each for each in named if isinstance(each, type) and issubclass(each, Input)), Input)
    answer: _Answer = getattr(handler, "answer", _Answer())
    is_control = controlled in named
    operation: _Json = {
        "operationId": handler.__name__,
        "summary": handler.__name__.replace("_", " ").capitalize(),
        "description": f"{getdoc(handler) or ''}{' It needs --test-controls.' * is_control}".strip(),
        "tags": [handler.__module__.rpartition(".")[2]],
        "x-needs-test-controls": is_control,
        "parameters": [_path_parameter(*each) for each in _PATH_PARAMETER.findall(route.path)],
        "responses": {
            str(answer.status or "2XX"): _content("Success.", answer.content_type, schema_of(answer.kind)),
            "default": _content("A refusal, with its cause.", _JSON, schema_of(Refused)),
        },
    }
    fields = msgspec.structs.fields(takes)
    if route.method == "GET":
        operation["parameters"] += [_query_parameter(field, schema_of(field.type)) for field in fields]
    elif fields:
        is_required = any(field.required for field in fields)
        operation["requestBody"] = {"required": is_required, "content": {_JSON: {"schema": schema_of(takes)}}}
    return operation


def _named_by(handler: Any) -> list[object]:
    """The globals that it uses, itself or through the functions of its own file that it calls."""
    named = [handler.__globals__.get(name) for name in handler.__code__.co_names]
    own = [each for each in named if isfunction(each) and each.__module__ == handler.__module__]
    return [*named, *(handler.__globals__.get(name) for each in own for name in each.__code__.co_names)]


def _path_parameter(name: str, pattern: str) -> _Json:
    schema: _Json = {"type": "integer", "minimum": 0} if pattern.startswith("[0-9]") else {"type": "string"}
    if "|" in pattern:
        schema["enum"] = pattern.split("|")
    return {"name": name, "in": "path", "required": True, "schema": schema}


def _query_parameter(field: msgspec.structs.FieldInfo, schema: _Json) -> _Json:
    if field.default not in (None, msgspec.NODEFAULT):
        schema["default"] = field.default
    return {"name": field.encode_name, "in": "query", "required": field.required, "schema": schema}


def _content(description: str, content_type: str, schema: _Json) -> _Json:
    return {"description": description, "content": {content_type: {"schema": schema} if content_type == _JSON else {}}}
