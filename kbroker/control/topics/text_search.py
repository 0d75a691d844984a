"""Finding a person's text in records, whatever its case, and however its accents are spelt."""

import re
import unicodedata
from collections.abc import Iterator

from kbroker_protocol.records import Record

# An emoji takes two in a row.
_JSON_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


class TextSearch:
    def __init__(self, text: str) -> None:
        self._folded = _folded(text)
        self._ascii = text.encode().lower() if text.isascii() else None

    def is_in(self, data: bytes) -> bool:
        if self._ascii:  # which is many times faster
            return self._ascii in data.lower()
        # Many JSON writers escape all that is not ASCII.
        text = _JSON_ESCAPES.sub(_unescaped, data.decode(errors="replace"))
        return self._folded in _folded(text)

    def is_in_record(self, record: Record) -> bool:
        """In its key, its value or a header."""
        return any(part and self.is_in(part) for part in _parts(record))


def _unescaped(escapes: re.Match[str]) -> str:
    return bytes.fromhex(escapes[0].replace("\\u", "")).decode("utf-16-be", errors="replace")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFD", text.casefold())


def _parts(record: Record) -> Iterator[bytes | None]:
    yield record.value
    yield record.key
    for name, value in record.headers:
        yield name.encode()
        yield value
