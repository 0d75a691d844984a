"""Avro data to JSON values. The library's reader sets no bounds, and a few bytes can claim millions of items.

A union is its branch's value, with a label only if it would pass for another branch's. A number never has one. Bytes
are text with one character for each, as in Avro's JSON encoding.
"""

import math
import struct
from typing import Any

from kbroker.schemas.avro.compatibility import type_name
from kbroker.schemas.avro.encoding import Writer
from kbroker.schemas.avro.logical import logical_type, to_text
from kbroker.schemas.errors import CodingError
from kbroker.schemas.limits import MAX_NESTING, MAX_VALUES
from kbroker.schemas.varints import read_varint


def decode(schema: Any, data: bytes) -> Any:
    # Confluent's serializers write a top-level `bytes` with no length before it.
    if schema.type == "bytes" and not logical_type(schema):
        return data.decode("latin-1")
    reader = _Reader(data)
    try:
        value = reader.value(schema)
    except ValueError as error:
        where = f" at field '{'.'.join(reader.path)}'" if reader.path else ""
        raise CodingError(f"The data does not fit the Avro schema{where}: {error}.") from None
    if reader.position < len(data):
        raise CodingError(f"The data does not fit the Avro schema: {len(data) - reader.position} bytes are left over.")
    return value


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._values_left = MAX_VALUES
        self._writer = Writer()
        self.position = 0
        self.path: list[str] = []

    def value(self, schema: Any, depth: int = 0) -> Any:
        self._values_left -= 1
        if self._values_left < 0:
            raise ValueError(f"it has more than {MAX_VALUES} values")
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested more than {MAX_NESTING} levels deep")
        match schema.type:
            case "record":
                record = {}
                for field in schema.fields:
                    self.path.append(field.name)
                    record[field.name] = self.value(field.type, depth + 1)
                    self.path.pop()
                return record
            case "union":
                return self._union(schema, depth)
            case "array":
                items = []
                while count := self._block():
                    items += [self.value(schema.items, depth + 1) for _ in range(count)]
                return items
            case "map":
                entries = {}
                while count := self._block():
                    entries.update({self._string(): self.value(schema.values, depth + 1) for _ in range(count)})
                return entries
        raw = self._scalar(schema)
        if logical := logical_type(schema):
            return to_text(logical, schema, raw)
        return raw.decode("latin-1") if isinstance(raw, bytes) else raw

    def _union(self, schema: Any, depth: int) -> Any:
        branch = self._choice(schema.schemas, "branch")
        value = self.value(branch, depth)
        if isinstance(value, str | dict) and self._writer.needs_label(schema, branch, value):
            return {type_name(branch): value}
        return value

    def _scalar(self, schema: Any) -> Any:
        match schema.type:
            case "string":
                return self._string()
            case "long":
                return self._long()
            case "int":
                if not -(2**31) <= (number := self._long()) < 2**31:
                    raise ValueError(f"{number} is too large for an int")
                return number
            case "boolean":
                return self._choice((False, True), "boolean", self._take(1)[0])
            case "enum":
                return self._choice(schema.symbols, "symbol")
            case "float":
                return _json_number(_shortest_float(self._take(4)))
            case "double":
                return _json_number(struct.unpack("<d", self._take(8))[0])
            case "bytes":
                return self._take(self._long())
            case "fixed":
                return self._take(schema.size)
        return None

    def _block(self) -> int:
        count = self._long()
        if count < 0:
            self._long()  # The block's size in bytes.
        if abs(count) > self._values_left:
            raise ValueError(f"it has more than {MAX_VALUES} values")
        return abs(count)

    def _choice(self, choices: Any, what: str, index: int | None = None) -> Any:
        index = self._long() if index is None else index
        if not 0 <= index < len(choices):
            raise ValueError(f"there is no {what} with the number {index}")
        return choices[index]

    def _string(self) -> str:
        return self._take(self._long()).decode()

    def _long(self) -> int:
        number, self.position = read_varint(self._data, self.position)
        return number

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self.position:
            raise ValueError("the data ends too soon" if size > 0 else "a length is negative")
        self.position += size
        return self._data[self.position - size : self.position]


def _shortest_float(packed: bytes) -> float:
    """0.1, and not the 0.10000000149011612 that it widens to."""
    exact: float = struct.unpack("<f", packed)[0]
    if abs(exact) < 3e38:
        for digits in (6, 7, 8, 9):
            if struct.pack("<f", short := float(f"{exact:.{digits}g}")) == packed:
                return short
    return exact


def _json_number(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
