"""The settings of one topic: Kafka 4.4's names and ranges, each falling back on the broker's value."""

from collections.abc import Mapping
from typing import Any, Protocol

from kbroker.config.entry import ConfigError, Entry, shorten, suggest
from kbroker.config.setting import MIB, Setting, table_of
from kbroker.config.settings.cleanup import CleanupPolicy, CleanupSettings
from kbroker.config.settings.log import CompressionType, RecordSettings, SegmentSettings, TimestampType
from kbroker.config.settings.tiered_storage import NO_TIERED_STORAGE, TieredStorageSettings
from kbroker.config.settings.topics import TopicsSettings
from kbroker.config.value_types import Boolean, Int, OrUnset, Text
from kbroker_protocol.compression import Compression
from kbroker_storage.log_config import LogConfig

_CODECS = {
    CompressionType.PRODUCER: None,
    CompressionType.UNCOMPRESSED: Compression.NONE,
    CompressionType.GZIP: Compression.GZIP,
    CompressionType.SNAPPY: Compression.SNAPPY,
    CompressionType.LZ4: Compression.LZ4,
    CompressionType.ZSTD: Compression.ZSTD,
}


class _ReplicaList(Text):
    kafka_type = "LIST"

    def __init__(self) -> None:
        item = r"\s*+(?:[0-9]++:[0-9]++\s*+)?"
        super().__init__("* or a comma-separated list, each item partition:broker", rf"\*|{item}(?:,{item})*+")


class BrokerDefaults(Protocol):
    """What a topic's settings fall back on."""

    @property
    def message_max_decompressed_bytes(self) -> int: ...
    @property
    def message_max_records(self) -> int: ...
    @property
    def topic_defaults(self) -> Mapping[str, Any]: ...


class TopicConfig:
    """Every topic setting as an attribute."""

    max_message_bytes = RecordSettings.message_max_bytes.for_topics("max.message.bytes")
    max_decompressed_message_bytes = RecordSettings.max_decompressed_message_bytes.for_topics(
        "max.decompressed.message.bytes"
    )
    message_timestamp_type = RecordSettings.log_message_timestamp_type.for_topics("message.timestamp.type")
    message_timestamp_before_max_ms = RecordSettings.log_message_timestamp_before_max_ms.for_topics(
        "message.timestamp.before.max.ms"
    )
    message_timestamp_after_max_ms = RecordSettings.log_message_timestamp_after_max_ms.for_topics(
        "message.timestamp.after.max.ms"
    )
    compression_type = RecordSettings.compression_type.for_topics("compression.type")
    compression_gzip_level = RecordSettings.compression_gzip_level.for_topics("compression.gzip.level")
    compression_lz4_level = RecordSettings.compression_lz4_level.for_topics("compression.lz4.level")
    compression_zstd_level = RecordSettings.compression_zstd_level.for_topics("compression.zstd.level")

    segment_bytes = SegmentSettings.log_segment_bytes.for_topics("segment.bytes", Int(at_least=MIB))
    internal_segment_bytes = Setting(
        "internal.segment.bytes",
        OrUnset(Int(at_least=1)),
        None,
        "Overrides `segment.bytes`, and may be below that setting's minimum.",
    )
    segment_ms = SegmentSettings.log_roll_ms.for_topics("segment.ms")
    segment_jitter_ms = SegmentSettings.log_roll_jitter_ms.for_topics("segment.jitter.ms")
    segment_index_bytes = SegmentSettings.log_index_size_max_bytes.for_topics("segment.index.bytes")
    index_interval_bytes = SegmentSettings.log_index_interval_bytes.for_topics("index.interval.bytes")
    preallocate = SegmentSettings.log_preallocate.for_topics("preallocate")
    flush_messages = SegmentSettings.log_flush_interval_messages.for_topics("flush.messages")
    flush_ms = SegmentSettings.log_flush_interval_ms.for_topics("flush.ms")

    cleanup_policy = CleanupSettings.log_cleanup_policy.for_topics("cleanup.policy")
    retention_ms = CleanupSettings.log_retention_ms.for_topics("retention.ms")
    retention_bytes = CleanupSettings.log_retention_bytes.for_topics("retention.bytes")
    file_delete_delay_ms = CleanupSettings.log_segment_delete_delay_ms.for_topics("file.delete.delay.ms")
    delete_retention_ms = CleanupSettings.log_cleaner_delete_retention_ms.for_topics("delete.retention.ms")
    min_cleanable_dirty_ratio = CleanupSettings.log_cleaner_min_cleanable_ratio.for_topics("min.cleanable.dirty.ratio")
    min_compaction_lag_ms = CleanupSettings.log_cleaner_min_compaction_lag_ms.for_topics("min.compaction.lag.ms")
    max_compaction_lag_ms = CleanupSettings.log_cleaner_max_compaction_lag_ms.for_topics("max.compaction.lag.ms")

    min_insync_replicas = TopicsSettings.min_insync_replicas.for_topics("min.insync.replicas")
    unclean_leader_election_enable = TopicsSettings.unclean_leader_election_enable.for_topics(
        "unclean.leader.election.enable"
    )
    leader_replication_throttled_replicas = Setting(
        "leader.replication.throttled.replicas", _ReplicaList(), "", "No effect: replication is never throttled."
    )
    follower_replication_throttled_replicas = Setting(
        "follower.replication.throttled.replicas", _ReplicaList(), "", "No effect: replication is never throttled."
    )
    errors_deadletterqueue_group_enable = Setting(
        "errors.deadletterqueue.group.enable", Boolean(), False, "No effect: there are no dead-letter queues."
    )

    remote_storage_enable = Setting("remote.storage.enable", Boolean(), False, "Only false is accepted.")
    remote_log_copy_disable = Setting("remote.log.copy.disable", Boolean(), False, NO_TIERED_STORAGE)
    remote_log_delete_on_disable = Setting("remote.log.delete.on.disable", Boolean(), False, NO_TIERED_STORAGE)
    remote_copy_lag_ms = TieredStorageSettings.log_remote_copy_lag_ms.for_topics("remote.copy.lag.ms")
    remote_copy_lag_bytes = TieredStorageSettings.log_remote_copy_lag_bytes.for_topics("remote.copy.lag.bytes")
    local_retention_ms = TieredStorageSettings.log_local_retention_ms.for_topics("local.retention.ms")
    local_retention_bytes = TieredStorageSettings.log_local_retention_bytes.for_topics("local.retention.bytes")

    def __init__(
        self, broker_config: BrokerDefaults, overrides: Mapping[str, str | None], *, stored: bool = False
    ) -> None:
        """Raises ConfigError, with a message for the client that sent the overrides.

        Overrides that are already `stored` stand, even if the broker's settings have since come to contradict them.
        """
        self._broker_config = broker_config
        self.overrides: dict[str, str] = {}
        values = vars(self)
        values.update(broker_config.topic_defaults)
        for name, text in overrides.items():
            row = TOPIC_SETTINGS.get(name)
            if row is None:
                raise ConfigError(f"Unknown topic config name: {shorten(name)}{suggest(name, TOPIC_SETTINGS)}")
            if text is None:
                raise ConfigError(f"Topic config {name} is null; give it a value or leave it out")
            values[row.attribute] = row.parse(Entry(name, text))
            self.overrides[name] = text
        if not stored:
            self._check_together()

    def log_config(self) -> LogConfig:
        """The part that storage needs."""
        return LogConfig(
            segment_bytes=self.internal_segment_bytes or self.segment_bytes,
            segment_ms=self.segment_ms,
            segment_jitter_ms=self.segment_jitter_ms,
            segment_index_bytes=self.segment_index_bytes,
            index_interval_bytes=self.index_interval_bytes,
            max_message_bytes=self.max_message_bytes,
            max_decompressed_bytes=self._broker_config.message_max_decompressed_bytes,
            max_records=self._broker_config.message_max_records,
            max_decompressed_record_bytes=self.max_decompressed_message_bytes,
            compression=_CODECS[self.compression_type],
            compression_level={
                CompressionType.GZIP: self.compression_gzip_level,
                CompressionType.LZ4: self.compression_lz4_level,
                CompressionType.ZSTD: self.compression_zstd_level,
            }.get(self.compression_type),
            compact=CleanupPolicy.COMPACT in self.cleanup_policy,
            log_append_time=self.message_timestamp_type is TimestampType.LOG_APPEND_TIME,
            timestamp_before_max_ms=self.message_timestamp_before_max_ms,
            timestamp_after_max_ms=self.message_timestamp_after_max_ms,
        )

    def _check_together(self) -> None:
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms:
            raise ConfigError(
                f"min.compaction.lag.ms ({self.min_compaction_lag_ms}) "
                f"must not exceed max.compaction.lag.ms ({self.max_compaction_lag_ms})"
            )
        if self.remote_storage_enable:
            raise ConfigError("remote.storage.enable must be false: this broker has no tiered storage")


TOPIC_SETTINGS: Mapping[str, Setting[Any]] = table_of(TopicConfig)
