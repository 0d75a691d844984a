"""Compiles writers. A writer returns chunks: bytes, and between them any records that are still on disk."""

import struct
from collections.abc import Callable
from functools import cache
from typing import cast

from kbroker_protocol.codec.layout import Field, Kind, Shape, layout_of, runs_of, tagged_of
from kbroker_protocol.codec.source import FunctionSource
from kbroker_protocol.schema import MAX_STRING_BYTES, Message, RecordSource

Chunk = bytes | RecordSource
Writer = Callable[[Message], list[Chunk]]


def writer(message_type: type[Message], version: int) -> Writer:
    return cast(Writer, _compile(message_type, version))


def _uvarint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _fitted(explanation: str) -> bytes:
    """An error message may quote a string that is already as long as any can be."""
    return explanation.encode()[:MAX_STRING_BYTES].decode(errors="ignore").encode()


_SHORT_COMPACT_SIZES = [_uvarint(size + 1) for size in range(127)]


@cache
def _compile(message_type: type[Message], version: int) -> object:
    source = FunctionSource(
        "message",
        fitted=_fitted,
        in_memory=(bytes, bytearray, memoryview),
        join=b"".join,
        pack=struct.pack,
        short_sizes=_SHORT_COMPACT_SIZES,
        uvarint=_uvarint,
    )
    source.line("chunks = []", "out = []")
    lines = _WriterSource(source, version >= message_type.FLEXIBLE_SINCE)
    lines.write("message", layout_of(message_type, version))
    source.line("chunks.append(join(out)); return chunks" if lines.has_records else "return [join(out)]")
    return source.compile(f"write {message_type.__name__} v{version}")


class _WriterSource:
    """Each method adds the lines that append one value's bytes to `out`."""

    def __init__(self, source: FunctionSource, flexible: bool) -> None:
        self._source = source
        self._flexible = flexible
        self.has_records = False

    def write(self, value: str, shape: Shape, *, is_tagged: bool = False) -> None:
        source = self._source
        if shape.kind is Kind.FIXED:
            self._write_fixed([value], shape.format)
        elif shape.kind is not Kind.STRUCT:
            is_array = shape.kind is Kind.ARRAY
            is_absent = f"not {value}" if is_array and not shape.nullable else f"{value} is None"
            source.line(f"if {is_absent}: out.append({self._size_bytes(-1 if shape.nullable else 0, shape)!r})")
            if is_array and shape.nullable:
                source.line(f"elif not {value}: out.append({self._size_bytes(0, shape)!r})")
            with source.block("else"):
                self._write_sized(value, shape)
        elif shape.nullable:
            null = b"\x00" if is_tagged else b"\xff"
            source.line(f"if {value} is None: out.append({null!r})")
            with source.block("else"):
                source.line(r"out.append(b'\x01')")
                self._write_struct(value, shape)
        else:
            self._write_struct(value, shape)

    def _write_fixed(self, values: list[str], formats: str) -> None:
        pack = self._source.constant(struct.Struct(">" + formats).pack)
        self._source.line(f"out.append({pack}({', '.join(values)}))")

    def _size_bytes(self, size: int, shape: Shape) -> bytes:
        return _uvarint(size + 1) if self._flexible else struct.pack(">" + _size_format(shape), size)

    def _write_sized(self, value: str, shape: Shape) -> None:
        source = self._source
        content = source.variable("content")
        if shape.kind is Kind.STRING:
            value = f"fitted({value})" if value.endswith("error_message") else f"{value}.encode()"
        source.line(f"{content} = {value}", f"size = len({content})")
        if self._flexible:
            source.line("out.append(short_sizes[size] if size < 127 else uvarint(size + 1))")
        else:
            self._write_fixed(["size"], _size_format(shape))
        if shape.kind is Kind.ARRAY:
            self._write_elements(content, *shape.parts)
        elif shape.kind is Kind.RECORDS:
            self.has_records = True
            source.line(f"if isinstance({content}, in_memory): out.append({content})")
            source.line(f"else: chunks += join(out), {content}; out = []")
        else:
            source.line(f"out.append({content})")

    def _write_elements(self, elements: str, element: Shape) -> None:
        source = self._source
        if element.kind is Kind.FIXED and len(element.format) == 1:
            source.line(f"out.append(pack(f'>{{size}}{element.format}', *{elements}))")
            return
        item = source.variable("element")
        with source.block(f"for {item} in {elements}"):
            self.write(item, element)

    def _write_struct(self, value: str, shape: Shape) -> None:
        for run in runs_of(shape.fields):
            values = [f"{value}.{field.name}" for field in run]
            if run[0].shape.kind is Kind.FIXED:
                self._write_fixed(values, "".join(field.shape.format for field in run))
            else:
                self.write(values[0], run[0].shape)
        if tagged := tagged_of(shape.fields):
            self._write_tags(value, tagged)
        elif self._flexible:
            self._source.line(r"out.append(b'\x00')")

    def _write_tags(self, value: str, fields: list[Field]) -> None:
        """A tagged field is left out while it has its default."""
        source = self._source
        tags, outer = source.variable("tags"), source.variable("outer")
        tests = [f"{value}.{field.name} != {source.constant(field.default)}" for field in fields]
        source.line(rf"if not ({' or '.join(tests)}): out.append(b'\x00')")
        with source.block("else"):
            source.line(f"{tags} = []")
            for field, is_set in zip(fields, tests, strict=True):
                with source.block(f"if {is_set}"):
                    source.line(f"{outer}, out = out, []")
                    self.write(f"{value}.{field.name}", field.shape, is_tagged=True)
                    source.line(f"tagged, out = join(out), {outer}")
                    source.line(f"{tags}.append(uvarint({field.tag}) + uvarint(len(tagged)) + tagged)")
            source.line(f"out.append(uvarint(len({tags})) + join({tags}))")


def _size_format(shape: Shape) -> str:
    return "h" if shape.kind is Kind.STRING else "i"
