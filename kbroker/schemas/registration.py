"""Adds a version to a subject, and tests whether one could be added."""

from itertools import islice

from kbroker.schemas.contracts import property_of
from kbroker.schemas.errors import InvalidSchema, RegistryError, RegistryErrorCode
from kbroker.schemas.limits import MAX_NUMBER, MAX_REASONS, MAX_RECORD_BYTES, MAX_SCHEMA_BYTES, check_size
from kbroker.schemas.lookup import Candidate
from kbroker.schemas.model import LATEST, Level, Mode, Schema, Version, guid_of
from kbroker.schemas.names import check_subject, context_of, parse_version, qualify
from kbroker.schemas.queries import get_version
from kbroker.schemas.records import Change, ContextExists, Key, KeyType, Step, version_key
from kbroker.schemas.settings import check_writable, get_mode
from kbroker.schemas.sources import source_in, source_of
from kbroker.schemas.state import RegistryState
from kbroker.schemas.work import Pair, Work


def register(
    state: RegistryState,
    work: Work,
    subject: str,
    schema: Schema,
    *,
    normalize: bool = False,
    schema_id: int | None = None,
    version: int | None = None,
) -> Step[Version]:
    """A schema that the subject has already gives no records. An id or a version below 1 counts as absent."""
    check_subject(qualify(subject))
    schema_id = schema_id if schema_id and schema_id > 0 else None
    version = parse_version(version) if version and version > 0 else None
    candidate = Candidate(state, work, subject, schema, normalize)
    subject = candidate.subject
    is_import = get_mode(state, subject, default_to_global=True) is Mode.IMPORT
    if is_import and schema_id:
        return _import(state, candidate, schema_id, version)
    if found := candidate.find([each for each in candidate.live if version in (None, each.version)]):
        if schema_id not in (None, found.id):
            message = f"The schema has the id {found.id} in subject '{subject}', not {schema_id}. Leave the id out."
            raise RegistryError(RegistryErrorCode.ID_DOES_NOT_MATCH, message)
        return Step([], found)
    check_writable(state, subject)
    if is_import:
        raise _not_permitted(f"Subject '{subject}' is in IMPORT mode. Give an id, or set the mode to READWRITE.")
    if schema_id:
        raise _not_permitted(f"Subject '{subject}' is not in IMPORT mode. Leave the id out, or set that mode.")
    return _add(state, work, candidate, version)


def check_compatibility(
    state: RegistryState,
    work: Work,
    subject: str,
    schema: Schema,
    version: str | int | None = None,
    *,
    normalize: bool = False,
) -> list[str]:
    """The reasons against the schema; none if it is compatible. With no version, the subject's level picks them."""
    candidate = Candidate(state, work, subject, schema, normalize)
    earlier = candidate.live
    if version is not None and (earlier or parse_version(version) != LATEST):
        if not earlier:
            message = f"Version {version} not found, since subject {subject!r} has no versions."
            raise RegistryError(RegistryErrorCode.VERSION_NOT_FOUND, message)
        earlier = [get_version(state, subject, version)]
    candidate.as_stored()
    return _reasons_against(state, work, candidate, earlier)


def _add(state: RegistryState, work: Work, candidate: Candidate, wanted_number: int | None) -> Step[Version]:
    subject, context = candidate.subject, context_of(candidate.subject)
    schema = candidate.as_stored()
    for reference in schema.references:
        target = state.version(qualify(reference.subject, context), reference.version)
        if target is None or target.deleted:
            where = f"version {reference.version} of subject {reference.subject!r}"
            raise InvalidSchema(f"it refers to {where}, which is deleted. Refer to a live version.")
    number = _next_number(state, subject)
    if wanted_number not in (None, number):
        raise InvalidSchema(f"the next version of subject '{subject}' is {number}, not {wanted_number}.")
    if reasons := _reasons_against(state, work, candidate, candidate.live):
        message = (
            f"Schema being registered is incompatible with an earlier schema for subject '{subject}'. "
            f"{' '.join(reasons)} Change the schema, or the subject's level ({candidate.config.compatibility_level})."
        )
        raise RegistryError(RegistryErrorCode.INCOMPATIBLE_SCHEMA, message)
    hidden = [version for version in state.versions(subject, deleted=True) if version.deleted]
    guid = _guid_for(state, schema)
    if twin := candidate.find(hidden) or next(iter(state.with_guid(context, guid)), None):
        added = Version(subject, number, twin.id, twin.guid, twin.schema)
    elif state.highest_id(context) < MAX_NUMBER:
        added = Version(subject, number, state.highest_id(context) + 1, guid, schema)
    else:
        raise _not_permitted(f"Context '{context}' has used its highest id, {MAX_NUMBER}. Use another context.")
    superseded = [version for version in hidden if version.id == added.id and not any(state.referrers(version))]
    return _store(state, added, superseded)


def _import(state: RegistryState, candidate: Candidate, schema_id: int, number: int | None) -> Step[Version]:
    """Keeps the given id and version and skips compatibility, but gives neither to a second schema."""
    subject, context = candidate.subject, context_of(candidate.subject)
    if schema_id > MAX_NUMBER:
        raise InvalidSchema(f"the id {schema_id} is above the highest, {MAX_NUMBER}.")
    # An import copies a version as it was, so it inherits no metadata or rules.
    given = candidate.given
    candidate.completed = Schema(
        given.text, given.type, given.references, given.metadata or None, given.rule_set or None
    )
    same_place = [each for each in candidate.live if each.id == schema_id and number in (None, each.version)]
    if found := candidate.find(same_place):
        return Step([], found)
    schema = candidate.as_stored()
    guid = _guid_for(state, schema)
    if holder := next(iter(state.with_id(context, schema_id)), None):
        if not candidate.find([holder]):
            raise _not_permitted(f"The id {schema_id} belongs to another schema, in subject '{holder.subject}'.")
        schema, guid = holder.schema, holder.guid
    number = number or _next_number(state, subject)
    if (occupant := state.version(subject, number)) and occupant.id != schema_id:
        raise _not_permitted(
            f"Version {number} of subject '{subject}' has the id {occupant.id}. Delete it permanently."
        )
    return _store(state, Version(subject, number, schema_id, guid, schema), [])


def _store(state: RegistryState, added: Version, superseded: list[Version]) -> Step[Version]:
    context = context_of(added.subject)
    changes: list[Change] = []
    if not state.declares(context):
        changes.append((Key(KeyType.CONTEXT, tenant="default", context=context), ContextExists()))
    changes += [(version_key(added), added), *((version_key(version), None) for version in superseded)]
    records = state.records_for(changes)
    check_size(len(added.schema.text.encode()), MAX_SCHEMA_BYTES)
    check_size(max(len(record.key) + len(record.value or b"") for record in records), MAX_RECORD_BYTES)
    return Step(records, added)


def _reasons_against(state: RegistryState, work: Work, candidate: Candidate, earlier: list[Version]) -> list[str]:
    level = candidate.config.compatibility_level or Level.BACKWARD
    if level is Level.NONE:
        return []
    if group := candidate.config.compatibility_group:
        earlier = [
            each for each in earlier if property_of(each.schema, group) == property_of(candidate.completed, group)
        ]
    new = source_in(state, candidate.subject, candidate.given)
    checks: list[tuple[str, Pair]] = []
    for version in reversed(earlier if level.is_transitive else earlier[-1:]):
        old = source_of(state, version)
        if level.is_backward:
            checks.append((f"The new schema cannot read data written with version {version.version}", (new, old)))
        if level.is_forward:
            checks.append((f"Version {version.version} cannot read data written with the new schema", (old, new)))
    results = zip(checks, work.compare_all([pair for _, pair in checks]), strict=True)
    return list(islice((f"{what}: {reason}." for (what, _), reasons in results for reason in reasons), MAX_REASONS))


def _guid_for(state: RegistryState, schema: Schema) -> str:
    """Confluent's hash leaves out the type, yet one text can be both Avro and JSON Schema. The second gets a salt."""
    free = []
    for guid in (guid_of(schema), guid_of(schema, salt=schema.type)):
        holders = (version for context in state.contexts_with_guid(guid) for version in state.with_guid(context, guid))
        holder = next(holders, None)
        if holder is None:
            free.append(guid)
        elif holder.schema == schema:
            return guid
    if not free:
        raise InvalidSchema("another schema has the same GUID. Change its text or its metadata.")
    return free[0]


def _next_number(state: RegistryState, subject: str) -> int:
    versions = state.versions(subject, deleted=True)
    return parse_version(versions[-1].version + 1) if versions else 1


def _not_permitted(message: str) -> RegistryError:
    return RegistryError(RegistryErrorCode.OPERATION_NOT_PERMITTED, message)
