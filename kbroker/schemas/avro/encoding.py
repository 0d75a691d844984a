"""JSON values to Avro data: the reverse of `decoding`.

A union takes the first branch that fits, or the one that a label names: `{"long": 1}`. A field that is left out takes
its default. A field that the schema lacks is refused, since it is usually a misspelling.
"""

import struct
from typing import Any

from kbroker.schemas.avro.compatibility import type_name
from kbroker.schemas.avro.logical import from_text, logical_type
from kbroker.schemas.errors import CodingError
from kbroker.schemas.json_text import excerpt
from kbroker.schemas.limits import MAX_NESTING, MAX_VALUES
from kbroker.schemas.varints import read_varint
from kbroker_protocol.varint import encode_varint

_INTEGER_BITS = {"int": 31, "long": 63}
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


class Unfit(Exception):
    def __init__(self, path: tuple[str, ...], reason: str) -> None:
        super().__init__(f"field '{'.'.join(path)}' {reason}" if path else f"it {reason}")
        self.depth = len(path)


def encode(schema: Any, value: Any) -> bytes:
    try:
        data = Writer().value(schema, value, ())
    except Unfit as error:
        raise CodingError(f"The value does not fit the Avro schema: {error}.") from None
    # Confluent's serializers write a top-level `bytes` with no length before it.
    return data[read_varint(data, 0)[1] :] if schema.type == "bytes" and not logical_type(schema) else data


class Writer:
    def __init__(self) -> None:
        self._values_left = MAX_VALUES

    def value(self, schema: Any, value: Any, path: tuple[str, ...], *, is_default: bool = False) -> bytes:
        """A default is written in terms of the underlying type, whatever its logical type."""
        self._values_left -= 1
        if self._values_left < 0 or len(path) > MAX_NESTING:
            raise CodingError(f"The value has more than {MAX_VALUES} parts, or more than {MAX_NESTING} levels.")
        kind = schema.type
        if kind == "union":
            return self._union(schema, value, path, is_default)
        if kind == "record" and isinstance(value, dict):
            return self._record(schema, value, path, is_default)
        if kind == "array" and isinstance(value, list):
            parts = [
                self.value(schema.items, each, (*path, str(n)), is_default=is_default) for n, each in enumerate(value)
            ]
            return _blocks(parts)
        if kind == "map" and isinstance(value, dict) and all(isinstance(key, str) for key in value):
            values = [self.value(schema.values, value[key], (*path, key), is_default=is_default) for key in value]
            keys = [_sized(key.encode(errors="replace")) for key in value]
            return _blocks([key + each for key, each in zip(keys, values, strict=True)])
        try:
            logical = None if is_default else logical_type(schema)
            data = _scalar(schema, from_text(logical, schema, value) if logical else value)
        except (ValueError, OverflowError) as error:
            raise Unfit(path, f"cannot be {_shown(value)}: {error}") from None
        if data is None:
            symbols = f" ({', '.join(schema.symbols[:20])})" if kind == "enum" else ""
            raise Unfit(path, f"must be of the type {type_name(schema)}{symbols}, not {_shown(value)}")
        return data

    def needs_label(self, union: Any, branch: Any, value: Any) -> bool:
        """Whether another branch would take the value if it had none."""
        for index in _order_of_trial(union):
            if (rival := union.schemas[index]) is branch:
                break
            try:
                if rival.type != "null":
                    self.value(rival, value, ())
                    return True
            except Unfit:
                continue
            except CodingError:  # too much work to find out, and a label is never wrong
                return True
        return False

    def _record(self, schema: Any, value: dict[str, Any], path: tuple[str, ...], is_default: bool) -> bytes:
        if not is_default and (unknown := value.keys() - {field.name for field in schema.fields}):
            raise Unfit((*path, min(map(str, unknown))), f"is not in the record {type_name(schema)}")
        parts = []
        for field in schema.fields:
            inner = (*path, field.name)
            if field.name in value:
                parts.append(self.value(field.type, value[field.name], inner, is_default=is_default))
            elif field.has_default:
                parts.append(self.value(field.type, field.default, inner, is_default=True))
            else:
                raise Unfit(inner, "is missing, and has no default")
        return b"".join(parts)

    def _union(self, schema: Any, value: Any, path: tuple[str, ...], is_default: bool) -> bytes:
        names = [type_name(branch) for branch in schema.schemas]
        attempts = [(index, value) for index in _order_of_trial(schema)]
        if isinstance(value, dict) and len(value) == 1 and (label := next(iter(value))) in names:
            attempts.append((names.index(label), value[label]))
        deepest = None
        for index, inner in attempts:
            try:
                return encode_varint(index) + self.value(schema.schemas[index], inner, path, is_default=is_default)
            except Unfit as error:
                if error.depth > (deepest.depth if deepest else len(path)):
                    deepest = error
        raise deepest or Unfit(path, f"must be one of {', '.join(names)}, not {_shown(value)}")


def _order_of_trial(union: Any) -> list[int]:
    """A float would round a number that a later branch holds exactly."""
    kinds = [branch.type for branch in union.schemas]
    return sorted(range(len(kinds)), key=lambda index: {"double": 1, "float": 2}.get(kinds[index], 0))


def _scalar(schema: Any, value: Any) -> bytes | None:
    """None if the value is of another type."""
    match schema.type:
        case "null" if value is None:
            return b""
        case "boolean" if isinstance(value, bool):
            return bytes([value])
        case "int" | "long" as kind if type(value) is int:
            if not -(2 ** _INTEGER_BITS[kind]) <= value < 2 ** _INTEGER_BITS[kind]:
                raise ValueError(f"it is out of the range of the type {kind}")
            return encode_varint(value)
        case "float" | "double" as kind if type(value) in (int, float) or value in _NOT_FINITE:
            return struct.pack("<f" if kind == "float" else "<d", float(value))
        case "string" if isinstance(value, str):
            return _sized(value.encode())
        case "enum" if value in schema.symbols:
            return encode_varint(schema.symbols.index(value))
        case "bytes" | "fixed" as kind if isinstance(value, str | bytes):
            raw = value.encode("latin-1") if isinstance(value, str) else value
            if kind == "fixed" and len(raw) != schema.size:
                raise ValueError(f"it must have {schema.size} bytes")
            return raw if kind == "fixed" else _sized(raw)
    return None


def _shown(value: Any) -> str:
    """Cheap even for a large value, since each branch of a union that does not fit asks for it."""
    return "an object" if isinstance(value, dict) else "a list" if isinstance(value, list) else excerpt(value)


def _sized(data: bytes) -> bytes:
    return encode_varint(len(data)) + data


def _blocks(items: list[bytes]) -> bytes:
    return encode_varint(len(items)) + b"".join(items) + b"\x00" if items else b"\x00"
