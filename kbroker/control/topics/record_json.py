"""A record as JSON, for the commands, a seed and HTTP. Reading what was written gives the same record.

Bytes that are UTF-8 are a string, and any others go in base64 under a name of their own, so no value is ambiguous.
"""

import base64
from collections.abc import Callable, Mapping
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from kbroker.control.topics.dates import parse_date_ms
from kbroker_protocol.batch import NO_TIMESTAMP
from kbroker_protocol.records import Record

Encode = Callable[[bytes, str | None], bytes]
"""Encodes JSON with a schema, as the named Protobuf message if any. Raises ValueError."""
Encoders = Mapping[str, Encode]
"""For "key", "value", both or neither."""

_TimestampMs = Annotated[int, Meta(ge=NO_TIMESTAMP, le=2**63 - 1)]

_NULL = b"null"
_UNKNOWN_FIELD = "Object contains unknown field `"
_USUAL_FIELDS = "key", "key_base64", "value", "value_base64", "headers", "partition", "timestamp", "topic", "offset"
_SUBJECT_FLAGS = {"key": "--key-subject", "value": "--subject"}


class HeaderFields(Struct, frozen=True, forbid_unknown_fields=True):
    """It has a `key` or a `name`, which mean the same."""

    key: str | None = None
    name: str | None = None
    value: Raw = field(default_factory=Raw)
    value_base64: str | None = None
    value_hex: str | None = None


class RecordFields(Struct, frozen=True, forbid_unknown_fields=True):
    key: Raw = field(default_factory=Raw)
    key_base64: str | None = None
    key_hex: str | None = None
    value: Raw = field(default_factory=Raw)
    value_base64: str | None = None
    value_hex: str | None = None
    headers: list[HeaderFields] | dict[str, Raw] | None = None
    partition: Annotated[int, Meta(ge=0)] | None = None
    timestamp: _TimestampMs | str | None = None
    timestamp_ms: _TimestampMs | None = None
    # Where a record was read from says nothing about where it goes.
    topic: str | UnsetType = UNSET
    offset: int | UnsetType = UNSET
    # What `consume --decode` adds.
    key_schema_id: int | str | None = None
    key_message: str | None = None
    key_error: str | None = None
    value_schema_id: int | str | None = None
    value_message: str | None = None
    value_error: str | None = None

    def was_decoded(self, part: str) -> bool:
        return getattr(self, f"{part}_schema_id") is not None

    def can_encode(self, part: str) -> bool:
        """A null stays null, unless a schema gave it, and what did not decode stays as it was."""
        has_json = self.was_decoded(part) or bytes(getattr(self, part)) not in (b"", _NULL)
        return has_json and all(getattr(self, f"{part}_{form}") is None for form in ("base64", "hex", "error"))


class UnknownField(ValueError):
    """Often the sign of a plain JSON document, which was meant as the value."""


def to_document(record: Record) -> dict[str, object]:
    document: dict[str, object] = {"offset": record.offset, "timestamp": record.timestamp_ms}
    _put(document, "key", record.key)
    _put(document, "value", record.value)
    document["headers"] = [_put({"key": name}, "value", value) for name, value in record.headers]
    return document


def _put(document: dict[str, object], part: str, data: bytes | None) -> dict[str, object]:
    try:
        document[part] = None if data is None else data.decode()
    except UnicodeDecodeError:
        document[f"{part}_base64"] = data
    return document


def parse_record(text: bytes, now_ms: int, encoders: Encoders) -> tuple[Record, int | None]:
    """The record, and its partition if it names one. Raises ValueError, with the reason."""
    try:
        given = msgspec.json.decode(text, type=RecordFields, strict=False)
    except msgspec.ValidationError as error:
        raise _explain(str(error)) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{error}; each line must be one whole JSON object") from None
    return build_record(given, now_ms, encoders), given.partition


def build_record(given: RecordFields, now_ms: int, encoders: Encoders) -> Record:
    """Raises ValueError, with the reason."""
    key = to_bytes("key", given.key, given.key_base64, given.key_hex)
    value = to_bytes("value", given.value, given.value_base64, given.value_hex)
    if key is None and value is None and not (given.key or given.value):
        raise ValueError("a record needs a key or a value")
    if isinstance(given.headers, dict):
        headers = [(name, to_bytes("value", json)) for name, json in given.headers.items()]
    else:
        headers = [_to_header(each) for each in given.headers or ()]
    record = Record(key, value, headers, _to_timestamp_ms(given, now_ms))
    for part, flag in _SUBJECT_FLAGS.items():
        if part in encoders:
            _encode(record, given, part, encoders[part])
        elif given.was_decoded(part):
            way_out = f"pass {flag} to encode it again, or in a seed or over HTTP, give {part}_subject"
            raise ValueError(f"its {part} was decoded with a schema; {way_out}")
    return record


def _encode(record: Record, given: RecordFields, part: str, encode: Encode) -> None:
    from kbroker.schemas.coding import KEY_HEADER, VALUE_HEADER

    if given.can_encode(part):
        setattr(record, part, encode(bytes(getattr(given, part)) or _NULL, getattr(given, f"{part}_message")))
        # A reader would believe such a header, and not the id that now comes before the data.
        outdated = KEY_HEADER if part == "key" else VALUE_HEADER
        record.headers = [header for header in record.headers if header[0] != outdated]


def _to_header(given: HeaderFields) -> tuple[str, bytes | None]:
    names = [name for name in (given.key, given.name) if name is not None]
    if len(names) != 1:
        raise ValueError("a header needs a key or a name, and not both")
    return names[0], to_bytes("value", given.value, given.value_base64, given.value_hex)


def to_bytes(part: str, json: Raw, as_base64: str | None = None, as_hex: str | None = None) -> bytes | None:
    """A string is its text. A number, object or array is its JSON, spelled as it was given."""
    text = bytes(json) or _NULL
    if as_base64 is not None:
        if text != _NULL or as_hex is not None:
            raise ValueError(f"give {part if as_hex is None else f'{part}_hex'} or {part}_base64, not both")
        try:
            return base64.b64decode(as_base64, validate=True)
        except ValueError as error:
            raise ValueError(f"{part}_base64 is not base64: {error}") from None
    if as_hex is not None:
        if text != _NULL:
            raise ValueError(f"give {part} or {part}_hex, not both")
        try:
            return bytes.fromhex(as_hex)
        except ValueError as error:
            raise ValueError(f"its {part} is not hex: {error}. Hex is pairs of the digits 0-9 and a-f") from None
    if text.startswith(b'"'):
        return msgspec.json.decode(text, type=str).encode()
    return None if text == _NULL else text


def _to_timestamp_ms(fields: RecordFields, now_ms: int) -> int:
    if fields.timestamp is not None and fields.timestamp_ms is not None:
        raise ValueError("give timestamp or timestamp_ms, not both")
    given = fields.timestamp_ms if fields.timestamp is None else fields.timestamp
    if not isinstance(given, str):
        return now_ms if given is None else given
    try:
        # Some runs of digits would pass for dates.
        timestamp_ms = int(given) if given.isdecimal() else parse_date_ms(given)
        if 0 <= timestamp_ms < 2**63:
            return timestamp_ms
    except ValueError:
        pass
    raise ValueError(f"timestamp {given[:40]!r} is neither milliseconds since 1970 nor a date like 2025-01-31T09:00Z")


def _explain(message: str) -> ValueError:
    if message.startswith(_UNKNOWN_FIELD) and message.endswith("`") and " - at `" not in message:
        from difflib import get_close_matches

        name = message.removeprefix(_UNKNOWN_FIELD)[:-1][:80]
        if close := get_close_matches(name.lower(), _USUAL_FIELDS, n=1, cutoff=0.7):
            return ValueError(f"unknown field '{name}'; did you mean '{close[0]}'?")
        return UnknownField(f"unknown field '{name}'; a record has key, value, headers, partition and timestamp")
    if message == "Expected `object`, got `array`":
        return ValueError("it is an array, and each line must be one JSON object; `jq -c '.[]'` makes those")
    return ValueError(message.replace("`$.", "`"))
