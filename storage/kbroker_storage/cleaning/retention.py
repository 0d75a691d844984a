"""Deleting a log's oldest segments, and forgetting its idle producers.

Deletion only ever raises the log start. That is stored first; the segments wholly below it are removed afterwards.
"""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from kbroker_storage.cleaning.chores import CleanupConfig, Pacer, TimeAt
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.segments.log_folder import LogFolder
from kbroker_storage.segments.segment import Segment

logger = logging.getLogger("kbroker.storage")

_PRODUCERS_PER_STEP = 1000
_SEGMENTS_PER_STEP = 50


async def apply_retention(
    log: PartitionLog, config: CleanupConfig, time_at: TimeAt, pacer: Pacer, high_watermark: int
) -> None:
    """Raises OSError or KafkaError if the disk fails."""
    start_offset = await _first_offset_to_keep(log, config, time_at, pacer, high_watermark)
    if start_offset == log.log_end_offset:
        # An empty segment is what keeps the log's end offset.
        log.roll(time_at(log.log_end_offset))
    log.raise_start_offset(start_offset)
    if len(log.segments) == 1 or log.segments[1].base_offset > log.log_start_offset:
        return
    start_offset = log.log_start_offset
    # Even if this fails, as on a full disk, the segments go: that is how room is made.
    await pacer.sync(log)
    dropped = [segment for segment, later in pairwise(log.segments) if later.base_offset <= start_offset]
    log.replace_segments(dropped, [])
    await pacer.off_loop(partial(_remove_oldest_first, log.files, dropped))
    logger.debug("Deleted %d segments of %s, which now starts at offset %d", len(dropped), log.folder, start_offset)


def expire_producers(log: PartitionLog, idle_ms: int, time_at: TimeAt) -> Iterator[None]:
    """Yields now and then, and the log may change meanwhile."""
    producers = log.producers
    for count, producer_id in enumerate(list(producers.by_id), 1):
        if count % _PRODUCERS_PER_STEP == 0:
            yield
        producer = producers.by_id.get(producer_id)
        is_idle = producer and time_at(producer.last_offset) - producer.last_timestamp_ms >= idle_ms
        if is_idle and producer_id not in producers.open_transactions:
            log.forget_producer(producer_id)


async def _first_offset_to_keep(
    log: PartitionLog, config: CleanupConfig, time_at: TimeAt, pacer: Pacer, high_watermark: int
) -> int:
    """What is appended during a pause is kept."""
    remaining_bytes, log_end_offset = log.size_bytes, log.log_end_offset
    for count, (segment, end_offset) in enumerate(log.segment_ranges(), 1):
        if count % _SEGMENTS_PER_STEP == 0:  # a segment's time may have to be read from the disk
            await pacer.pause()
        remaining_bytes -= segment.size_bytes
        is_due = (
            end_offset <= log.log_start_offset
            or 0 <= config.retention_bytes <= remaining_bytes
            or (config.retention_ms >= 0 and _is_older(segment, time_at(end_offset - 1) - config.retention_ms))
        )
        if not is_due or end_offset > high_watermark:
            return segment.base_offset
    return log_end_offset


def _is_older(segment: Segment, cutoff_ms: int) -> bool:
    return not segment.size_bytes or segment.newest_ms() < cutoff_ms


def _remove_oldest_first(folder: LogFolder, segments: list[Segment]) -> None:
    """Syncing between them, so that a power loss leaves no hole even if the new start could not be stored."""
    for segment in segments:
        folder.sync()
        folder.remove_segment(segment)
