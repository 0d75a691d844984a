"""Whether a reader's Protobuf file can stand in for a writer's, by the rules of Confluent's registry.

Messages are matched by name and fields by number. An imported message is compared if a field leads to it.
"""

from collections.abc import Iterator
from itertools import islice

from google.protobuf.descriptor_pb2 import DescriptorProto, FeatureSet, FieldDescriptorProto, FileDescriptorProto

from kbroker.schemas.limits import MAX_REASONS
from kbroker.schemas.protobuf.descriptors import messages_of, oneof_of, type_name

_Field = FieldDescriptorProto
# The types of one group can read each other's bytes.
_GROUPS = [
    {_Field.TYPE_INT32, _Field.TYPE_INT64, _Field.TYPE_UINT32, _Field.TYPE_UINT64, _Field.TYPE_BOOL, _Field.TYPE_ENUM},
    {_Field.TYPE_SINT32, _Field.TYPE_SINT64},
    {_Field.TYPE_STRING, _Field.TYPE_BYTES},
    {_Field.TYPE_FIXED32, _Field.TYPE_SFIXED32},
    {_Field.TYPE_FIXED64, _Field.TYPE_SFIXED64},
]
_NEVER_PACKED = {_Field.TYPE_STRING, _Field.TYPE_BYTES, _Field.TYPE_MESSAGE, _Field.TYPE_GROUP}


def cannot_read(reader: list[FileDescriptorProto], writer: list[FileDescriptorProto]) -> list[str]:
    """Each side is its imports, then its own file."""
    if reader[-1].package != writer[-1].package:
        return [f"the package is '{reader[-1].package}' in the reader and '{writer[-1].package}' in the writer"]
    return list(islice(_Comparison(reader, writer).reasons(), MAX_REASONS))


class _Comparison:
    def __init__(self, reader: list[FileDescriptorProto], writer: list[FileDescriptorProto]) -> None:
        self._read = {name: message for file in reader for name, message in messages_of(file)}
        self._written = {name: message for file in writer for name, message in messages_of(file)}
        self._names = [name for name, message in messages_of(writer[-1]) if not message.options.map_entry]

    def reasons(self) -> Iterator[str]:
        seen = set()
        # The list grows as fields lead to imported messages.
        for name in self._names:
            if name not in seen:
                seen.add(name)
                if name in self._read:
                    yield from self._message(self._read[name], self._written[name], name[1:])
                else:
                    yield f"message '{name[1:]}' is in the writer, but not in the reader"

    def _message(self, reader: DescriptorProto, writer: DescriptorProto, name: str) -> Iterator[str]:
        read = {field.number: field for field in reader.field}
        written = {field.number: field for field in writer.field}
        oneof_names = {oneof.name for oneof in reader.oneof_decl}
        either = written | read
        for number in sorted(either):
            new, old = read.get(number), written.get(number)
            where = f"field '{name}.{either[number].name}' (number {number})"
            if _is_required(new) != _is_required(old):
                yield f"{where} is required in the {'reader' if _is_required(new) else 'writer'} only"
            if new is not None and old is not None:
                yield from self._field(new, old, where)
            if old is not None and (index := oneof_of(old)) is not None:
                oneof = writer.oneof_decl[index].name
                if (new is None or oneof_of(new) is None) and oneof in oneof_names:
                    yield f"{where} is in the writer's oneof '{oneof}', but not in the reader's"
        for index, declared in enumerate(reader.oneof_decl):
            kept = [written[each.number] for each in reader.field if oneof_of(each) == index and each.number in written]
            # Fields that the writer can set together would overwrite each other.
            if len({-field.number if oneof_of(field) is None else oneof_of(field) for field in kept}) > 1:
                fields = ", ".join(f"'{field.name}'" for field in kept)
                yield f"fields {fields} of '{name}' share the reader's oneof '{declared.name}', but none in the writer"

    def _field(self, reader: _Field, writer: _Field, where: str) -> Iterator[str]:
        new_entry, old_entry = _map_entry(reader, self._read), _map_entry(writer, self._written)
        if new_entry is not None and old_entry is not None:
            for new, old in zip(new_entry.field, old_entry.field, strict=True):
                yield from self._field(new, old, f"the {new.name} of {where}")
        elif not _same_on_the_wire(reader, writer) or (new_entry is None) != (old_entry is None):
            new_type = type_name(reader).lstrip(".") if new_entry is None else "a map"
            old_type = type_name(writer).lstrip(".") if old_entry is None else "a map"
            yield f"{where} is {new_type} in the reader, which cannot read the writer's {old_type}"
        elif writer.type_name in self._written:
            self._names.append(writer.type_name)
        elif _is_repeated(reader) != _is_repeated(writer) and reader.type not in _NEVER_PACKED:
            yield f"{where} is a number that is repeated in the {'reader' if _is_repeated(reader) else 'writer'} only"


def _same_on_the_wire(reader: _Field, writer: _Field) -> bool:
    if reader.type in (_Field.TYPE_MESSAGE, _Field.TYPE_GROUP):
        return (reader.type, reader.type_name) == (writer.type, writer.type_name)
    return reader.type == writer.type or any({reader.type, writer.type} <= group for group in _GROUPS)


def _map_entry(field: _Field, messages: dict[str, DescriptorProto]) -> DescriptorProto | None:
    message = messages.get(field.type_name)
    return message if message is not None and message.options.map_entry else None


def _is_repeated(field: _Field) -> bool:
    return field.label == _Field.LABEL_REPEATED


def _is_required(field: _Field | None) -> bool:
    if field is None:
        return False
    return field.label == _Field.LABEL_REQUIRED or field.options.features.field_presence == FeatureSet.LEGACY_REQUIRED
