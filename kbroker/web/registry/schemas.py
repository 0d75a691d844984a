"""The routes that name a schema by its id or GUID, and those about the registry as a whole."""

import re

from aiohttp import web

from kbroker.schemas import queries
from kbroker.schemas.errors import RegistryError, RegistryErrorCode
from kbroker.schemas.model import JsonObject, SchemaType
from kbroker.schemas.names import context_of
from kbroker.schemas.state import RegistryState
from kbroker.schemas.work import Work
from kbroker.web.registry.exchange import (
    REGISTRY,
    answer,
    answer_with_text,
    flag,
    in_context,
    page,
    reply,
    schema_view,
    subject_prefix,
    version_view,
)

routes = web.RouteTableDef()

_MAX_LISTED_SCHEMAS = 1000


@routes.get("/")
async def greet(_: web.Request) -> web.Response:
    return reply({})


@routes.get("/associations/resources/{namespace}/{topic}")
async def list_associations(_: web.Request) -> web.Response:
    """Serializers ask this first. With none, they name the subject after the topic."""
    return reply([])


@routes.get("/contexts")
async def list_contexts(request: web.Request) -> web.Response:
    return await answer(request, lambda state: page(request, state.contexts()))


@routes.get("/schemas/types")
async def list_types(_: web.Request) -> web.Response:
    return reply(list(SchemaType))


@routes.get("/schemas")
async def list_schemas(request: web.Request) -> web.Response:
    prefix, deleted, latest_only = subject_prefix(request), flag(request, "deleted"), flag(request, "latestOnly")

    def query(state: RegistryState, work: Work) -> list[JsonObject]:
        versions = queries.list_schemas(state, prefix, deleted=deleted, latest_only=latest_only)
        return [version_view(request, state, work, each) for each in page(request, versions, _MAX_LISTED_SCHEMAS)]

    return reply(await request.app[REGISTRY].ask(query))


@routes.get("/schemas/ids/{id}")
async def get_by_id(request: web.Request) -> web.Response:
    def query(state: RegistryState, work: Work) -> JsonObject:
        found = queries.get_by_id(state, *_id_and_subject(request))
        highest = {"maxId": state.highest_id(context_of(found.subject))} if flag(request, "fetchMaxId") else {}
        return schema_view(request, state, work, found) | highest

    return reply(await request.app[REGISTRY].ask(query))


@routes.get("/schemas/ids/{id}/schema")
async def get_text(request: web.Request) -> web.Response:
    return await answer_with_text(request, lambda state: queries.get_by_id(state, *_id_and_subject(request)))


@routes.get("/schemas/ids/{id}/subjects")
async def list_subjects(request: web.Request) -> web.Response:
    def query(state: RegistryState) -> list[str]:
        subjects = queries.subjects_with_id(state, *_id_and_subject(request), deleted=flag(request, "deleted"))
        return page(request, subjects)

    return await answer(request, query)


@routes.get("/schemas/ids/{id}/versions")
async def list_versions(request: web.Request) -> web.Response:
    def query(state: RegistryState) -> list[JsonObject]:
        versions = queries.versions_with_id(state, *_id_and_subject(request), deleted=flag(request, "deleted"))
        return [{"subject": each.subject, "version": each.version} for each in page(request, versions)]

    return await answer(request, query)


@routes.get("/schemas/guids/{guid}")
async def get_by_guid(request: web.Request) -> web.Response:
    def query(state: RegistryState, work: Work) -> JsonObject:
        return schema_view(request, state, work, queries.get_by_guid(state, request.match_info["guid"]))

    return reply(await request.app[REGISTRY].ask(query))


@routes.get("/schemas/guids/{guid}/ids")
async def list_ids(request: web.Request) -> web.Response:
    def query(state: RegistryState) -> list[JsonObject]:
        pairs = queries.ids_with_guid(state, request.match_info["guid"])
        return [{"context": context, "id": schema_id} for context, schema_id in pairs]

    return await answer(request, query)


def _id_and_subject(request: web.Request) -> tuple[int, str]:
    text = request.match_info["id"]
    if not re.fullmatch("[0-9]{1,10}", text):
        raise RegistryError(RegistryErrorCode.SCHEMA_NOT_FOUND, f"Schema {text[:80]!r} not found. An id is a number.")
    return int(text), in_context(request, request.query.get("subject", ""))
