"""The records of the `_schemas` topic, in Confluent's format.

One record is our own. Confluent's next id is one above the highest that it replays, so compaction can free an id. We
keep each context's highest id as the value of a NOOP record, a type that carries no state for other registries.
"""

from enum import StrEnum
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from kbroker.schemas.contracts import clean_metadata, clean_rule_set
from kbroker.schemas.limits import MAX_NUMBER
from kbroker.schemas.model import Config, JsonObject, Mode, Reference, Schema, SchemaType, Version, guid_of
from kbroker.schemas.names import qualify

Result = TypeVar("Result")
_Number = Annotated[int, msgspec.Meta(ge=0, le=MAX_NUMBER)]


class Record(msgspec.Struct, frozen=True):
    key: bytes
    value: bytes | None


class Step(msgspec.Struct, Generic[Result], frozen=True):
    """Store the records in order, apply them, and only then run another command or reply with the result."""

    records: list[Record]
    result: Result


class KeyType(StrEnum):
    SCHEMA = "SCHEMA"
    DELETE_SUBJECT = "DELETE_SUBJECT"
    CONFIG = "CONFIG"
    MODE = "MODE"
    CONTEXT = "CONTEXT"
    NOOP = "NOOP"


class Key(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fields are in Confluent's order, since compaction compares keys as bytes."""

    keytype: str
    subject: str | None = None
    version: _Number | None = None
    tenant: str | None = None
    context: str | None = None


class DeletedUpTo(msgspec.Struct, frozen=True):
    version: int


class HighestId(msgspec.Struct, frozen=True, rename="camel"):
    highest_id: _Number = 0


class ContextExists(msgspec.Struct, frozen=True):
    pass


class _ModeValue(msgspec.Struct):
    mode: Mode


class _SchemaValue(msgspec.Struct, kw_only=True, omit_defaults=True, rename="camel"):
    version: int
    id: _Number
    guid: str | None = None
    schema_type: SchemaType | None = None
    references: tuple[Reference, ...] | None = None
    metadata: JsonObject | None = None
    rule_set: JsonObject | None = None
    schema: str
    deleted: bool | None = None


Value = Version | DeletedUpTo | Config | Mode | ContextExists | HighestId
Change = tuple[Key, Value | None]


def version_key(version: Version) -> Key:
    return Key(KeyType.SCHEMA, version.subject, version.version)


def encode_key(key: Key) -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(key) | {"magic": int(key.keytype == KeyType.SCHEMA)})


def decode_key(data: bytes) -> Key:
    key = msgspec.json.decode(data, type=Key)
    return msgspec.structs.replace(key, subject=qualify(key.subject or "") or None)


def encode_value(key: Key, value: Value) -> bytes:
    fields: Any = value
    if isinstance(value, Version):
        schema = value.schema
        fields = _SchemaValue(
            version=value.version,
            id=value.id,
            guid=None if value.guid == guid_of(schema) else value.guid,
            schema_type=None if schema.type is SchemaType.AVRO else schema.type,
            references=schema.references or None,
            metadata=schema.metadata,
            rule_set=schema.rule_set,
            schema=schema.text,
            deleted=value.deleted,
        )
    elif isinstance(value, Mode):
        fields = _ModeValue(value)
    elif isinstance(value, ContextExists):
        fields = {"tenant": key.tenant, "context": key.context}
    return msgspec.json.encode(({"subject": key.subject} if key.subject else {}) | msgspec.to_builtins(fields))


def decode_value(key: Key, data: bytes) -> Value | None:
    """None for a type of record that holds nothing for us, such as CLEAR_SUBJECT."""
    match key.keytype:
        case KeyType.SCHEMA:
            return _decode_version(key, data)
        case KeyType.DELETE_SUBJECT:
            return msgspec.json.decode(data, type=DeletedUpTo)
        case KeyType.CONFIG:
            return clean_config(msgspec.json.decode(data, type=Config))
        case KeyType.MODE:
            return msgspec.json.decode(data, type=_ModeValue).mode
        case KeyType.CONTEXT:
            return ContextExists()
        case KeyType.NOOP if key.subject:
            return msgspec.json.decode(data, type=HighestId)
    return None


def clean_config(config: Config) -> Config:
    return msgspec.structs.replace(
        config,
        default_metadata=clean_metadata(config.default_metadata),
        override_metadata=clean_metadata(config.override_metadata),
        default_rule_set=clean_rule_set(config.default_rule_set),
        override_rule_set=clean_rule_set(config.override_rule_set),
    )


def _decode_version(key: Key, data: bytes) -> Version:
    if key.subject is None or key.version is None:
        raise ValueError("its key lacks the subject or the version")
    value = msgspec.json.decode(data, type=_SchemaValue)
    schema = Schema(
        value.schema,
        value.schema_type or SchemaType.AVRO,
        value.references or (),
        clean_metadata(value.metadata) or None,
        clean_rule_set(value.rule_set) or None,
    )
    return Version(key.subject, key.version, value.id, value.guid or guid_of(schema), schema, bool(value.deleted))
