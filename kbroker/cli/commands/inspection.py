"""Reads a partition's files for `kbroker dump`, and finds what is wrong with them.

Files are only ever read, a batch or an entry at a time. It shares no code with recovery, so it can check on that too.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from kbroker_protocol.batch import HEADER_BYTES, MAGIC, BatchHeader, checksum, read_header
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.records import Record, read_records

_OFFSET_ENTRY = struct.Struct(">ii")
_TIME_ENTRY = struct.Struct(">qi")
_ABORTED_ENTRY = struct.Struct(">2xqqqq")


class Batch(Struct):
    position: int
    header: BatchHeader
    records: list[Record]


class OffsetEntry(Struct):
    offset: int
    position: int


class TimeEntry(Struct):
    timestamp: int
    offset: int


class AbortedEntry(Struct):
    producer_id: int
    first_offset: int
    last_offset: int
    last_stable_offset: int


class Problem(Struct):
    position: int
    description: str


Entry = OffsetEntry | TimeEntry | AbortedEntry
Finding = Batch | Entry | Problem


class _Unreadable(Exception):
    """Nothing after this can be found."""

    def __init__(self, position: int, description: str) -> None:
        self.problem = Problem(position, description)


def base_offset_of(path: Path) -> int | None:
    """None for a file that has been renamed."""
    return int(path.stem) if path.stem.isdecimal() else None


def inspect_log(path: Path, lowest_offset: int) -> Iterator[Batch | Problem]:
    """`lowest_offset` is where the segments before this one ended."""
    lowest_offset = max(lowest_offset, base_offset_of(path) or 0)
    try:
        with path.open("rb") as file:
            for position, header in _walk(path):
                file.seek(position)
                records, fault = _open_batch(header, file.read(header.size_bytes))
                yield Batch(position, header, records)
                if fault:
                    yield Problem(position, f"the batch at offset {header.base_offset} {fault}")
                    continue
                # The checksum does not cover the base offset.
                if header.base_offset < lowest_offset:
                    yield Problem(
                        position, f"offset {header.base_offset} comes where {lowest_offset} or more is expected"
                    )
                lowest_offset = header.last_offset + 1
    except _Unreadable as error:
        yield error.problem


def _open_batch(header: BatchHeader, batch: bytes) -> tuple[list[Record], str | None]:
    if checksum(batch) != header.crc:
        return [], "fails its checksum"
    try:
        records = list(read_records(batch))
    except (KafkaError, ValueError) as error:
        return [], f"has records that cannot be read: {error}"
    offsets = [header.base_offset - 1, *(record.offset for record in records), header.last_offset + 1]
    if any(earlier >= later for earlier, later in pairwise(offsets)):
        return records, f"has records whose offsets do not rise from there to at most {header.last_offset}"
    return records, None


def _walk(path: Path) -> Iterator[tuple[int, BatchHeader]]:
    end, position = path.stat().st_size, 0
    with path.open("rb") as file:
        while position < end:
            file.seek(position)
            start = file.read(HEADER_BYTES)
            header = read_header(start) if len(start) == HEADER_BYTES else None
            if header and (header.magic != MAGIC or header.size_bytes < HEADER_BYTES):
                raise _Unreadable(position, f"no batch of format 2 begins here; {end - position} bytes are unread")
            if header is None or position + header.size_bytes > end:
                raise _Unreadable(position, f"the file ends {end - position} bytes into a batch")
            yield position, header
            position += header.size_bytes


def inspect_index(path: Path) -> Iterator[Entry | Problem]:
    """Each entry is checked against the batch that it names, if the `.log` lies beside the index."""
    log = path.with_suffix(".log")
    has_log = log.exists()
    batches = _sound_headers(log) if has_log else iter(())
    batch = next(batches, None)
    previous_offset = -1
    try:
        for position, entry in _entries(path):
            yield entry
            offset = entry.last_offset if isinstance(entry, AbortedEntry) else entry.offset
            if offset <= previous_offset:
                yield Problem(position, f"the entry for offset {offset} follows that for {previous_offset}")
                return
            previous_offset = offset
            passed = set()
            while batch and batch[1].last_offset < offset:
                passed.add(batch[0])
                batch = next(batches, None)
            if has_log and (fault := _disagreement(entry, offset, batch, passed)):
                # The rest would all be compared with the wrong batches.
                yield Problem(position, f"the entry for offset {offset} {fault}")
                return
    except _Unreadable as error:
        yield error.problem


def _sound_headers(log: Path) -> Iterator[tuple[int, BatchHeader]]:
    with suppress(_Unreadable):
        yield from _walk(log)


def _entries(path: Path) -> Iterator[tuple[int, Entry]]:
    layout = {".index": _OFFSET_ENTRY, ".timeindex": _TIME_ENTRY, ".txnindex": _ABORTED_ENTRY}[path.suffix]
    base_offset = base_offset_of(path) or 0
    position = 0
    with path.open("rb") as file:
        # Apache Kafka fills the rest of an open segment's indexes with zeros.
        while any(data := file.read(layout.size)):
            if len(data) < layout.size:
                raise _Unreadable(position, "the file ends in part of an entry")
            first, second, *others = layout.unpack(data)
            if layout is _OFFSET_ENTRY:
                yield position, OffsetEntry(base_offset + first, second)
            elif layout is _TIME_ENTRY:
                yield position, TimeEntry(first, base_offset + second)
            else:
                yield position, AbortedEntry(first, second, *others)
            position += layout.size


def _disagreement(entry: Entry, offset: int, batch: tuple[int, BatchHeader] | None, passed: set[int]) -> str | None:
    """`passed` has the positions of the batches between the last entry's and this one's."""
    if batch is None or batch[1].base_offset > offset:
        return "names no batch of the log"
    position, header = batch
    match entry:
        # Where Kafka 3 appends several batches at once, as compaction does, it gives the position of the first.
        case OffsetEntry() if entry.position != position and entry.position not in passed:
            return f"gives byte {entry.position}, and its batch begins at {position}"
        case TimeEntry() if entry.timestamp != header.max_timestamp_ms:
            return f"gives timestamp {entry.timestamp}, and its batch has {header.max_timestamp_ms}"
        case AbortedEntry() if not header.is_control or header.producer_id != entry.producer_id:
            return f"names no marker of producer {entry.producer_id}"
    return None
