"""How recovery shortens a log. Nothing but an unfinished write is thrown away: the rest is kept in `.cut` files."""

import logging
from itertools import count
from os.path import dirname

from kbroker_protocol.batch import HEADER_BYTES, MAGIC, checksum, read_header
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.disk.open_files import File, OpenFiles
from kbroker_storage.segments.segment import Segment

logger = logging.getLogger("kbroker.storage")

_COPY_CHUNK_BYTES = 1024 * 1024


def cut_segment(open_files: OpenFiles, segment: Segment, position: int, *, was_synced: bool) -> None:
    filesystem = open_files.filesystem
    path, cut_bytes = segment.file.path, segment.size_bytes - position
    if not was_synced and is_torn_tail(segment, position):
        logger.info("Dropped %d bytes of an unfinished write from %s at byte %d", cut_bytes, path, position)
    else:
        kept_path = keep_bytes(open_files, segment, range(position, segment.size_bytes))
        logger.warning(
            "%s is damaged at byte %d. The log now ends there; the %d bytes cut off are kept in %s",
            *(path, position, cut_bytes, kept_path),
        )
    segment.size_bytes = position
    segment.trim()
    filesystem.sync(path)


def keep_bytes(open_files: OpenFiles, segment: Segment, span: range) -> str:
    """Copies them durably to a `.cut` file, and returns its path."""
    filesystem = open_files.filesystem
    kept = File(open_files, _unused_path(filesystem, segment, span.start))
    kept.create()
    for start in span[::_COPY_CHUNK_BYTES]:
        kept.write(start - span.start, segment.file.read(start, min(_COPY_CHUNK_BYTES, span.stop - start)))
    kept.close()
    filesystem.sync(kept.path)
    filesystem.sync(dirname(kept.path))
    return kept.path


def set_aside(filesystem: FileSystem, segments: list[Segment], log_end_offset: int) -> None:
    for segment in reversed(segments):
        for path in segment.index_paths:
            filesystem.remove(path)
        if not segment.size_bytes:
            filesystem.remove(segment.file.path)
            continue
        kept_path = _unused_path(filesystem, segment, 0)
        filesystem.rename(segment.file.path, kept_path)
        logger.warning(
            "%s, from byte 0, does not follow on from the log, which ends at offset %d. It is kept as %s",
            *(segment.file.path, log_end_offset, kept_path),
        )
    if segments:
        filesystem.sync(dirname(segments[0].file.path))


def _unused_path(filesystem: FileSystem, segment: Segment, position: int) -> str:
    folder = dirname(segment.file.path)
    taken = {f"{folder}/{name}" for name in filesystem.list_folder(folder)}
    paths = (f"{segment.file.path}.{position}{f'-{attempt}' if attempt else ''}.cut" for attempt in count())
    return next(path for path in paths if path not in taken)


def is_torn_tail(segment: Segment, position: int) -> bool:
    """Whether all that follows `position` is the first part of one batch, as a write that was cut short leaves it."""
    remaining_bytes = segment.size_bytes - position
    if remaining_bytes < HEADER_BYTES:
        return True
    header = read_header(segment.file.read(position, HEADER_BYTES))
    if header.magic != MAGIC or header.size_bytes <= remaining_bytes:
        return False
    # A damaged length looks the same, but then the batch is whole, or the next one's offset is there to be found.
    next_offset = (header.last_offset + 1).to_bytes(9, signed=True)[1:]
    for start in range(position + HEADER_BYTES, segment.size_bytes, _COPY_CHUNK_BYTES):
        if next_offset in segment.file.read(start, _COPY_CHUNK_BYTES + len(next_offset)):
            return False
    return checksum(segment.file.read(position, remaining_bytes)) != header.crc
