"""Consumer groups and their committed offsets."""

from kbroker.config.setting import MIB, MINUTE_MS, Setting
from kbroker.config.value_types import INT_MAX, Int, Long


class GroupSettings:
    """Groups and offsets"""

    group_initial_rebalance_delay_ms = Setting(
        "group.initial.rebalance.delay.ms",
        Int(at_least=0),
        0,
        "How long an empty group waits for more members before its first rebalance. Kafka's default is 3000.",
    )
    group_min_session_timeout_ms = Setting(
        "group.min.session.timeout.ms", Int(), 6000, "The shortest session that a member may ask for."
    )
    group_max_session_timeout_ms = Setting(
        "group.max.session.timeout.ms", Int(), 30 * MINUTE_MS, "The longest session that a member may ask for."
    )
    group_max_size = Setting("group.max.size", Int(at_least=1), INT_MAX, "The most members in one group.")
    offset_metadata_max_bytes = Setting(
        "offset.metadata.max.bytes", Int(), 4096, "The longest metadata that a commit may carry."
    )
    offsets_topic_num_partitions = Setting(
        "offsets.topic.num.partitions",
        Int(at_least=1),
        1,
        "Partitions of `__consumer_offsets`, when it is created. Kafka's default is 50.",
    )
    offsets_topic_segment_bytes = Setting(
        "offsets.topic.segment.bytes", Int(at_least=1), 100 * MIB, "The segment size of `__consumer_offsets`."
    )
    offsets_retention_minutes = Setting(
        "offsets.retention.minutes", Int(at_least=1), 7 * 24 * 60, "How long an empty group keeps its offsets."
    )
    offsets_retention_check_interval_ms = Setting(
        "offsets.retention.check.interval.ms", Long(at_least=1), 10 * MINUTE_MS, "How often offsets are expired."
    )
