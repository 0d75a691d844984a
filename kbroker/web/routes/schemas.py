"""The registry's subjects, and one version of a subject with its difference from another."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec
from aiohttp import web

from kbroker.control.pacing import Pace
from kbroker.schemas.model import LATEST, Reference, Schema, SchemaType, Version
from kbroker.schemas.queries import get_version, list_versions
from kbroker.schemas.state import RegistryState
from kbroker.web.http.exchange import Input, Natural, query_of, reply
from kbroker.web.http.openapi import answers
from kbroker.web.state.console import CONSOLE

routes = web.RouteTableDef()

_MAX_MATCHED_LINES = 5000  # matching takes quadratic time


class _VersionQuery(Input, frozen=True):
    subject: str
    version: Natural | None = None
    against: Natural | None = None


class SubjectView(msgspec.Struct):
    name: str
    type: SchemaType
    version_count: int
    latest_version: int
    latest_id: int


class VersionView(msgspec.Struct):
    version: int
    id: int
    is_deleted: bool


class VersionDetail(msgspec.Struct, kw_only=True):
    versions: list[VersionView]
    version: int
    id: int
    type: SchemaType
    references: Sequence[Reference]
    text: str
    difference: list[str] | None


@routes.get("/api/schemas")
@answers(has_registry=bool, subjects=list[SubjectView])
async def list_subjects(request: web.Request) -> web.Response:
    console = request.app[CONSOLE]
    registry, pace = console.coding.registry, Pace(console.cluster)
    subjects = []
    if registry:
        state = await registry.ask(lambda state, _: state)
        async for name in pace.each(await pace.in_order(list(state.subjects()), str)):
            if versions := state.versions(name):
                latest = versions[-1]
                subjects.append(SubjectView(name, latest.schema.type, len(versions), latest.version, latest.id))
    return reply({"has_registry": registry is not None, "subjects": subjects})


@routes.get("/api/schema")
@answers(VersionDetail)
async def describe_version(request: web.Request) -> web.Response:
    """A version of a subject. With `against`, also its difference from that version."""
    coding, query = request.app[CONSOLE].coding, query_of(request, _VersionQuery)

    def find(state: RegistryState, _: object) -> tuple[list[Version], Version, Version | None]:
        # A record may have been written with a version that is soft-deleted now.
        version_of = partial(get_version, state, query.subject, deleted=True)
        shown = version_of(LATEST if query.version is None else query.version)
        other = None if query.against is None else version_of(query.against)
        return list_versions(state, query.subject, deleted=True), shown, other

    versions, shown, other = await coding.require_registry().ask(find)

    def describe() -> VersionDetail:
        text = _laid_out(shown.schema)
        return VersionDetail(
            versions=[VersionView(each.version, each.id, each.deleted) for each in versions],
            version=shown.version,
            id=shown.id,
            type=shown.schema.type,
            references=shown.schema.references,
            text=text,
            difference=_difference(_laid_out(other.schema), text) if other else None,
        )

    return reply(await coding.off_loop(describe))


def _laid_out(schema: Schema) -> str:
    """JSON is stored on one line."""
    if schema.type is not SchemaType.PROTOBUF:
        with suppress(msgspec.DecodeError, RecursionError):  # another registry may have stored it
            return msgspec.json.format(schema.text)
    return schema.text


def _difference(old_text: str, new_text: str) -> list[str]:
    """Every line, after a space, a minus or a plus."""
    old, new = old_text.splitlines(), new_text.splitlines()
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    removed, added = old[start : len(old) - end], new[start : len(new) - end]
    is_small = max(len(removed), len(added)) <= _MAX_MATCHED_LINES
    matcher = difflib.SequenceMatcher(None, removed, added) if is_small else None
    lines = [f" {line}" for line in old[:start]]
    for kind, a, b, c, d in matcher.get_opcodes() if matcher else [("replace", 0, len(removed), 0, len(added))]:
        if kind == "equal":
            lines += [f" {line}" for line in removed[a:b]]
        else:
            lines += [f"-{line}" for line in removed[a:b]] + [f"+{line}" for line in added[c:d]]
    return lines + [f" {line}" for line in old[len(old) - end :]]


def _common_length(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))
