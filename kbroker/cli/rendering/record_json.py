"""A record as JSON, in both directions. Reading what was written gives the same key, value, headers and timestamp.

Bytes that are UTF-8 are a string, and any others go in base64 under a name of their own, so no value is ambiguous.
"""

import base64
import binascii
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from kbroker.client.errors import did_you_mean
from kbroker.client.positions import parse_date_ms
from kbroker_protocol.batch import NO_TIMESTAMP
from kbroker_protocol.records import Record

_ABSENT = Raw()
_UNKNOWN_FIELD = "Object contains unknown field `"


class _Header(Struct, forbid_unknown_fields=True):
    key: str
    value: Raw = _ABSENT
    value_base64: str | None = None


class _Record(Struct, forbid_unknown_fields=True):
    key: Raw = _ABSENT
    key_base64: str | None = None
    value: Raw = _ABSENT
    value_base64: str | None = None
    headers: list[_Header] | dict[str, Raw] | None = None
    partition: Annotated[int, Meta(ge=0)] | None = None
    timestamp: Annotated[int, Meta(ge=NO_TIMESTAMP, le=2**63 - 1)] | str | None = None
    # Where a record was read from says nothing about where it goes.
    topic: str | UnsetType = UNSET
    offset: int | UnsetType = UNSET


class UnknownField(ValueError):
    """Often the sign of a plain JSON document, which was meant as the value."""


def to_document(record: Record) -> dict[str, object]:
    document: dict[str, object] = {"offset": record.offset, "timestamp": record.timestamp_ms}
    _put(document, "key", record.key)
    _put(document, "value", record.value)
    document["headers"] = [_put({"key": name}, "value", value) for name, value in record.headers]
    return document


def _put(document: dict[str, object], field: str, data: bytes | None) -> dict[str, object]:
    try:
        document[field] = None if data is None else data.decode()
    except UnicodeDecodeError:
        document[f"{field}_base64"] = data
    return document


def parse_record(text: bytes, now_ms: int) -> tuple[Record, int | None]:
    """The record, and its partition if it names one. Raises ValueError, with the reason."""
    try:
        given = msgspec.json.decode(text, type=_Record, strict=False)
    except msgspec.ValidationError as error:
        raise _explain(str(error)) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{error}; each line must be one whole JSON object") from None
    if not (given.key or given.value) and given.key_base64 is None and given.value_base64 is None:
        raise ValueError("a record needs a key or a value")
    if isinstance(given.headers, dict):
        headers = [(name, _to_bytes("value", value, None)) for name, value in given.headers.items()]
    else:
        headers = [(h.key, _to_bytes("value", h.value, h.value_base64)) for h in given.headers or ()]
    key, value = _to_bytes("key", given.key, given.key_base64), _to_bytes("value", given.value, given.value_base64)
    return Record(key, value, headers, _to_timestamp_ms(given.timestamp, now_ms)), given.partition


def _to_bytes(field: str, json: Raw, encoded: str | None) -> bytes | None:
    """A string is its text. A number, object or array is its JSON, spelled as it was given."""
    text = bytes(json) or b"null"
    if encoded is not None:
        if text != b"null":
            raise ValueError(f"give {field} or {field}_base64, not both")
        try:
            return base64.b64decode(encoded, validate=True)
        except (binascii.Error, ValueError) as error:
            raise ValueError(f"{field}_base64 is not base64: {error}") from None
    if text.startswith(b'"'):
        return msgspec.json.decode(text, type=str).encode()
    return None if text == b"null" else text


def _to_timestamp_ms(given: int | str | None, now_ms: int) -> int:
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
        field = message.removeprefix(_UNKNOWN_FIELD)[:-1][:80]
        if suggestion := did_you_mean(field, _Record.__struct_fields__):
            return ValueError(f"unknown field '{field}'; {suggestion}")
        return UnknownField(f"unknown field '{field}'; a record has key, value, headers, partition and timestamp")
    if message == "Expected `object`, got `array`":
        return ValueError("it is an array, and each line must be one JSON object; `jq -c '.[]'` makes those")
    return ValueError(message.replace("`$.", "`"))
