"""What the registry stores. Each structure's JSON is Confluent's, and none is changed once it is made."""

import hashlib
from enum import StrEnum
from typing import Any
from uuid import UUID

import msgspec

from kbroker.schemas.errors import RegistryError, RegistryErrorCode

LATEST = -1

JsonObject = dict[str, Any]


class SchemaType(StrEnum):
    AVRO = "AVRO"
    JSON = "JSON"
    PROTOBUF = "PROTOBUF"


class Level(StrEnum):
    NONE = "NONE"
    BACKWARD = "BACKWARD"
    BACKWARD_TRANSITIVE = "BACKWARD_TRANSITIVE"
    FORWARD = "FORWARD"
    FORWARD_TRANSITIVE = "FORWARD_TRANSITIVE"
    FULL = "FULL"
    FULL_TRANSITIVE = "FULL_TRANSITIVE"

    @classmethod
    def parse(cls, text: str) -> "Level":
        if text.upper() not in cls.__members__:
            message = f"Invalid compatibility level {text!r}. Use one of {', '.join(cls)}."
            raise RegistryError(RegistryErrorCode.INVALID_COMPATIBILITY_LEVEL, message)
        return cls(text.upper())

    @property
    def is_backward(self) -> bool:
        return self.startswith(("BACKWARD", "FULL"))

    @property
    def is_forward(self) -> bool:
        return self.startswith(("FORWARD", "FULL"))

    @property
    def is_transitive(self) -> bool:
        return self.endswith("TRANSITIVE")


class Mode(StrEnum):
    READWRITE = "READWRITE"
    READONLY = "READONLY"
    # As the global mode, this outranks every subject's own.
    READONLY_OVERRIDE = "READONLY_OVERRIDE"
    IMPORT = "IMPORT"

    @classmethod
    def parse(cls, text: str) -> "Mode":
        if text.upper() not in cls.__members__:
            raise RegistryError(RegistryErrorCode.INVALID_MODE, f"Invalid mode {text!r}. Use one of {', '.join(cls)}.")
        return cls(text.upper())


class Reference(msgspec.Struct, frozen=True, order=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct, frozen=True):
    """All that an id stands for. In a request, metadata or rules that are None are those of the previous version."""

    text: str
    type: SchemaType = SchemaType.AVRO
    references: tuple[Reference, ...] = ()
    metadata: JsonObject | None = None
    rule_set: JsonObject | None = None


class Version(msgspec.Struct, frozen=True):
    """One version of a subject. The subject has its context's prefix, unless that is the default context."""

    subject: str
    version: int
    id: int
    guid: str
    schema: Schema
    deleted: bool = False


class Config(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The settings of a subject, a context or the registry. None leaves a setting to the wider scope."""

    compatibility_level: Level | None = None
    normalize: bool | None = None
    alias: str | None = None
    # The name of a metadata property: only versions with the same value of it are compared.
    compatibility_group: str | None = None
    default_metadata: JsonObject | None = None
    override_metadata: JsonObject | None = None
    default_rule_set: JsonObject | None = None
    override_rule_set: JsonObject | None = None
    # These two are only stored and returned.
    validate_fields: bool | None = None
    validate_rules: bool | None = None

    def over(self, other: "Config") -> "Config":
        given = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        return msgspec.structs.replace(other, **given)


def guid_of(schema: Schema, salt: str = "") -> str:
    digest = hashlib.md5((salt + schema.text).encode(), usedforsecurity=False)
    for reference in schema.references:
        digest.update((reference.name + reference.subject).encode() + (reference.version % 2**32).to_bytes(4))
    if schema.metadata or schema.rule_set:
        digest.update(msgspec.json.encode([schema.metadata, schema.rule_set], order="sorted"))
    return str(UUID(bytes=digest.digest()))
