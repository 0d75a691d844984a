"""Questions about the state that need no parsing. `deleted` adds soft-deleted versions to what is seen."""

from collections.abc import Mapping

from kbroker.schemas.contracts import property_of
from kbroker.schemas.errors import RegistryError, RegistryErrorCode
from kbroker.schemas.model import LATEST, Version
from kbroker.schemas.names import ANY_CONTEXT, DEFAULT_CONTEXT, has_prefix, parse_version, qualify, split_subject
from kbroker.schemas.state import RegistryState


def list_subjects(
    state: RegistryState, prefix: str = ANY_CONTEXT, *, deleted: bool = False, deleted_only: bool = False
) -> list[str]:
    subjects = sorted(subject for subject in state.subjects() if has_prefix(subject, prefix))
    if deleted_only:
        return [subject for subject in subjects if not state.versions(subject)]
    return [subject for subject in subjects if deleted or state.versions(subject)]


def list_versions(
    state: RegistryState, subject: str, *, deleted: bool = False, deleted_only: bool = False
) -> list[Version]:
    """Oldest first."""
    versions = state.versions(qualify(subject), deleted=deleted or deleted_only)
    if not versions:
        raise RegistryError(RegistryErrorCode.SUBJECT_NOT_FOUND, f"Subject {subject!r} not found.")
    return [version for version in versions if version.deleted or not deleted_only]


def list_schemas(
    state: RegistryState, prefix: str = ANY_CONTEXT, *, deleted: bool = False, latest_only: bool = False
) -> list[Version]:
    start = -1 if latest_only else 0
    subjects = list_subjects(state, prefix, deleted=deleted)
    return [version for subject in subjects for version in state.versions(subject, deleted=deleted)[start:]]


def get_version(state: RegistryState, subject: str, version: str | int = LATEST, *, deleted: bool = False) -> Version:
    number = parse_version(version)
    found = state.version(qualify(subject), number)
    if found and (deleted or not found.deleted):
        return found
    versions = list_versions(state, subject, deleted=deleted)
    if number == LATEST:
        # Clients pass `deleted` to see a reference, and never mean a deleted version when there is a live one.
        return next((each for each in reversed(versions) if not each.deleted), versions[-1])
    raise RegistryError(RegistryErrorCode.VERSION_NOT_FOUND, f"Version {number} not found in subject {subject!r}.")


def latest_with_metadata(
    state: RegistryState, subject: str, properties: Mapping[str, str], *, deleted: bool = False
) -> Version:
    for version in reversed(list_versions(state, subject, deleted=deleted)):
        if all(property_of(version.schema, name) == value for name, value in properties.items()):
            return version
    message = f"Schema not found: no version of subject {subject!r} has the properties {dict(properties)}."
    raise RegistryError(RegistryErrorCode.SCHEMA_NOT_FOUND, message)


def referenced_by(state: RegistryState, subject: str, version: str | int) -> list[int]:
    """The ids of the live schemas that refer to this version."""
    target = get_version(state, subject, version, deleted=True)
    return sorted({referrer.id for referrer in state.referrers(target) if not referrer.deleted})


def get_by_id(state: RegistryState, schema_id: int, subject: str | None = None) -> Version:
    """One of the versions with this id, soft-deleted or not. The subject picks the context, and is no filter.

    Where the default context lacks the id, a subject without a context finds its namesake in another one.
    """
    context, name = split_subject(subject or "")
    for version in state.with_id(context, schema_id):
        return version
    if name and context == DEFAULT_CONTEXT:
        for other in state.contexts():
            for version in state.versions(qualify(name, other), deleted=True):
                if version.id == schema_id:
                    return version
    raise RegistryError(RegistryErrorCode.SCHEMA_NOT_FOUND, f"Schema {schema_id} not found.")


def versions_with_id(
    state: RegistryState, schema_id: int, subject: str | None = None, *, deleted: bool = False
) -> list[Version]:
    context = split_subject(get_by_id(state, schema_id, subject).subject)[0]
    found = (version for version in state.with_id(context, schema_id) if deleted or not version.deleted)
    return sorted(found, key=lambda version: (version.subject, version.version))


def subjects_with_id(
    state: RegistryState, schema_id: int, subject: str | None = None, *, deleted: bool = False
) -> list[str]:
    return sorted({version.subject for version in versions_with_id(state, schema_id, subject, deleted=deleted)})


def get_by_guid(state: RegistryState, guid: str) -> Version:
    for context in state.contexts_with_guid(guid.lower()):
        for version in state.with_guid(context, guid.lower()):
            return version
    raise RegistryError(RegistryErrorCode.SCHEMA_NOT_FOUND, f"Schema {guid[:80]!r} not found.")


def get_by_id_or_guid(state: RegistryState, schema_id: int | str, subject: str | None) -> Version:
    """For what a message carries. The subject picks the context."""
    return get_by_id(state, schema_id, subject) if isinstance(schema_id, int) else get_by_guid(state, schema_id)


def ids_with_guid(state: RegistryState, guid: str) -> list[tuple[str, int]]:
    """Pairs of a context and an id."""
    guid = get_by_guid(state, guid).guid
    contexts = state.contexts_with_guid(guid)
    return sorted({(context, version.id) for context in contexts for version in state.with_guid(context, guid)})
