"""Input as numbered lines, handed over as they arrive, so that a slow pipe or a typist is never kept waiting."""

import codecs
from collections.abc import Iterator
from io import BufferedIOBase

MAX_LINE_BYTES = 128 * 2**20
_CHUNK_BYTES = 256 * 1024

Chunks = Iterator[Iterator[tuple[int, bytes]]]


class BadLine(Exception):
    def __init__(self, number: int, reason: str) -> None:
        self.number = number
        super().__init__(reason)


def read_lines(source: BufferedIOBase) -> Chunks:
    """Yields the lines that each read completes, without their endings. Blank ones are counted and left out."""
    next_number = 1
    unfinished = bytearray()
    while True:
        chunk = source.read1(_CHUNK_BYTES)
        unfinished += chunk
        if chunk and b"\n" not in chunk:
            if len(unfinished) > MAX_LINE_BYTES:
                raise BadLine(next_number, f"it is longer than {MAX_LINE_BYTES // 2**20} MiB")
            continue
        end = unfinished.rfind(b"\n") + 1 if chunk else len(unfinished)
        lines = bytes(unfinished[:end]).splitlines()
        del unfinished[:end]
        yield _checked(lines, next_number)
        next_number += len(lines)
        if not chunk:
            return


def read_whole(source: BufferedIOBase) -> Chunks:
    """As if it were one line, whatever its bytes."""
    data = source.read(MAX_LINE_BYTES + 1)
    if len(data) > MAX_LINE_BYTES:
        raise BadLine(1, f"it is longer than {MAX_LINE_BYTES // 2**20} MiB")
    yield iter([(1, data)])


def _checked(lines: list[bytes], first_number: int) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(lines, first_number):
        try:
            line.decode()
        except UnicodeDecodeError:
            raise BadLine(number, "it is not UTF-8; save the file as UTF-8, or give bytes as value_base64") from None
        # Files that were joined with `cat` have a mark at the start of each.
        text = line.removeprefix(codecs.BOM_UTF8)
        if text and not text.isspace():
            yield number, text
