"""What a partition's log accepts, when it rolls, and when it is synced."""

from enum import StrEnum

from kbroker.config.setting import GIB, HOUR_MS, MIB, Setting
from kbroker.config.value_types import INT_MAX, LONG_MAX, Boolean, Choice, Int, Long

_BATCH_PREFIX_BYTES = 12  # base offset and length
_JAVA_ARRAY_MAX_BYTES = INT_MAX - 8
_KAFKA_3_SEGMENT_MIN_BYTES = 14  # Kafka 4 wants a mebibyte, but tiny segments let a test roll the log cheaply


class TimestampType(StrEnum):
    CREATE_TIME = "CreateTime"
    LOG_APPEND_TIME = "LogAppendTime"


class CompressionType(StrEnum):
    PRODUCER = "producer"
    UNCOMPRESSED = "uncompressed"
    GZIP = "gzip"
    SNAPPY = "snappy"
    LZ4 = "lz4"
    ZSTD = "zstd"


class RecordSettings:
    """Records"""

    message_max_bytes = Setting(
        "message.max.bytes", Int(at_least=0), MIB + _BATCH_PREFIX_BYTES, "The largest batch, as sent and as stored."
    )
    message_max_decompressed_bytes = Setting(
        "message.max.decompressed.bytes",
        Int(at_least=1),
        128 * MIB,
        "The most that one compressed batch may expand to. kbroker only.",
    )
    message_max_records = Setting(
        "message.max.records", Int(at_least=1), 1_000_000, "The most records in one batch. kbroker only."
    )
    max_decompressed_message_bytes = Setting(
        "max.decompressed.message.bytes",
        Int(at_least=1, at_most=_JAVA_ARRAY_MAX_BYTES),
        _JAVA_ARRAY_MAX_BYTES,
        "The largest record that a producer may send inside a compressed batch.",
    )
    log_message_timestamp_type = Setting(
        "log.message.timestamp.type",
        Choice(TimestampType),
        TimestampType.CREATE_TIME,
        "Whether a record carries the producer's time or the broker's.",
    )
    log_message_timestamp_before_max_ms = Setting(
        "log.message.timestamp.before.max.ms",
        Long(at_least=0),
        LONG_MAX,
        "How far in the past a producer's timestamp may lie.",
    )
    log_message_timestamp_after_max_ms = Setting(
        "log.message.timestamp.after.max.ms",
        Long(at_least=0),
        HOUR_MS,
        "How far in the future a producer's timestamp may lie.",
    )
    compression_type = Setting(
        "compression.type",
        Choice(CompressionType),
        CompressionType.PRODUCER,
        "The compression codec of stored batches. `producer` keeps the producer's codec.",
    )
    compression_gzip_level = Setting(
        "compression.gzip.level", Int(at_least=-1, at_most=9, but_not=0), -1, "The level for `compression.type=gzip`."
    )
    compression_lz4_level = Setting(
        "compression.lz4.level", Int(at_least=1, at_most=17), 9, "The level for `compression.type=lz4`."
    )
    compression_zstd_level = Setting(
        "compression.zstd.level", Int(at_least=-131072, at_most=22), 3, "The level for `compression.type=zstd`."
    )


class SegmentSettings:
    """Segments and syncing"""

    log_segment_bytes = Setting(
        "log.segment.bytes",
        Int(at_least=_KAFKA_3_SEGMENT_MIN_BYTES),
        GIB,
        "The segment size at which a new segment is started.",
    )
    log_roll_hours = Setting(
        "log.roll.hours", Int(at_least=1), 168, "Used when `log.roll.ms` is not set.", unit_ms=HOUR_MS
    )
    log_roll_ms = Setting(
        "log.roll.ms",
        Long(at_least=1),
        None,
        "The segment age at which a new segment is started.",
        synonyms=(log_roll_hours,),
    )
    log_roll_jitter_hours = Setting(
        "log.roll.jitter.hours", Int(at_least=0), 0, "Used when `log.roll.jitter.ms` is not set.", unit_ms=HOUR_MS
    )
    log_roll_jitter_ms = Setting(
        "log.roll.jitter.ms",
        Long(at_least=0),
        None,
        "The most time that is subtracted from a segment's maximum age, so that segments do not all roll at once.",
        synonyms=(log_roll_jitter_hours,),
    )
    log_index_size_max_bytes = Setting(
        "log.index.size.max.bytes", Int(at_least=4), 10 * MIB, "The index size at which a new segment is started."
    )
    log_index_interval_bytes = Setting(
        "log.index.interval.bytes", Int(at_least=0), 4096, "Bytes of log between index entries."
    )
    log_preallocate = Setting("log.preallocate", Boolean(), False, "No effect: a segment grows as it is written.")
    log_flush_interval_messages = Setting(
        "log.flush.interval.messages",
        Long(at_least=1),
        LONG_MAX,
        "Sync a partition to disk after this many records. With 1, every record is synced before it is acknowledged.",
    )
    log_flush_scheduler_interval_ms = Setting(
        "log.flush.scheduler.interval.ms", Long(at_least=0), LONG_MAX, "Used when `log.flush.interval.ms` is not set."
    )
    log_flush_interval_ms = Setting(
        "log.flush.interval.ms",
        Long(at_least=0),
        None,
        "Sync a partition to disk when a record has waited this long.",
        synonyms=(log_flush_scheduler_interval_ms,),
    )
