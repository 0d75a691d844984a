"""Checks the bytes that this process neither wrote nor recovered, once, as they are first about to be served.

So a start reads nothing, and damage in an older segment still never reaches a consumer.
"""

from collections.abc import Iterator

from kbroker_protocol.batch import BatchHeader
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.segments.log_file import walk_batches
from kbroker_storage.segments.segment import Segment, Unchecked

# Past this many, a range that was checked in the middle of another is not remembered.
_MAX_UNCHECKED_RANGES = 64

GAPS_ANYWHERE = 2**63 - 1
"""Within a replicated log's segments: a leader's compaction may have left a gap before any batch.

Between segments there is still none, so a power loss that takes a segment's end is not mistaken for one.
"""


def sound_batches(
    segment: Segment, span: Unchecked, end_offset: int, gaps_until_offset: int
) -> Iterator[tuple[int, BatchHeader, memoryview]]:
    """Checks each batch's CRC, and its base offset, which the CRC does not cover. Raises DamagedSegment."""
    next_offset = span.first_offset
    for found in walk_batches(segment.file, span.start, span.stop):
        position, header, _ = found
        base_offset = header.base_offset
        is_next = next_offset is None or base_offset == next_offset or next_offset < base_offset <= gaps_until_offset
        next_offset = base_offset + header.last_offset_delta + 1
        if not (is_next and segment.base_offset <= base_offset < next_offset <= end_offset):
            raise DamagedSegment(segment.file.path, position)
        yield found


def verify(segment: Segment, start: int, stop: int, end_offset: int, gaps_until_offset: int) -> None:
    """Checks what is unchecked between two positions. Raises DamagedSegment, having noted how far it was sound."""
    for span in [span for span in segment.unchecked if span.start < stop and start < span.stop]:
        first = span.first_offset if span.start >= start else None
        wanted = Unchecked(max(span.start, start), min(span.stop, stop), first)
        last = None
        try:
            for last in sound_batches(segment, wanted, end_offset, gaps_until_offset):  # noqa: B007
                pass
        finally:
            if last is not None:
                position, header, _ = last
                rest = Unchecked(position + header.size_bytes, span.stop, header.last_offset + 1)
                _split(segment, span, span._replace(stop=wanted.start), rest)


def _split(segment: Segment, span: Unchecked, *parts: Unchecked) -> None:
    remaining = [part for part in parts if part.start < part.stop]
    if len(segment.unchecked) - 1 + len(remaining) <= _MAX_UNCHECKED_RANGES:
        number = segment.unchecked.index(span)
        segment.unchecked[number : number + 1] = remaining
