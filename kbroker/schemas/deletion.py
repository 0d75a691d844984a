"""Soft deletion hides a version but still serves its id. Permanent deletion, which comes second, removes it."""

import msgspec

from kbroker.schemas.errors import RegistryError, RegistryErrorCode
from kbroker.schemas.model import Version
from kbroker.schemas.names import context_of, qualify
from kbroker.schemas.queries import get_version, list_versions
from kbroker.schemas.records import Change, DeletedUpTo, Key, KeyType, Record, Step, version_key
from kbroker.schemas.settings import check_writable
from kbroker.schemas.state import RegistryState


def delete_version(state: RegistryState, subject: str, version: str | int, *, permanent: bool = False) -> Step[int]:
    target = get_version(state, subject, version, deleted=True)
    check_writable(state, target.subject)
    name = f"Version {target.version} of subject '{target.subject}'"
    if permanent and not target.deleted:
        message = f"{name} must be soft-deleted first. Delete it without permanent=true, then with it."
        raise RegistryError(RegistryErrorCode.VERSION_NOT_SOFT_DELETED, message)
    if target.deleted and not permanent:
        message = f"{name} was soft deleted. Pass permanent=true to remove it."
        raise RegistryError(RegistryErrorCode.VERSION_SOFT_DELETED, message)
    _check_unreferenced(state, [target], permanent)
    softly: list[Change] = [(version_key(target), msgspec.structs.replace(target, deleted=True))]
    return Step(state.records_for(_removal(state, [target]) if permanent else softly), target.version)


def delete_subject(state: RegistryState, subject: str, *, permanent: bool = False) -> Step[list[int]]:
    versions = list_versions(state, subject, deleted=True)
    subject = qualify(subject)
    check_writable(state, subject)
    live = state.versions(subject)
    if permanent and live:
        message = f"Subject '{subject}' must be soft-deleted first. Delete it without permanent=true, then with it."
        raise RegistryError(RegistryErrorCode.SUBJECT_NOT_SOFT_DELETED, message)
    if not permanent and not live:
        message = f"Subject '{subject}' was soft deleted. Pass permanent=true to remove it."
        raise RegistryError(RegistryErrorCode.SUBJECT_SOFT_DELETED, message)
    targets = versions if permanent else live
    _check_unreferenced(state, targets, permanent)
    # Compaction keeps only the last such record, so it must cover what the earlier ones did.
    softly: list[Change] = [(Key(KeyType.DELETE_SUBJECT, subject), DeletedUpTo(versions[-1].version))]
    changes = _removal(state, targets) if permanent else softly
    return Step(state.records_for(changes), [version.version for version in targets])


def protect_ids(state: RegistryState) -> list[Record]:
    """What to write after a replay, in case an outside registry removed the version with the highest id."""
    exposed = [context for context in state.contexts() if not any(state.with_id(context, state.highest_id(context)))]
    return state.records_for(change for context in exposed for change in state.saving_highest_id(context))


def _removal(state: RegistryState, targets: list[Version]) -> list[Change]:
    """A subject's config and mode go with its last version."""
    subject = targets[0].subject
    changes = state.saving_highest_id(context_of(subject))
    changes += [(version_key(version), None) for version in reversed(targets)]
    if len(targets) == len(state.versions(subject, deleted=True)):
        if subject in state.configs:
            changes.append((Key(KeyType.CONFIG, subject), None))
        if subject in state.modes:
            changes.append((Key(KeyType.MODE, subject), None))
    return changes


def _check_unreferenced(state: RegistryState, targets: list[Version], permanent: bool) -> None:
    """A soft-deleted schema is still served, so what it refers to may be hidden but not removed."""
    leaving = {version_key(version) for version in targets}
    for target in targets:
        for referrer in state.referrers(target):
            if version_key(referrer) not in leaving and (permanent or not referrer.deleted):
                message = (
                    f"Version {target.version} of subject '{target.subject}' is referenced by version "
                    f"{referrer.version} of '{referrer.subject}'. Delete that {'permanently ' * permanent}first."
                )
                raise RegistryError(RegistryErrorCode.REFERENCE_EXISTS, message)
