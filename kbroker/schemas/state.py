"""The `_schemas` topic, replayed. Only `apply` changes it, live and at start-up alike.

`apply` enforces none of the API's rules and parses no schema: compaction leaves records in an order that no series of
requests could have written, such as a schema before the one that it refers to.
"""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from kbroker.schemas.errors import RegistryError
from kbroker.schemas.model import Config, Level, Mode, Version
from kbroker.schemas.names import DEFAULT_CONTEXT, context_of, qualify
from kbroker.schemas.records import (
    Change,
    DeletedUpTo,
    HighestId,
    Key,
    KeyType,
    Record,
    Value,
    decode_key,
    decode_value,
    encode_key,
    encode_value,
)

_HIGHEST_ID_SUBJECT = "__kbroker_highest_id"

_Outer = TypeVar("_Outer")
_Inner = TypeVar("_Inner")
_Item = TypeVar("_Item")
# A subject and a version number.
_Place = tuple[str, int]


class RegistryState:
    """Subjects are spelled as `names.qualify` gives them. The scope None is the whole registry."""

    def __init__(self, default_level: Level = Level.BACKWARD) -> None:
        self.default_config = Config(compatibility_level=default_level)
        self.configs: dict[str | None, Config] = {}
        self.modes: dict[str | None, Mode] = {}
        self._subjects: dict[str, dict[int, Version]] = {}
        self._declared_contexts: set[str] = set()
        # The places in these indexes are in the order of their last records, which compaction keeps.
        self._by_id: dict[tuple[str, int], dict[_Place, None]] = {}
        self._by_guid: dict[str, dict[str, dict[_Place, None]]] = {}
        self._referrers: dict[_Place, dict[_Place, None]] = {}
        self._highest_ids: dict[str, int] = {}
        self._saved_highest_ids: dict[str, int] = {}
        self._foreign_spellings: dict[Key, dict[bytes, None]] = {}

    def apply(self, key: bytes | None, value: bytes | None) -> str | None:
        """Returns the reason if the record cannot be read. Such a record is skipped."""
        if key is None:
            return "it has no key"
        try:
            decoded_key = decode_key(key)
            decoded = decode_value(decoded_key, value) if value else None
        except (ValueError, RecursionError, msgspec.MsgspecError, RegistryError) as error:
            return str(error)
        if key != encode_key(decoded_key):
            if value:
                self._foreign_spellings.setdefault(decoded_key, {})[key] = None
            else:
                _discard(self._foreign_spellings, decoded_key, key)
        self._change(decoded_key, decoded)
        return None

    def records_for(self, changes: Iterable[Change]) -> list[Record]:
        """Repeats a change under each other spelling of its key, or compaction would bring the old value back."""
        return [
            Record(spelling, None if value is None else encode_value(key, value))
            for key, value in changes
            for spelling in (*self._foreign_spellings.get(key, ()), encode_key(key))
        ]

    def subjects(self) -> Iterable[str]:
        return self._subjects.keys()

    def contexts(self) -> list[str]:
        return sorted({DEFAULT_CONTEXT, *self._declared_contexts, *self._highest_ids})

    def declares(self, context: str) -> bool:
        return context == DEFAULT_CONTEXT or context in self._declared_contexts

    def versions(self, subject: str, *, deleted: bool = False) -> list[Version]:
        """Oldest first. `deleted` adds the soft-deleted ones."""
        numbered = self._subjects.get(subject, {})
        return [numbered[number] for number in sorted(numbered) if deleted or not numbered[number].deleted]

    def version(self, subject: str, number: int) -> Version | None:
        return self._subjects.get(subject, {}).get(number)

    def with_id(self, context: str, schema_id: int) -> Iterable[Version]:
        """Lazily, the last written first."""
        return self._at(self._by_id.get((context, schema_id), {}))

    def with_guid(self, context: str, guid: str) -> Iterable[Version]:
        return self._at(self._by_guid.get(guid, {}).get(context, {}))

    def contexts_with_guid(self, guid: str) -> list[str]:
        return sorted(self._by_guid.get(guid, ()))

    def referrers(self, version: Version) -> Iterable[Version]:
        return self._at(self._referrers.get((version.subject, version.version), {}))

    def highest_id(self, context: str) -> int:
        return self._highest_ids.get(context, 0)

    def saving_highest_id(self, context: str) -> list[Change]:
        """What must be written before a version is removed, so that its id is never given again."""
        highest = self.highest_id(context)
        if highest <= self._saved_highest_ids.get(context, 0):
            return []
        return [(Key(KeyType.NOOP, qualify(_HIGHEST_ID_SUBJECT, context)), HighestId(highest))]

    def _at(self, places: dict[_Place, None]) -> Iterable[Version]:
        return (self._subjects[subject][number] for subject, number in reversed(places))

    def _change(self, key: Key, value: Value | None) -> None:
        subject = key.subject or ""
        match key.keytype, value:
            case KeyType.SCHEMA, _:
                if old := self.version(subject, key.version or 0):
                    self._remove(old)
                if isinstance(value, Version):
                    self._add(value)
            case _, DeletedUpTo(version=last):
                for version in self.versions(subject):
                    if version.version <= last:
                        self._subjects[subject][version.version] = msgspec.structs.replace(version, deleted=True)
            case _, Config() as config:
                self.configs[key.subject] = config
            case KeyType.CONFIG, None:
                self.configs.pop(key.subject, None)
            case _, Mode() as mode:
                self.modes[key.subject] = mode
            case KeyType.MODE, None:
                self.modes.pop(key.subject, None)
            case KeyType.CONTEXT, None:
                self._declared_contexts.discard(key.context or DEFAULT_CONTEXT)
            case KeyType.CONTEXT, _:
                self._declared_contexts.add(key.context or DEFAULT_CONTEXT)
            case _, HighestId(highest_id=highest) if highest:
                context = context_of(subject)
                self._saved_highest_ids[context] = highest
                self._highest_ids[context] = max(highest, self.highest_id(context))

    def _add(self, version: Version) -> None:
        context, place = context_of(version.subject), (version.subject, version.version)
        self._subjects.setdefault(version.subject, {})[version.version] = version
        self._by_id.setdefault((context, version.id), {})[place] = None
        self._by_guid.setdefault(version.guid, {}).setdefault(context, {})[place] = None
        for reference in version.schema.references:
            self._referrers.setdefault((qualify(reference.subject, context), reference.version), {})[place] = None
        self._highest_ids[context] = max(version.id, self.highest_id(context))

    def _remove(self, version: Version) -> None:
        context, place = context_of(version.subject), (version.subject, version.version)
        _discard(self._subjects, version.subject, version.version)
        _discard(self._by_id, (context, version.id), place)
        _discard(self._by_guid[version.guid], context, place)
        if not self._by_guid[version.guid]:
            del self._by_guid[version.guid]
        for reference in version.schema.references:
            _discard(self._referrers, (qualify(reference.subject, context), reference.version), place)


def _discard(index: dict[_Outer, dict[_Inner, _Item]], outer: _Outer, inner: _Inner) -> None:
    if outer in index:
        index[outer].pop(inner, None)
        if not index[outer]:
            del index[outer]
