"""Consumer groups and their committed offsets."""

from enum import StrEnum

from kbroker.config.setting import MIB, MINUTE_MS, Setting
from kbroker.config.settings.share import SHARE_BOUNDS
from kbroker.config.settings.streams import STREAMS_BOUNDS
from kbroker.config.value_types import INT_MAX, Choice, Int, ListOf, Long


class Assignor(StrEnum):
    UNIFORM = "uniform"
    RANGE = "range"


class MigrationPolicy(StrEnum):
    DISABLED = "disabled"
    UPGRADE = "upgrade"
    DOWNGRADE = "downgrade"
    BIDIRECTIONAL = "bidirectional"

    @classmethod
    def _missing_(cls, value: object) -> "MigrationPolicy | None":
        """Kafka takes it in any case."""
        return cls.__members__.get(str(value).upper())

    @property
    def allows_upgrade(self) -> bool:
        return self in (self.UPGRADE, self.BIDIRECTIONAL)

    @property
    def allows_downgrade(self) -> bool:
        return self in (self.DOWNGRADE, self.BIDIRECTIONAL)


class GroupSettings:
    """Groups and offsets"""

    group_initial_rebalance_delay_ms = Setting(
        "group.initial.rebalance.delay.ms",
        Int(at_least=0),
        0,
        "How long an empty group waits for more members before its first rebalance. Kafka's default is 3000.",
    )
    group_min_session_timeout_ms = Setting(
        "group.min.session.timeout.ms",
        Int(),
        6000,
        "The shortest session timeout that a member of a classic group may ask for.",
    )
    group_max_session_timeout_ms = Setting(
        "group.max.session.timeout.ms",
        Int(),
        30 * MINUTE_MS,
        "The longest session timeout that a member of a classic group may ask for.",
    )
    group_max_size = Setting("group.max.size", Int(at_least=1), INT_MAX, "The most members in one classic group.")

    group_consumer_assignors = Setting(
        "group.consumer.assignors",
        ListOf(Choice(Assignor), may_be_empty=False),
        "uniform,range",
        "The assignors that a member may ask for. The first is the default.",
    )
    group_consumer_max_size = Setting(
        "group.consumer.max.size", Int(at_least=1), INT_MAX, "The most members in one consumer group."
    )
    group_consumer_migration_policy = Setting(
        "group.consumer.migration.policy",
        Choice(MigrationPolicy),
        "bidirectional",
        "Whether a group with members may change from the classic protocol to the consumer protocol (`upgrade`), "
        "change back (`downgrade`), do both, or do neither.",
    )
    group_consumer_regex_refresh_interval_ms = Setting(
        "group.consumer.regex.refresh.interval.ms",
        Int(at_least=1),
        10_000,
        "How soon a regex subscription is updated after ACLs change. It is updated at once when topics change. "
        "Kafka's default is 600000.",
    )
    group_consumer_session_timeout_ms = Setting(
        "group.consumer.session.timeout.ms", Int(at_least=1), 45_000, "How long a member may go without a heartbeat."
    )
    group_consumer_min_session_timeout_ms = Setting(
        "group.consumer.min.session.timeout.ms",
        Int(at_least=1),
        1,
        "The lowest value allowed for `group.consumer.session.timeout.ms`. Kafka's default is 45000.",
    )
    group_consumer_max_session_timeout_ms = Setting(
        "group.consumer.max.session.timeout.ms",
        Int(at_least=1),
        MINUTE_MS,
        "The highest value allowed for `group.consumer.session.timeout.ms`.",
    )
    group_consumer_heartbeat_interval_ms = Setting(
        "group.consumer.heartbeat.interval.ms",
        Int(at_least=1),
        250,
        "How often members heartbeat, and so learn of a new assignment. Kafka's default is 5000.",
    )
    group_consumer_min_heartbeat_interval_ms = Setting(
        "group.consumer.min.heartbeat.interval.ms",
        Int(at_least=1),
        1,
        "The lowest value allowed for `group.consumer.heartbeat.interval.ms`. Kafka's default is 5000.",
    )
    group_consumer_max_heartbeat_interval_ms = Setting(
        "group.consumer.max.heartbeat.interval.ms",
        Int(at_least=1),
        15_000,
        "The highest value allowed for `group.consumer.heartbeat.interval.ms`.",
    )
    group_consumer_assignment_interval_ms = Setting(
        "group.consumer.assignment.interval.ms",
        Int(at_least=0),
        0,
        "The least time between two assignments of a group. Kafka's default is 1000.",
    )
    group_consumer_min_assignment_interval_ms = Setting(
        "group.consumer.min.assignment.interval.ms",
        Int(at_least=0),
        0,
        "The lowest value allowed for `group.consumer.assignment.interval.ms`.",
    )
    group_consumer_max_assignment_interval_ms = Setting(
        "group.consumer.max.assignment.interval.ms",
        Int(at_least=0),
        15_000,
        "The highest value allowed for `group.consumer.assignment.interval.ms`.",
    )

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


BOUNDS: dict[Setting[int], tuple[Setting[int] | None, Setting[int]]] = {
    **SHARE_BOUNDS,
    **STREAMS_BOUNDS,
    GroupSettings.group_consumer_session_timeout_ms: (
        GroupSettings.group_consumer_min_session_timeout_ms,
        GroupSettings.group_consumer_max_session_timeout_ms,
    ),
    GroupSettings.group_consumer_heartbeat_interval_ms: (
        GroupSettings.group_consumer_min_heartbeat_interval_ms,
        GroupSettings.group_consumer_max_heartbeat_interval_ms,
    ),
    GroupSettings.group_consumer_assignment_interval_ms: (
        GroupSettings.group_consumer_min_assignment_interval_ms,
        GroupSettings.group_consumer_max_assignment_interval_ms,
    ),
}
"""The least value of a setting, if another sets it, and the greatest, whether the broker or a group sets it."""
