"""Small facts about descriptors."""

import re
from collections.abc import Iterable, Iterator

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto


def messages_of(file: FileDescriptorProto) -> Iterator[tuple[str, DescriptorProto]]:
    """Nested ones too, each with its full name as a field spells it: after a dot."""

    def within(scope: str, messages: Iterable[DescriptorProto]) -> Iterator[tuple[str, DescriptorProto]]:
        for message in messages:
            yield f"{scope}.{message.name}", message
            yield from within(f"{scope}.{message.name}", message.nested_type)

    return within(scope_of(file), file.message_type)


def scope_of(file: FileDescriptorProto) -> str:
    return f".{file.package}" if file.package else ""


def default_json_name(name: str) -> str:
    return re.sub("_+(.?)", lambda match: match[1].upper(), name)


def is_entry_for(field: FieldDescriptorProto, entry: DescriptorProto, scope: str) -> bool:
    """Whether `map<...>` would give this field and this nested message."""
    return (
        field.type_name == f"{scope}.{entry.name}"
        and field.label == field.LABEL_REPEATED
        and entry.name == default_json_name(f"_{field.name}") + "Entry"
        and [(each.name, each.number) for each in entry.field] == [("key", 1), ("value", 2)]
    )


def oneof_of(field: FieldDescriptorProto) -> int | None:
    """A proto3 `optional` is stored as a oneof of one field, but is none."""
    return field.oneof_index if field.HasField("oneof_index") and not field.proto3_optional else None


def type_name(field: FieldDescriptorProto) -> str:
    return field.type_name or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def quoted(text: str | bytes) -> str:
    """A descriptor gives a string as bytes if it is not UTF-8."""
    data = text.encode() if isinstance(text, str) else text
    return (
        '"' + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in data) + '"'
    )
