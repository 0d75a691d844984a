"""How far deletion and compaction have come in a log: what its segments alone do not say.

It lives in the partition's own folder, so that it follows the log and no later topic of that name inherits it.
"""

from typing import Annotated

import msgspec

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.segments.segment import Segment

PROGRESS_NAME = "kbroker.progress"
UNREADABLE_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

Offset = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Horizon(msgspec.Struct, frozen=True, array_like=True):
    """When the tombstones or the marker in the batch at an offset may go."""

    offset: Offset
    time_ms: int


class Progress(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    log_start_offset: Offset = 0
    # Stored before compaction begins. Offsets below it may be missing; from it on, a gap is lost data.
    gaps_until_offset: Offset = 0
    # Stored when compaction ends. Below it no key has two records.
    cleaner_offset: Offset = 0
    # Each one that is earlier than all before it in the log.
    horizons: tuple[Horizon, ...] = ()
    # The size of each `.txnindex` that has been synced, by its segment's base offset.
    abort_bytes: dict[int, int] = {}

    @property
    def highest_offset(self) -> int:
        """The log had been synced this far when this was stored."""
        return max(self.log_start_offset, self.gaps_until_offset)

    def check(self) -> None:
        """Its file has no checksum, but its numbers bound one another. Raises ValueError."""
        if self.cleaner_offset > self.highest_offset:
            raise ValueError("cleaner_offset is above both gaps_until_offset and log_start_offset")
        if any(horizon.offset >= self.gaps_until_offset for horizon in self.horizons):
            raise ValueError("a horizon lies where compaction has not been")

    def cut_to(self, segments: list[Segment], log_end_offset: int) -> "Progress":
        """For what recovery has left of the log. Its last segment is now the active one, which is never clean."""
        active_offset = segments[-1].base_offset
        return Progress(
            min(self.log_start_offset, log_end_offset),
            min(self.gaps_until_offset, log_end_offset),
            min(self.cleaner_offset, active_offset),
            tuple(horizon for horizon in self.horizons if horizon.offset < active_offset),
            {
                base_offset: min(size_bytes, self.abort_bytes[base_offset])
                for base_offset, size_bytes in abort_bytes_of(segments).items()
                if base_offset in self.abort_bytes
            },
        )


def abort_bytes_of(segments: list[Segment]) -> dict[int, int]:
    return {segment.base_offset: segment.abort_bytes for segment in segments if segment.abort_bytes}


def progress_path(folder: str) -> str:
    return f"{folder}/{PROGRESS_NAME}"


def read_progress(filesystem: FileSystem, folder: str) -> Progress:
    """Raises ValueError if it is damaged."""
    try:
        progress = msgspec.json.decode(filesystem.read_file(progress_path(folder)) or b"", type=Progress)
    except UNREADABLE_JSON as error:
        raise ValueError(error) from error
    progress.check()
    return progress
