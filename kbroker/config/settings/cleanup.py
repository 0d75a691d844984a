"""When old records are deleted or compacted away."""

from enum import StrEnum

from kbroker.config.setting import DAY_MS, HOUR_MS, MIB, MINUTE_MS, Setting
from kbroker.config.value_types import LONG_MAX, Boolean, Choice, Int, ListOf, Long, OrUnset, Ratio


class CleanupPolicy(StrEnum):
    COMPACT = "compact"
    DELETE = "delete"


class CleanupSettings:
    """Retention and compaction"""

    log_cleanup_policy = Setting(
        "log.cleanup.policy",
        ListOf(Choice(CleanupPolicy)),
        CleanupPolicy.DELETE,
        "Whether old records are deleted, compacted or both. A compacted topic refuses records with no key.",
    )
    log_retention_hours = Setting(
        "log.retention.hours",
        Int(at_least=-1),
        168,
        "Used when neither `log.retention.ms` nor `log.retention.minutes` is set.",
        unit_ms=HOUR_MS,
    )
    log_retention_minutes = Setting(
        "log.retention.minutes",
        OrUnset(Int(at_least=-1)),
        None,
        "Used when `log.retention.ms` is not set.",
        unit_ms=MINUTE_MS,
    )
    log_retention_ms = Setting(
        "log.retention.ms",
        Long(at_least=-1),
        None,
        "How long records are kept. -1 means no limit.",
        synonyms=(log_retention_minutes, log_retention_hours),
    )
    log_retention_bytes = Setting(
        "log.retention.bytes", Long(), -1, "How many bytes a partition keeps. -1 means no limit."
    )
    log_retention_check_interval_ms = Setting(
        "log.retention.check.interval.ms", Long(at_least=1), 5 * MINUTE_MS, "How often retention runs."
    )
    log_segment_delete_delay_ms = Setting(
        "log.segment.delete.delay.ms", Long(at_least=0), MINUTE_MS, "No effect: a dropped segment is removed at once."
    )
    log_cleaner_enable = Setting("log.cleaner.enable", Boolean(), True, "Whether compaction runs.")
    log_cleaner_backoff_ms = Setting(
        "log.cleaner.backoff.ms", Long(at_least=0), 15_000, "The pause when there is nothing to compact."
    )
    log_cleaner_dedupe_buffer_size = Setting(
        "log.cleaner.dedupe.buffer.size", Long(at_least=1), 128 * MIB, "Bytes of memory for the keys being compacted."
    )
    log_cleaner_delete_retention_ms = Setting(
        "log.cleaner.delete.retention.ms", Long(at_least=0), DAY_MS, "How long compaction keeps a tombstone."
    )
    log_cleaner_min_cleanable_ratio = Setting(
        "log.cleaner.min.cleanable.ratio",
        Ratio(),
        0.5,
        "A log is compacted when more than this fraction of it is uncompacted.",
    )
    log_cleaner_min_compaction_lag_ms = Setting(
        "log.cleaner.min.compaction.lag.ms", Long(at_least=0), 0, "A record is not compacted until it is this old."
    )
    log_cleaner_max_compaction_lag_ms = Setting(
        "log.cleaner.max.compaction.lag.ms",
        Long(at_least=1),
        LONG_MAX,
        "A log is compacted once an uncompacted record is this old, however little of the log is uncompacted.",
    )
