"""Compiles readers. A reader raises only MalformedRequest, and allocates no more than its element budget allows."""

import struct
from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

from kbroker_protocol.codec.layout import Field, Kind, Shape, layout_of, runs_of, tagged_of
from kbroker_protocol.codec.source import FunctionSource
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.schema import MAX_STRING_BYTES, Message

MessageT = TypeVar("MessageT", bound=Message)

SHORT_STRING_BYTES = MAX_STRING_BYTES // 3
"""So short that it needs no check, even if each byte is not UTF-8 and is replaced by a character of three."""


def reader(message_type: type[MessageT], version: int) -> Callable[[memoryview, int, int], MessageT]:
    """A function of the bytes, the position to start at, and how many array elements and tags it may read in all."""
    return cast(Callable[[memoryview, int, int], MessageT], _compile(message_type, version))


def read_uvarint(data: memoryview, position: int) -> tuple[int, int]:
    """The value, and the position after it."""
    value = 0
    for shift in range(0, 35, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise MalformedRequest("a varint is longer than five bytes")


def skip_tagged_fields(data: memoryview, position: int, budget: int) -> tuple[int, int]:
    """The position after them, and what is left of the budget."""
    count, position = read_uvarint(data, position)
    if count > budget:
        raise _too_many(count)
    for _ in range(count):
        _tag, position = read_uvarint(data, position)
        size, position = read_uvarint(data, position)
        position += size
    return position, budget - count


def read_string(data: memoryview) -> str:
    """Refuses one that could not be written again, in a reply or in a record."""
    text = str(data[: MAX_STRING_BYTES + 1], "utf-8", "replace")
    if len(text.encode()) > MAX_STRING_BYTES:
        raise MalformedRequest(f"a string takes more than {MAX_STRING_BYTES} bytes as UTF-8")
    return text


def _read_long_string(data: memoryview, position: int) -> tuple[str | None, int]:
    """A compact string whose size takes several bytes, and the position after it."""
    size, position = read_uvarint(data, position)
    if not size:
        return None, position
    end = position + size - 1
    part = data[position:end]
    return str(part, "utf-8", "replace") if size <= SHORT_STRING_BYTES else read_string(part), end


def _on_null(target: str, shape: Shape) -> str:
    return f"{target} = None" if shape.nullable else f"raise Malformed('{target.rpartition('_')[0]} is null')"


def _too_many(count: int) -> MalformedRequest:
    return MalformedRequest(f"a list of {count} elements takes the message past request.max.elements")


@cache
def _compile(message_type: type[Message], version: int) -> object:
    title = f"{message_type.__name__} v{version}"
    source = FunctionSource(
        "data, at, budget",
        Malformed=MalformedRequest,
        cut_short=(IndexError, struct.error),
        read_long_string=_read_long_string,
        read_string=read_string,
        read_uvarint=read_uvarint,
        skip_tagged_fields=skip_tagged_fields,
        too_many=_too_many,
        unpack_from=struct.unpack_from,
    )
    with source.block("try"):
        _ReaderSource(source, version >= message_type.FLEXIBLE_SINCE).read("message", layout_of(message_type, version))
        # Slices past the end come back short instead of raising; one check here catches them all.
        source.line("if at <= len(data): return message")
    source.line("except cut_short: pass", f"raise Malformed('the bytes end in the middle of a {title}')")
    return source.compile(f"read {title}")


class _ReaderSource:
    """Each method adds the lines that read one value at `at` into a variable, and move `at` past it."""

    def __init__(self, source: FunctionSource, flexible: bool) -> None:
        self._source = source
        self._flexible = flexible

    def read(self, target: str, shape: Shape, *, is_tagged: bool = False) -> None:
        source = self._source
        if shape.kind is Kind.FIXED:
            self._read_fixed([target], shape.format)
        elif shape.kind is Kind.STRING and self._flexible:
            self._read_compact_string(target, shape)
        elif shape.kind is not Kind.STRUCT:
            self._read_size(shape)
            source.line(f"if size < 0: {_on_null(target, shape)}")
            with source.block("else"):
                self._read_sized(target, shape)
        elif shape.nullable:
            is_null = "not data[at - 1]" if is_tagged else "data[at - 1] > 127"
            source.line("at += 1", f"if {is_null}: {target} = None")
            with source.block("else"):
                self._read_struct(target, shape)
        else:
            self._read_struct(target, shape)

    def _read_fixed(self, targets: list[str], formats: str) -> None:
        layout = struct.Struct(">" + formats)
        unpack = self._source.constant(layout.unpack_from)
        self._source.line(f"{', '.join(targets)}, = {unpack}(data, at)", f"at += {layout.size}")

    def _read_compact_string(self, target: str, shape: Shape) -> None:
        """Nearly every one has a size of one byte, which counts itself and so says where the string ends."""
        source = self._source
        source.line("size = data[at]")
        with source.block("if size > 127"):
            source.line(f"{target}, at = read_long_string(data, at)")
            if not shape.nullable:
                source.line(f"if {target} is None: {_on_null(target, shape)}")
        source.line(f"elif size: {target} = str(data[at + 1:(at := at + size)], 'utf-8', 'replace')")
        source.line(f"else: at += 1; {_on_null(target, shape)}")

    def _read_size(self, shape: Shape) -> None:
        source = self._source
        if not self._flexible:
            self._read_fixed(["size"], "h" if shape.kind is Kind.STRING else "i")
            return
        source.line("size = data[at] - 1", "if size < 127: at += 1")
        source.line("elif (second := data[at + 1]) < 128: size += second * 128 - 128; at += 2")
        with source.block("else"):
            source.line("size, at = read_uvarint(data, at)", "size -= 1")

    def _read_sized(self, target: str, shape: Shape) -> None:
        if shape.kind is Kind.ARRAY:
            self._read_elements(target, *shape.parts)
            return
        convert = {
            Kind.STRING: f"str({{0}}, 'utf-8', 'replace') if size <= {SHORT_STRING_BYTES} else read_string({{0}})",
            Kind.BYTES: "{}.tobytes()",
            Kind.RECORDS: "{}",
        }
        self._source.line(f"{target} = {convert[shape.kind].format('data[at:at + size]')}", "at += size")

    def _read_elements(self, target: str, element: Shape) -> None:
        source = self._source
        source.line("budget -= size", "if budget < 0: raise too_many(size)")
        if element.kind is Kind.FIXED and len(element.format) == 1:
            source.line(f"{target} = list(unpack_from(f'>{{size}}{element.format}', data, at))")
            source.line(f"at += size * {struct.calcsize('>' + element.format)}")
            return
        source.line(f"{target} = []")
        # Most lists are short, and making a range costs as much as reading an element.
        left = source.variable("left")
        source.line(f"{left} = size")
        with source.block(f"while {left}"):
            item = source.variable("element")
            source.line(f"{left} -= 1")
            self.read(item, element)
            source.line(f"{target}.append({item})")

    def _read_struct(self, target: str, shape: Shape) -> None:
        source = self._source
        values = {
            field.name: source.variable(field.name) if field.present else self._default(field) for field in shape.fields
        }
        for run in runs_of(shape.fields):
            if run[0].shape.kind is Kind.FIXED:
                self._read_fixed([values[field.name] for field in run], "".join(field.shape.format for field in run))
            else:
                self.read(values[run[0].name], run[0].shape)
        if self._flexible:
            self._read_tags({values[field.name]: field for field in tagged_of(shape.fields)})
        source.line(f"{target} = {source.constant(shape.struct)}({', '.join(values.values())})")

    def _read_tags(self, known: dict[str, Field]) -> None:
        source = self._source
        source.line(*(f"{target} = {self._default(field)}" for target, field in known.items()))
        source.line("if not data[at]: at += 1")
        if not known:
            source.line("else: at, budget = skip_tagged_fields(data, at, budget)")
            return
        tag, end = source.variable("tag"), source.variable("end")
        with source.block("else"):
            source.line("size, at = read_uvarint(data, at)", "budget -= size", "if budget < 0: raise too_many(size)")
            with source.block("for _ in range(size)"):
                source.line(f"{tag}, at = read_uvarint(data, at)", "size, at = read_uvarint(data, at)")
                source.line(f"{end} = at + size")
                for target, field in known.items():
                    with source.block(f"if {tag} == {field.tag}"):
                        self.read(target, field.shape, is_tagged=True)
                source.line(f"at = {end}")

    def _default(self, field: Field) -> str:
        """An expression, so that no two messages share a list or a structure."""
        if field.shape.kind is Kind.STRUCT and field.default is not None:
            return f"{self._source.constant(field.shape.struct)}()"
        return repr(field.default)
