"""Prints a descriptor as `.proto` text that protoc compiles to the same descriptor.

Messages keep their order, nested ones and map entries too, since records point at them by index. A map or a group
declares its message where its field stands, so other nested messages are printed between the fields as needed.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from google.protobuf import message_factory, text_format
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    Edition,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    ServiceDescriptorProto,
    SymbolVisibility,
)

from kbroker.schemas.protobuf.descriptors import default_json_name, is_entry_for, oneof_of, quoted, scope_of, type_name

_MAX_FIELD_NUMBER = 2**29 - 1
_MAX_ENUM_NUMBER = 2**31 - 1


def print_file(file: FileDescriptorProto, pool: Any, *, normalize: bool = False) -> str:
    """`pool` knows the custom options. `normalize` sorts imports, fields, enum values and reservations."""
    return "\n".join(_Printer(file, pool, normalize).file()) + "\n"


class _Printer:
    def __init__(self, file: FileDescriptorProto, pool: Any, normalize: bool) -> None:
        self._file = file
        self._pool = pool
        self._normalize = normalize
        self._syntax = file.syntax or "proto2"

    def file(self) -> Iterator[str]:
        file, scope = self._file, scope_of(self._file)
        if self._syntax == "editions":
            yield f'edition = "{Edition.Name(file.edition).removeprefix("EDITION_")}";'
        else:
            yield f"syntax = {quoted(self._syntax)};"
        if file.package:
            yield f"package {file.package};"
        kinds = dict.fromkeys(file.public_dependency, "public ") | dict.fromkeys(file.weak_dependency, "weak ")
        imports = [f"import {kinds.get(n, '')}{quoted(name)};" for n, name in enumerate(file.dependency)]
        option_imports = [f"import option {quoted(name)};" for name in file.option_dependency]
        groups = self._implied(file.extension, file.message_type, scope)
        sections = [self._ordered(imports) + self._ordered(option_imports), self._option_lines(file)]
        sections += self._in_order(self._extensions(file.extension, groups, scope), file.message_type, groups, scope)
        sections += [self._enum(enum) for enum in file.enum_type]
        sections += [self._service(service) for service in file.service]
        for section in filter(None, sections):
            yield ""
            yield from section

    def _message(self, message: DescriptorProto, scope: str, head: str | None = None) -> list[str]:
        scope = f"{scope}.{message.name}"
        implied = self._implied([*message.field, *message.extension], message.nested_type, scope)
        members: list[tuple[list[str], list[str]]] = []
        for index, run in groupby(self._fields(message, implied), key=oneof_of):
            fields = list(run)
            if index is None:
                members += [(self._field(field, implied, scope), [field.type_name]) for field in fields]
            else:
                oneof = message.oneof_decl[index]
                body = self._option_lines(oneof) + [
                    line for each in fields for line in self._field(each, implied, scope)
                ]
                members.append((_block(f"oneof {oneof.name}", body), [field.type_name for field in fields]))
        members += self._extensions(message.extension, implied, scope)
        body = self._option_lines(message)
        body += self._reserved(
            [(each.start, each.end - 1) for each in message.reserved_range], message, _MAX_FIELD_NUMBER
        )
        for each in message.extension_range:
            body.append(
                f"extensions {_range(each.start, each.end - 1, _MAX_FIELD_NUMBER)}{_brackets(self._options(each))};"
            )
        body += [line for lines in self._in_order(members, message.nested_type, implied, scope) for line in lines]
        body += [line for enum in message.enum_type for line in self._enum(enum)]
        return _block(head or f"{_visibility(message)}message {message.name}", body)

    def _fields(self, message: DescriptorProto, implied: dict[str, DescriptorProto]) -> list[FieldDescriptorProto]:
        """A oneof's fields stand together, where its first one does."""
        fields = list(message.field)
        if self._normalize and not any(field.type == field.TYPE_GROUP for field in fields):
            # Sorting the maps too would change the indexes of their entries.
            fields.sort(key=lambda field: _MAX_FIELD_NUMBER + 1 if field.type_name in implied else field.number)
        first: dict[int | None, int] = {}
        places = [n if oneof_of(each) is None else first.setdefault(oneof_of(each), n) for n, each in enumerate(fields)]
        return [field for _, field in sorted(zip(places, fields, strict=True), key=lambda pair: pair[0])]

    def _implied(
        self, fields: Iterable[FieldDescriptorProto], messages: Iterable[DescriptorProto], scope: str
    ) -> dict[str, DescriptorProto]:
        """The messages that their fields declare. An entry that is out of its field's order is printed on its own."""
        places = {f"{scope}.{message.name}": (index, message) for index, message in enumerate(messages)}
        implied, last = {}, -1
        for field in fields:
            if field.type_name in places:
                index, message = places[field.type_name]
                is_map = message.options.map_entry and is_entry_for(field, message, scope) and index > last
                if is_map or (field.type == field.TYPE_GROUP and self._syntax == "proto2"):
                    implied[field.type_name], last = message, index
        return implied

    def _in_order(
        self,
        members: list[tuple[list[str], list[str]]],
        messages: Iterable[DescriptorProto],
        implied: dict[str, DescriptorProto],
        scope: str,
    ) -> list[list[str]]:
        """Puts the messages among the members, each of which is its lines and the types that it uses."""
        waiting = {f"{scope}.{message.name}": message for message in messages}
        sections = []
        for lines, used in members:
            for declared in used:
                while declared in implied and declared in waiting:
                    message = waiting.pop(name := next(iter(waiting)))
                    if name not in implied:
                        sections.append(self._message(message, scope))
            sections.append(lines)
        return sections + [self._message(message, scope) for name, message in waiting.items() if name not in implied]

    def _extensions(
        self, fields: Iterable[FieldDescriptorProto], implied: dict[str, DescriptorProto], scope: str
    ) -> list[tuple[list[str], list[str]]]:
        return [
            (_block(f"extend {each.extendee}", self._field(each, implied, scope)), [each.type_name]) for each in fields
        ]

    def _field(self, field: FieldDescriptorProto, implied: dict[str, DescriptorProto], scope: str) -> list[str]:
        options = []
        if field.HasField("default_value"):
            default = field.default_value
            # The default of `bytes` is stored with its escapes.
            spelled = {field.TYPE_STRING: quoted(default), field.TYPE_BYTES: f'"{default}"'}
            options.append(f"default = {spelled.get(field.type, default)}")
        if field.json_name not in ("", default_json_name(field.name)):
            options.append(f"json_name = {quoted(field.json_name)}")
        tail = f"= {field.number}{_brackets(options + self._options(field))}"
        label = ""
        if field.label == field.LABEL_REPEATED:
            label = "repeated "
        elif field.proto3_optional or (self._syntax == "proto2" and oneof_of(field) is None):
            label = "required " if field.label == field.LABEL_REQUIRED else "optional "
        declared = implied.get(field.type_name)
        if declared is not None and field.type == field.TYPE_GROUP:
            return self._message(declared, scope, f"{label}group {declared.name} {tail}")
        if declared is not None and declared.options.map_entry:
            return [f"map<{type_name(declared.field[0])}, {type_name(declared.field[1])}> {field.name} {tail};"]
        return [f"{label}{type_name(field)} {field.name} {tail};"]

    def _enum(self, enum: EnumDescriptorProto) -> list[str]:
        values = list(enum.value)
        if self._normalize:
            # The first value is the default.
            values[1:] = sorted(values[1:], key=lambda value: value.number)
        body = self._option_lines(enum)
        body += self._reserved([(each.start, each.end) for each in enum.reserved_range], enum, _MAX_ENUM_NUMBER)
        body += [f"{value.name} = {value.number}{_brackets(self._options(value))};" for value in values]
        return _block(f"{_visibility(enum)}enum {enum.name}", body)

    def _service(self, service: ServiceDescriptorProto) -> list[str]:
        body = self._option_lines(service)
        for method in service.method:
            takes = "stream " * method.client_streaming + method.input_type
            gives = "stream " * method.server_streaming + method.output_type
            head, options = f"rpc {method.name}({takes}) returns ({gives})", self._option_lines(method)
            body += _block(head, options) if options else [f"{head};"]
        return _block(f"service {service.name}", body)

    def _reserved(self, ranges: list[tuple[int, int]], owner: Any, highest: int) -> list[str]:
        names = [name if self._syntax == "editions" else quoted(name) for name in owner.reserved_name]
        numbers = [_range(first, last, highest) for first, last in self._ordered(ranges)]
        return [f"reserved {', '.join(each)};" for each in (numbers, self._ordered(names)) if each]

    def _ordered(self, items: list[Any]) -> list[Any]:
        return sorted(items) if self._normalize else items

    def _option_lines(self, owner: Any) -> list[str]:
        return [f"option {option};" for option in self._options(owner)]

    def _options(self, owner: Any) -> list[str]:
        if not owner.HasField("options"):
            return []
        # Only the schema's own pool can read its custom options.
        kind = message_factory.GetMessageClass(self._pool.FindMessageTypeByName(owner.options.DESCRIPTOR.full_name))
        printed = []
        for field, value in kind.FromString(owner.options.SerializePartialToString()).ListFields():
            name = f"({field.full_name})" if field.is_extension else field.name
            printed += [
                f"{name} = {self._option_value(field, each)}" for each in (value if field.is_repeated else [value])
            ]
        return printed

    def _option_value(self, field: Any, value: Any) -> str:
        if field.message_type:
            return f"{{ {text_format.MessageToString(value, as_one_line=True, descriptor_pool=self._pool)} }}"
        if field.enum_type and value in field.enum_type.values_by_number:
            return str(field.enum_type.values_by_number[value].name)
        if isinstance(value, str | bytes):
            return quoted(value)
        return str(value).lower()


def _block(head: str, body: list[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in body), "}"]


def _brackets(options: list[str]) -> str:
    return f" [{', '.join(options)}]" if options else ""


def _range(first: int, last: int, highest: int) -> str:
    return str(first) if first == last else f"{first} to {'max' if last >= highest else last}"


def _visibility(owner: DescriptorProto | EnumDescriptorProto) -> str:
    return f"{SymbolVisibility.Name(owner.visibility).removeprefix('VISIBILITY_').lower()} " if owner.visibility else ""
