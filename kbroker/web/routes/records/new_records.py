"""A record in a request. It is a line of `kbroker produce --json`, with two spellings that only HTTP has.

`{"hex": "00ff"}` stands for bytes, and a string that has a subject is JSON text.
"""

from http import HTTPStatus
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from kbroker.control.schemas.decoding import Coding
from kbroker.control.topics.record_json import Encode, HeaderFields, RecordFields, build_record
from kbroker.schemas.errors import CodingError
from kbroker.web.http.exchange import Input, Refusal, TimeoutMs
from kbroker_protocol.records import Record


class NewRecord(RecordFields, Input, frozen=True):
    key_subject: str | None = None
    value_subject: str | None = None
    timeout_ms: TimeoutMs = 30_000
    topic_id: str | None = None


class _Hex(Input, frozen=True):
    hex: str


async def record_of(sent: NewRecord, coding: Coding, now_ms: int) -> Record:
    encoders = {}
    for part, subject in ("key", sent.key_subject), ("value", sent.value_subject):
        if subject is not None and sent.can_encode(part):
            encode = await coding.encoder_for(subject)
            encoders[part] = encode if sent.was_decoded(part) else _taking_json_text(encode)
        elif subject is None:
            sent = replace(sent, **_hex_in_own_field(sent, part))
    if isinstance(sent.headers, list):
        sent = replace(sent, headers=[replace(each, **_hex_in_own_field(each, "value")) for each in sent.headers])
    try:
        if encoders:
            return await coding.off_loop(lambda: build_record(sent, now_ms, encoders))
        return build_record(sent, now_ms, encoders)
    except CodingError:
        raise
    except ValueError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The record is not valid: {str(error).rstrip('.')}.") from None


def _taking_json_text(encode: Encode) -> Encode:
    def encode_text(json: bytes, message_name: str | None) -> bytes:
        if _hex_in(json) is not None:
            raise ValueError("a key or value that has a subject must be JSON, and not hex")
        return encode(msgspec.json.decode(json, type=str).encode() if json.startswith(b'"') else json, message_name)

    return encode_text


def _hex_in_own_field(fields: RecordFields | HeaderFields, part: str) -> dict[str, Any]:
    digits = _hex_in(bytes(getattr(fields, part)))
    return {} if digits is None or getattr(fields, f"{part}_hex") is not None else {part: Raw(), f"{part}_hex": digits}


def _hex_in(json: bytes) -> str | None:
    try:
        return msgspec.json.decode(json, type=_Hex).hex
    except msgspec.DecodeError:
        return None
