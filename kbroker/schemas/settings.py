"""Configs and modes. A subject falls back on its context (`:.name:`), and that on the registry (None)."""

import msgspec

from kbroker.schemas.errors import RegistryError, RegistryErrorCode
from kbroker.schemas.limits import MAX_RECORD_BYTES, check_size
from kbroker.schemas.model import Config, Mode
from kbroker.schemas.names import check_subject, context_of, has_prefix, qualify, split_subject
from kbroker.schemas.records import Key, KeyType, Step, clean_config
from kbroker.schemas.state import RegistryState


def get_config(state: RegistryState, subject: str | None = None, *, default_to_global: bool = False) -> Config:
    """A config that is found always has a level, since clients read that without looking."""
    scope = _scope(subject)
    inherited = state.default_config
    for wider in reversed(_scopes(scope)[1:]):
        if wider in state.configs:
            inherited = msgspec.structs.replace(state.configs[wider], alias=None).over(inherited)
    if scope is None or default_to_global:
        return state.configs.get(scope, Config()).over(inherited)
    if scope not in state.configs:
        message = f"Subject '{scope}' has no config of its own. Pass defaultToGlobal=true for the one that applies."
        raise RegistryError(RegistryErrorCode.SUBJECT_CONFIG_NOT_FOUND, message)
    return state.configs[scope].over(Config(compatibility_level=inherited.compatibility_level))


def set_config(state: RegistryState, subject: str | None, update: Config) -> Step[Config]:
    """Settings that `update` leaves out keep their values. The result is the update, which the reply repeats."""
    scope = _scope(subject)
    check_subject(scope or "", may_be_context=True)
    check_writable(state, scope)
    config = clean_config(update).over(state.configs.get(scope, Config()))
    records = state.records_for([(Key(KeyType.CONFIG, scope), config)])
    check_size(len(records[-1].key) + len(records[-1].value or b""), MAX_RECORD_BYTES)
    return Step(records, update)


def delete_config(state: RegistryState, subject: str | None = None) -> Step[Config]:
    """The result is the config that is removed."""
    scope = _scope(subject)
    if scope is not None and scope not in state.configs:
        raise RegistryError(RegistryErrorCode.SUBJECT_NOT_FOUND, f"Subject '{scope}' not found among the configs.")
    check_writable(state, scope)
    return Step(state.records_for([(Key(KeyType.CONFIG, scope), None)]), get_config(state, scope))


def get_mode(state: RegistryState, subject: str | None = None, *, default_to_global: bool = False) -> Mode:
    scope = _scope(subject)
    if state.modes.get(None) is Mode.READONLY_OVERRIDE:
        return Mode.READONLY_OVERRIDE
    if scope is not None and scope not in state.modes and not default_to_global:
        message = f"Subject '{scope}' has no mode of its own. Pass defaultToGlobal=true for the one that applies."
        raise RegistryError(RegistryErrorCode.SUBJECT_MODE_NOT_FOUND, message)
    return next((state.modes[each] for each in _scopes(scope) if each in state.modes), Mode.READWRITE)


def set_mode(state: RegistryState, subject: str | None, mode: Mode, *, force: bool = False) -> Step[Mode]:
    scope = _scope(subject)
    check_subject(scope or "", may_be_context=True)
    enters_import = mode is Mode.IMPORT and get_mode(state, scope, default_to_global=True) is not Mode.IMPORT
    if enters_import and not force and (live := _a_live_subject(state, scope)):
        message = f"Cannot enter IMPORT mode while subject '{live}' exists. Delete it, or pass force=true."
        raise RegistryError(RegistryErrorCode.OPERATION_NOT_PERMITTED, message)
    return Step(state.records_for([(Key(KeyType.MODE, scope), mode)]), mode)


def delete_mode(state: RegistryState, subject: str | None = None) -> Step[Mode]:
    """The result is the mode that is removed."""
    scope = _scope(subject)
    if scope is not None and scope not in state.modes:
        raise RegistryError(RegistryErrorCode.SUBJECT_NOT_FOUND, f"Subject '{scope}' not found among the modes.")
    return Step(state.records_for([(Key(KeyType.MODE, scope), None)]), state.modes.get(scope, Mode.READWRITE))


def check_writable(state: RegistryState, subject: str | None) -> None:
    if get_mode(state, subject, default_to_global=True) in (Mode.READONLY, Mode.READONLY_OVERRIDE):
        what = f"Subject '{subject}'" if subject else "The registry"
        message = f"{what} is in read-only mode. Set the mode to READWRITE first."
        raise RegistryError(RegistryErrorCode.OPERATION_NOT_PERMITTED, message)


def resolve_alias(state: RegistryState, subject: str) -> str:
    """The subject that a request for this one is about. Requests for a config or a mode do not follow aliases."""
    subject = qualify(subject)
    config = state.configs.get(subject)
    return qualify(config.alias, context_of(subject)) if config and config.alias else subject


def _scope(subject: str | None) -> str | None:
    return qualify(subject or "") or None


def _scopes(scope: str | None) -> list[str | None]:
    """From the narrowest to the widest."""
    return list(dict.fromkeys([scope, qualify("", context_of(scope or "")) or None, None]))


def _a_live_subject(state: RegistryState, scope: str | None) -> str | None:
    if scope and split_subject(scope)[1]:
        return scope if state.versions(scope) else None
    in_scope = (subject for subject in state.subjects() if scope is None or has_prefix(subject, scope))
    return next((subject for subject in in_scope if state.versions(subject)), None)
