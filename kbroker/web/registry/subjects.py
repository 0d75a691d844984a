"""The routes that name a subject: registration, look-up, compatibility, versions and deletion."""

from functools import partial

import msgspec
from aiohttp import web

from kbroker.schemas import deletion, queries, registration
from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.lookup import lookup
from kbroker.schemas.model import JsonObject, Reference, Schema, SchemaType, Version
from kbroker.schemas.records import Step
from kbroker.schemas.settings import resolve_alias
from kbroker.schemas.state import RegistryState
from kbroker.schemas.work import Work
from kbroker.web.registry.exchange import (
    REGISTRY,
    answer,
    answer_with_text,
    answer_with_version,
    body_of,
    change,
    flag,
    in_context,
    page,
    reply,
    subject_prefix,
    version_view,
)

routes = web.RouteTableDef()


class _Posted(msgspec.Struct, frozen=True, rename="camel"):
    schema: str
    schema_type: str = ""
    references: tuple[Reference, ...] = ()
    metadata: JsonObject | None = None
    rule_set: JsonObject | None = None
    id: int | None = None
    version: int | None = None

    def as_schema(self) -> Schema:
        kind = self.schema_type.upper() or SchemaType.AVRO
        if kind not in SchemaType.__members__:
            raise InvalidSchema(f"the schemaType {self.schema_type[:80]!r} is not one of {', '.join(SchemaType)}.")
        return Schema(self.schema, SchemaType(kind), self.references, self.metadata, self.rule_set)


@routes.get("/subjects")
async def list_subjects(request: web.Request) -> web.Response:
    prefix, seen = subject_prefix(request), _deleted_flags(request)
    return await answer(request, lambda state: page(request, queries.list_subjects(state, prefix, **seen)))


@routes.post("/subjects/{subject}/versions")
async def register(request: web.Request) -> web.Response:
    posted, normalize = await _posted(request), flag(request, "normalize")

    def command(state: RegistryState, work: Work) -> Step[Version]:
        subject, schema = _subject(request, state), posted.as_schema()
        return registration.register(
            state, work, subject, schema, normalize=normalize, schema_id=posted.id, version=posted.version
        )

    def described(state: RegistryState, work: Work) -> Step[JsonObject]:
        step = command(state, work)
        return Step(step.records, version_view(request, state, work, step.result))

    return reply(await request.app[REGISTRY].change(described))


@routes.post("/subjects/{subject}")
async def look_up(request: web.Request) -> web.Response:
    schema, normalize = (await _posted(request)).as_schema(), flag(request, "normalize")

    def find(state: RegistryState, work: Work) -> Version:
        subject = _subject(request, state)
        return lookup(state, work, subject, schema, normalize=normalize, deleted=flag(request, "deleted"))

    return await answer_with_version(request, find)


@routes.post("/compatibility/subjects/{subject}/versions")
@routes.post("/compatibility/subjects/{subject}/versions/{version}")
async def check_compatibility(request: web.Request) -> web.Response:
    schema, version = (await _posted(request)).as_schema(), request.match_info.get("version")
    is_verbose, normalize = flag(request, "verbose"), flag(request, "normalize")

    def query(state: RegistryState, work: Work) -> list[str]:
        subject = _subject(request, state)
        return registration.check_compatibility(state, work, subject, schema, version, normalize=normalize)

    try:
        reasons = await request.app[REGISTRY].ask(query)
    except InvalidSchema as error:
        if not is_verbose:
            raise
        reasons = [error.message]
    return reply({"is_compatible": not reasons, **({"messages": reasons} if is_verbose else {})})


@routes.get("/subjects/{subject}/versions")
async def list_versions(request: web.Request) -> web.Response:
    def query(state: RegistryState) -> list[int]:
        versions = queries.list_versions(state, _subject(request, state), **_deleted_flags(request))
        return [each.version for each in page(request, versions)]

    return await answer(request, query)


@routes.get("/subjects/{subject}/versions/{version}")
async def get_version(request: web.Request) -> web.Response:
    return await answer_with_version(request, lambda state, _: _version(request, state))


@routes.get("/subjects/{subject}/versions/{version}/schema")
async def get_text(request: web.Request) -> web.Response:
    return await answer_with_text(request, partial(_version, request))


@routes.get("/subjects/{subject}/versions/{version}/referencedby")
async def list_referrers(request: web.Request) -> web.Response:
    def query(state: RegistryState) -> list[int]:
        return page(request, queries.referenced_by(state, _subject(request, state), request.match_info["version"]))

    return await answer(request, query)


@routes.get("/subjects/{subject}/metadata")
async def get_by_metadata(request: web.Request) -> web.Response:
    wanted = dict(zip(request.query.getall("key", []), request.query.getall("value", []), strict=False))

    def find(state: RegistryState, _: Work) -> Version:
        return queries.latest_with_metadata(state, _subject(request, state), wanted, deleted=flag(request, "deleted"))

    return await answer_with_version(request, find)


@routes.delete("/subjects/{subject}")
async def delete_subject(request: web.Request) -> web.Response:
    def command(state: RegistryState) -> Step[list[int]]:
        return deletion.delete_subject(state, _subject(request, state), permanent=flag(request, "permanent"))

    return reply(await change(request, command))


@routes.delete("/subjects/{subject}/versions/{version}")
async def delete_version(request: web.Request) -> web.Response:
    def command(state: RegistryState) -> Step[int]:
        subject, version = _subject(request, state), request.match_info["version"]
        return deletion.delete_version(state, subject, version, permanent=flag(request, "permanent"))

    return reply(await change(request, command))


async def _posted(request: web.Request) -> _Posted:
    try:
        return msgspec.convert(await body_of(request), _Posted, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidSchema(f"{error}.") from None


def _subject(request: web.Request, state: RegistryState) -> str:
    return resolve_alias(state, in_context(request, request.match_info["subject"]))


def _version(request: web.Request, state: RegistryState) -> Version:
    subject, version = _subject(request, state), request.match_info["version"]
    return queries.get_version(state, subject, version, deleted=flag(request, "deleted"))


def _deleted_flags(request: web.Request) -> dict[str, bool]:
    return {"deleted": flag(request, "deleted"), "deleted_only": flag(request, "deletedOnly")}
