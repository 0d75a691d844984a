"""Which records a search wants."""

import contextlib

from kbroker.control.schemas.decoding import TopicDecoder
from kbroker.control.topics.text_search import TextSearch
from kbroker.web.routes.record_views import payload
from kbroker_protocol.batch import HEADER_BYTES, BatchHeader
from kbroker_protocol.compression import decompress
from kbroker_protocol.records import Record

_MAX_BATCH_BYTES = 2**31 - 1


class Filter:
    def __init__(self, keys: set[bytes], text: str | None) -> None:
        """One of the keys is the whole key. The text is any part of a key, value or header, or of a decoded one."""
        self._keys = keys
        self._text = TextSearch(text) if text else None

    def may_match(self, header: BatchHeader, batch: memoryview, *, can_decode: bool) -> bool:
        """Rules out most batches far faster than their records can be read."""
        text = None if can_decode else self._text  # decoded text is not in the batch
        if not (self._keys or text):
            return True
        data = decompress(header.compression, batch[HEADER_BYTES:], _MAX_BATCH_BYTES)
        has_key = not self._keys or any(key in data for key in self._keys)
        return has_key and (not text or text.is_in(data))

    async def matches(self, record: Record, decoder: TopicDecoder) -> bool:
        if self._keys and record.key not in self._keys:
            return False
        if self._text is None or self._text.is_in_record(record):
            return True
        if decoder.can_decode:
            for data, is_key in (record.value, False), (record.key, True):
                reading = await decoder.read(data, record.headers, is_key=is_key)
                if reading and reading.json and self._text.is_in(reading.json.encode()):
                    return True
        return False


def keys_shown_as(text: str) -> set[bytes]:
    """The text itself, and the bytes that it is the hex of, if those are not shown as text."""
    with contextlib.suppress(ValueError):
        data = bytes.fromhex(text)
        if (shown := payload(data)) and shown.hex:
            return {text.encode(), data}
    return {text.encode()}
