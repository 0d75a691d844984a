"""What one version of a message holds on the wire, worked out from its declaration."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache
from itertools import groupby
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from kbroker_protocol.schema import Borrowed, Fixed, Message, Struct, Wire


class Kind(Enum):
    FIXED = auto()
    STRING = auto()
    BYTES = auto()
    RECORDS = auto()
    ARRAY = auto()
    STRUCT = auto()


class Shape(msgspec.Struct, frozen=True):
    kind: Kind
    nullable: bool = False
    format: str = ""  # FIXED
    parts: tuple["Shape", ...] = ()  # ARRAY: its one element
    struct: type[Struct] = Struct  # STRUCT
    fields: tuple["Field", ...] = ()  # STRUCT: every declared field, present or not


class Field(msgspec.Struct, frozen=True):
    name: str
    shape: Shape
    present: bool
    tag: int | None
    default: object


@cache  # a response's is needed to write it, and by each broker to find errors in it
def layout_of(message_type: type[Message], version: int) -> Shape:
    if version not in message_type.VERSIONS:
        raise ValueError(f"{message_type.__name__} has no version {version}")
    return _shape_of(message_type, version)


def runs_of(fields: Iterable[Field]) -> Iterator[list[Field]]:
    """The untagged fields, with neighbours of fixed width together, so that one `struct` call serves them."""
    inline = (field for field in fields if field.present and field.tag is None)
    for is_fixed, run in groupby(inline, lambda field: field.shape.kind is Kind.FIXED):
        if is_fixed:
            yield list(run)
        else:
            yield from ([field] for field in run)


def tagged_of(fields: Iterable[Field]) -> list[Field]:
    tagged = (field for field in fields if field.present and field.tag is not None)
    return sorted(tagged, key=lambda field: field.tag or 0)


def _shape_of(annotation: Any, version: int) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        if arguments[1] is Borrowed:
            return Shape(Kind.RECORDS)
        if isinstance(arguments[1], Fixed):
            return Shape(Kind.FIXED, format=arguments[1].format)
        return _shape_of(arguments[0], version)
    if origin in (Union, UnionType):
        [value_type] = set(arguments) - {NoneType}
        return msgspec.structs.replace(_shape_of(value_type, version), nullable=True)
    if origin is list:
        return Shape(Kind.ARRAY, parts=(_shape_of(arguments[0], version),))
    if annotation is str:
        return Shape(Kind.STRING)
    if annotation is bytes:
        return Shape(Kind.BYTES)
    fields = tuple(_field_of(info, version) for info in msgspec.structs.fields(annotation))
    return Shape(Kind.STRUCT, struct=annotation, fields=fields)


def _field_of(info: msgspec.structs.FieldInfo, version: int) -> Field:
    marks = getattr(info.type, "__metadata__", ())
    wire = next((mark for mark in marks if isinstance(mark, Wire)), Wire())
    shape = _shape_of(info.type, version)
    if not wire.null_since <= version <= wire.null_until:
        shape = msgspec.structs.replace(shape, nullable=False)
    default = info.default_factory() if info.default is msgspec.NODEFAULT else info.default
    return Field(info.name, shape, wire.since <= version <= wire.until, wire.tag, default)
