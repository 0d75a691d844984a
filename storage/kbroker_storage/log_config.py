"""The settings of one partition's log, with Kafka's defaults."""

from kbroker_protocol.validation import BatchRules


class LogConfig(BatchRules, frozen=True, kw_only=True):
    """What the log asks of a batch, and when it rolls and indexes."""

    segment_bytes: int = 1024 * 1024 * 1024
    segment_ms: int = 7 * 24 * 60 * 60 * 1000
    segment_jitter_ms: int = 0
    segment_index_bytes: int = 10 * 1024 * 1024
    index_interval_bytes: int = 4096
