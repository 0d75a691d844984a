"""A record as JSON. Bytes that a person can read are text, others are hex, and long ones are cut."""

import codecs
import enum
import re
import sys
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kbroker.control.schemas.decoding import Reading, TopicDecoder
from kbroker.control.topics import records as control
from kbroker_protocol.records import Record

_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Limits(NamedTuple):
    value_bytes: int
    label_bytes: int
    """Keys, and the names and values of headers."""
    header_count: int


_IN_A_LIST = Limits(16 * 1024, 1024, 50)
WHOLE = Limits(sys.maxsize, sys.maxsize, sys.maxsize)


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


def record_view(
    record: Record | control.Record, partition: int, transaction: Outcome | None = None, limits: Limits = _IN_A_LIST
) -> RecordView:
    headers = record.headers
    return RecordView(
        partition=partition,
        offset=record.offset,
        timestamp_ms=record.timestamp_ms,
        key=payload(record.key, limits.label_bytes),
        value=payload(record.value, limits.value_bytes),
        headers=[
            HeaderView(name[: limits.label_bytes], payload(data, limits.label_bytes))
            for name, data in headers[: limits.header_count]
        ],
        are_headers_cut=len(headers) > limits.header_count
        or any(max(len(name), len(data or b"")) > limits.label_bytes for name, data in headers),
        transaction=transaction,
    )


async def decoded_view(
    decoder: TopicDecoder,
    record: Record | control.Record,
    partition: int,
    transaction: Outcome | None = None,
    limits: Limits = _IN_A_LIST,
) -> RecordView:
    view = record_view(record, partition, transaction, limits)
    if view.key:
        view.key.schema = _cut(await decoder.read(record.key, record.headers, is_key=True), limits.label_bytes)
    if view.value:
        view.value.schema = _cut(await decoder.read(record.value, record.headers, is_key=False), limits.value_bytes)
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
