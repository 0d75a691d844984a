"""When a log is due for compaction, and how far that may go. Everything here may raise OSError."""

from kbroker_protocol.batch import NO_TIMESTAMP
from kbroker_storage.cleaning.chores import FOR_EVER_MS, CleanupConfig, TimeAt
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.segments.segment import Segment


def is_compaction_due(log: PartitionLog, config: CleanupConfig, time_at: TimeAt, stable_offset: int) -> bool:
    if any(horizon.time_ms <= time_at(horizon.offset) for horizon in log.progress.horizons):
        return True
    end_offset = cleanable_end_offset(log, config, time_at, stable_offset)
    if end_offset == log.cleaner_offset:
        return False
    ranges = [found for found in log.segment_ranges() if found[0].base_offset < end_offset]
    dirty = [segment for segment, segment_end_offset in ranges if segment_end_offset > log.cleaner_offset]
    dirty_bytes = sum(segment.size_bytes for segment in dirty)
    total_bytes = sum(segment.size_bytes for segment, _ in ranges)
    return dirty_bytes > config.min_dirty_ratio * total_bytes or any(
        is_overdue(segment, config, time_at) for segment in dirty
    )


def cleanable_end_offset(log: PartitionLog, config: CleanupConfig, time_at: TimeAt, stable_offset: int) -> int:
    end_offset = min(log.segments[-1].base_offset, stable_offset)
    if config.min_compaction_lag_ms:
        for segment, segment_end_offset in log.segment_ranges():
            is_dirty = (
                segment.size_bytes and log.cleaner_offset < segment_end_offset and segment.base_offset < end_offset
            )
            if is_dirty and segment.newest_ms() > time_at(segment_end_offset - 1) - config.min_compaction_lag_ms:
                end_offset = segment.base_offset
    return max(end_offset, log.cleaner_offset)


def is_overdue(segment: Segment, config: CleanupConfig, time_at: TimeAt) -> bool:
    """Whether its first batch has waited for longer than `max.compaction.lag.ms`."""
    if config.max_compaction_lag_ms == FOR_EVER_MS or not segment.size_bytes:
        return False
    first_ms = segment.first_header().max_timestamp_ms
    if first_ms == NO_TIMESTAMP:
        first_ms = segment.newest_ms()
    return time_at(segment.base_offset) - first_ms > config.max_compaction_lag_ms
