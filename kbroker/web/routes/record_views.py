"""A record as JSON. Bytes that a person can read are text, others are hex, and long ones are cut."""

import codecs
import enum
import re

from msgspec import Struct
from msgspec.structs import replace

from kbroker.control import records as control
from kbroker.control.decoding import Reading, TopicDecoder
from kbroker_protocol.records import Record

_VALUE_BYTES = 16 * 1024
_LABEL_BYTES = 1024  # keys, and the names and values of headers
_MAX_HEADERS = 50
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Outcome(enum.Enum):
    """Of a record's transaction."""

    OPEN = "open"
    COMMITTED = "committed"
    ABORTED = "aborted"


class Payload(Struct, omit_defaults=True):
    size_bytes: int
    text: str | None = None
    hex: str | None = None
    is_cut: bool = False
    schema: Reading | None = None


class HeaderView(Struct):
    name: str
    value: Payload | None


class RecordView(Struct, kw_only=True):
    partition: int
    offset: int
    timestamp_ms: int
    key: Payload | None
    value: Payload | None
    headers: list[HeaderView]
    are_headers_cut: bool
    transaction: Outcome | None


def record_view(record: Record | control.Record, partition: int, transaction: Outcome | None = None) -> RecordView:
    headers = record.headers
    return RecordView(
        partition=partition,
        offset=record.offset,
        timestamp_ms=record.timestamp_ms,
        key=payload(record.key, _LABEL_BYTES),
        value=payload(record.value, _VALUE_BYTES),
        headers=[HeaderView(name[:_LABEL_BYTES], payload(data, _LABEL_BYTES)) for name, data in headers[:_MAX_HEADERS]],
        are_headers_cut=len(headers) > _MAX_HEADERS
        or any(max(len(name), len(data or b"")) > _LABEL_BYTES for name, data in headers),
        transaction=transaction,
    )


async def decoded_view(
    decoder: TopicDecoder, record: Record | control.Record, partition: int, transaction: Outcome | None = None
) -> RecordView:
    view = record_view(record, partition, transaction)
    if view.key:
        view.key.schema = _cut(await decoder.read(record.key, record.headers, is_key=True), _LABEL_BYTES)
    if view.value:
        view.value.schema = _cut(await decoder.read(record.value, record.headers, is_key=False), _VALUE_BYTES)
    return view


def _cut(reading: Reading | None, max_characters: int) -> Reading | None:
    if reading and reading.json and len(reading.json) > max_characters:
        return replace(reading, json=reading.json[:max_characters], is_cut=True)
    return reading


def payload(data: bytes | None, max_bytes: int | None = None) -> Payload | None:
    if data is None:
        return None
    shown = data[:max_bytes]
    is_cut = len(shown) < len(data)
    try:
        # The cut may fall inside a character.
        text = codecs.getincrementaldecoder("utf-8")().decode(shown, final=not is_cut)
    except UnicodeDecodeError:
        text = None
    if text is None or _CONTROL_CHARACTER.search(shown):
        return Payload(len(data), hex=shown.hex(), is_cut=is_cut)
    return Payload(len(data), text=text, is_cut=is_cut)
