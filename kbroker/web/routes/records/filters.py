"""Which records a search wants."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator

from kbroker.control.decoding import TopicDecoder
from kbroker.web.routes.record_views import payload
from kbroker_protocol.batch import HEADER_BYTES, BatchHeader
from kbroker_protocol.compression import decompress
from kbroker_protocol.records import Record

_MAX_BATCH_BYTES = 2**31 - 1
_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


class Filter:
    def __init__(self, keys: set[bytes], text: str | None) -> None:
        """One of the keys is the whole key. The text is any part of a key, value or header, or of a decoded one."""
        self._keys = keys
        self._text = _folded(text) if text else None
        self._ascii = text.encode().lower() if text and text.isascii() else None

    def may_match(self, header: BatchHeader, batch: memoryview, *, can_decode: bool) -> bool:
        """Rules out most batches far faster than their records can be read."""
        seeks_text = self._text is not None and not can_decode  # decoded text is not in the batch
        if not (self._keys or seeks_text):
            return True
        data = decompress(header.compression, batch[HEADER_BYTES:], _MAX_BATCH_BYTES)
        has_key = not self._keys or any(key in data for key in self._keys)
        return has_key and (not seeks_text or self._has_text(data))

    async def matches(self, record: Record, decoder: TopicDecoder) -> bool:
        if self._keys and record.key not in self._keys:
            return False
        if self._text is None or any(part and self._has_text(part) for part in _parts(record)):
            return True
        if decoder.can_decode:
            for data, is_key in (record.value, False), (record.key, True):
                reading = await decoder.read(data, record.headers, is_key=is_key)
                if reading and reading.json and self._has_text(reading.json.encode()):
                    return True
        return False

    def _has_text(self, data: bytes) -> bool:
        if self._ascii:  # which is many times faster
            return self._ascii in data.lower()
        # Many JSON writers escape all that is not ASCII.
        text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), data.decode(errors="replace"))
        return (self._text or "") in _folded(text)


def keys_shown_as(text: str) -> set[bytes]:
    """The text itself, and the bytes that it is the hex of, if those are not shown as text."""
    with contextlib.suppress(ValueError):
        data = bytes.fromhex(text)
        if (shown := payload(data)) and shown.hex:
            return {text.encode(), data}
    return {text.encode()}


def _folded(text: str) -> str:
    return unicodedata.normalize("NFD", text.casefold())


def _parts(record: Record) -> Iterator[bytes | None]:
    yield record.value
    yield record.key
    for name, value in record.headers:
        yield name.encode()
        yield value
