"""When the active segment gives way to a new one. The limits are worked out once, so that an append only compares."""

import binascii
import logging
import os

import msgspec

from kbroker_protocol.batch import BatchHeader
from kbroker_storage.errors import DamagedSegment
from kbroker_storage.log_config import LogConfig
from kbroker_storage.segments.indexes import MAX_RELATIVE
from kbroker_storage.segments.segment import Segment

logger = logging.getLogger("kbroker.storage")


class RollLimits(msgspec.Struct, gc=False):
    """A batch that would pass any of these goes into a new segment."""

    size_bytes: int
    last_offset: int
    # As in Kafka, age is measured between the records' own timestamps, and by the clock only if they have none.
    timestamp_ms: float
    clock_ms: float


def roll_limits(active: Segment, active_since_ms: int, incoming: BatchHeader, config: LogConfig) -> RollLimits:
    try:
        first = active.first_header() if active.size_bytes else incoming
    except DamagedSegment as damage:
        logger.error("%s", damage)
        first, active.is_damaged = incoming, True
    age_ms = config.segment_ms - _jitter_ms(active, config)
    is_full = active.size_bytes and active.indexes.is_full(config.segment_index_bytes)
    is_stamped = first.max_timestamp_ms >= 0
    return RollLimits(
        # Records behind damage would be out of a consumer's reach, and cut off after a crash.
        size_bytes=0 if is_full or active.is_damaged else min(config.segment_bytes, MAX_RELATIVE),
        last_offset=active.base_offset + MAX_RELATIVE,
        timestamp_ms=first.max_timestamp_ms + age_ms if is_stamped else float("inf"),
        clock_ms=float("inf") if is_stamped else active_since_ms + age_ms,
    )


def _jitter_ms(active: Segment, config: LogConfig) -> int:
    """It need only differ between segments, so a hash of the path serves, with no source of randomness."""
    limit_ms = min(config.segment_jitter_ms, config.segment_ms)
    return binascii.crc32(os.fsencode(active.file.path)) % limit_ms if limit_ms > 0 else 0
