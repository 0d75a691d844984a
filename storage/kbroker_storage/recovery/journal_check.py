"""Reads the whole of a journal before start-up changes any file, and tells damage from what a crash leaves.

A journal is a log that the broker replays to learn its own state, so cutting it would undo every later change. It may
end early only where both hold: nothing says that the place was synced, and it looks like a write that never arrived.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from kbroker_protocol.batch import HEADER_BYTES, MAGIC, BatchHeader, checksum, crc32c_function, read_header
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.recovery.cutting import is_torn_tail
from kbroker_storage.recovery.survey import Survey
from kbroker_storage.segments.indexes import MAX_RELATIVE
from kbroker_storage.segments.segment import Segment, Unchecked
from kbroker_storage.segments.verification import sound_batches

_SECTOR_BYTES = 512
_OFFSET_BYTES = 8
_MAGIC_POSITION = 16
_CRC_BYTES = 4
_LOSS = "the damaged records"


class JournalCheck:
    """Raises OSError or DataFolderError. Where a loss has been accepted, it steps over the damage."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.end_offset = 0
        self.damaged_spans: dict[Segment, list[range]] = {}
        """The bytes that were stepped over."""
        self._synced_offset = survey.synced_offset()
        self._gaps_until_offset = survey.progress.gaps_until_offset

    def batches(self) -> Iterator[tuple[int, BatchHeader, memoryview]]:
        """Each batch that the log will have once it is open, with its position in its segment."""
        survey, segments = self.survey, self.survey.segments
        start_offset = survey.progress.log_start_offset
        for number, segment in enumerate(segments):
            if segment.base_offset > max(self.end_offset, self._gaps_until_offset if number else 0, start_offset):
                if self.end_offset < self._synced_offset:
                    survey.refuse(
                        f"{survey.folder} lacks offsets {self.end_offset} to {segment.base_offset - 1}", _LOSS
                    )
                elif number:
                    return
            is_active = segment is segments[-1]
            limit = segment.base_offset + MAX_RELATIVE + 1 if is_active else segments[number + 1].base_offset
            self.end_offset = segment.base_offset
            span = Unchecked(0, segment.size_bytes, segment.base_offset)
            while True:
                last = None
                try:
                    for last in sound_batches(segment, span, limit, survey.batch_gaps_until_offset):
                        yield last
                    break
                except DamagedSegment as damage:
                    position = damage.position
                finally:
                    segment.close()
                    if last:
                        self.end_offset = last[1].last_offset + 1
                if self.end_offset >= self._synced_offset and _never_arrived(segment, position, self.end_offset):
                    return
                survey.refuse(f"{segment.file.path} is damaged at byte {position}", _LOSS)
                span = Unchecked(self._next_sound(segment, position, limit), segment.size_bytes, None)
                self.damaged_spans.setdefault(segment, []).append(range(position, span.start))
        self._check_end()

    def _check_end(self) -> None:
        survey = self.survey
        if survey.stop and survey.is_as_left and not survey.losses and survey.stop.log_end_offset != self.end_offset:
            survey.stop = None  # every byte is there and sound, so the wrong number is the clean stop's
            self._synced_offset = survey.synced_offset()
        if self.end_offset < self._synced_offset:
            fault = f"{survey.folder} was synced up to offset {self._synced_offset}, and ends at {self.end_offset}"
            survey.refuse(fault, _LOSS)

    def _next_sound(self, segment: Segment, position: int, limit: int) -> int:
        """Where the first batch after the damage begins, or else the segment's size."""
        rest = segment.file.read(position, segment.size_bytes - position)
        found = _MAGIC_POSITION
        while (found := rest.find(MAGIC, found + 1)) >= 0:
            span = Unchecked(position + found - _MAGIC_POSITION, segment.size_bytes, self.end_offset)
            with suppress(DamagedSegment):
                return next(sound_batches(segment, span, limit, limit))[0]
        return segment.size_bytes


def _never_arrived(segment: Segment, position: int, offset: int) -> bool:
    """Whether the bad batch at `position` may be a write that was cut short, or that a power loss left zeros in."""
    if is_torn_tail(segment, position):
        return True
    head = segment.file.read(position, HEADER_BYTES)
    header = read_header(head)
    batch = segment.file.read(position, max(HEADER_BYTES, min(header.size_bytes, segment.size_bytes - position)))
    if not any(head[_MAGIC_POSITION:]):
        return True
    # A lost sector is zero from where the last write that did arrive ended. An offset begins with zeros anyway.
    first_bytes = _SECTOR_BYTES - position % _SECTOR_BYTES
    if not any(batch[:first_bytes]) and (first_bytes > _OFFSET_BYTES or header.base_offset != offset):
        return True
    sectors = range(first_bytes, len(batch) - _SECTOR_BYTES + 1, _SECTOR_BYTES)
    return any(not any(batch[start : start + _SECTOR_BYTES]) for start in sectors) or _lacks_its_end(header, batch)


def _lacks_its_end(header: BatchHeader, batch: bytes) -> bool:
    """Whether other bytes in place of its last zeros could give it its checksum. The very last is always zero."""
    difference = checksum(batch) ^ header.crc
    zero_count = len(batch) - len(batch.rstrip(b"\0"))
    if not difference or zero_count < 2:
        return False
    if zero_count >= _CRC_BYTES:
        return True
    # A CRC is linear, so what those bytes would change in it does not depend on the rest.
    crc32c = crc32c_function()
    wanted = difference ^ crc32c(bytes(zero_count))
    return any(crc32c(bytes((*end, 0))) == wanted for end in product(range(256), repeat=zero_count - 1))
