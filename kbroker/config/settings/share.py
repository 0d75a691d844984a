"""Share groups. A group may override each setting that has bounds."""

import re
from enum import StrEnum

from kbroker.config.setting import DAY_MS, HOUR_MS, MIB, MINUTE_MS, Setting
from kbroker.config.value_types import Int, Text

_BY_DURATION = (
    r"by_duration:(?i:P(?!$)(?:(\d{1,9})D)?(?:T(?!$)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d{0,9})?)S)?)?)"
)


class IsolationLevel(StrEnum):
    READ_UNCOMMITTED = "read_uncommitted"
    READ_COMMITTED = "read_committed"


class OffsetReset(Text):
    EARLIEST = "earliest"
    LATEST = "latest"

    def __init__(self) -> None:
        expected = "earliest, latest, or by_duration: and an ISO 8601 duration, as in by_duration:PT30M"
        super().__init__(expected, f"{self.EARLIEST}|{self.LATEST}|{_BY_DURATION}")

    @staticmethod
    def duration_ms(value: str) -> int | None:
        found = re.fullmatch(_BY_DURATION, value)
        units_ms = DAY_MS, HOUR_MS, MINUTE_MS, 1000
        return found and int(sum(float(n) * unit for n, unit in zip(found.groups("0"), units_ms, strict=True)))


class ShareSettings:
    """Share groups"""

    group_share_record_lock_duration_ms = Setting(
        "group.share.record.lock.duration.ms",
        Int(at_least=1),
        30_000,
        "How long a member may hold a record before the record is delivered again.",
    )
    group_share_min_record_lock_duration_ms = Setting(
        "group.share.min.record.lock.duration.ms",
        Int(at_least=1),
        1,
        "The lowest value allowed for `group.share.record.lock.duration.ms`. Kafka's default is 15000.",
    )
    group_share_max_record_lock_duration_ms = Setting(
        "group.share.max.record.lock.duration.ms",
        Int(at_least=1),
        MINUTE_MS,
        "The highest value allowed for `group.share.record.lock.duration.ms`.",
    )
    group_share_delivery_count_limit = Setting(
        "group.share.delivery.count.limit",
        Int(2, 25),
        5,
        "How many times a record is delivered before the group gives up on it.",
    )
    group_share_min_delivery_count_limit = Setting(
        "group.share.min.delivery.count.limit",
        Int(2, 25),
        2,
        "The lowest value allowed for `group.share.delivery.count.limit`.",
    )
    group_share_max_delivery_count_limit = Setting(
        "group.share.max.delivery.count.limit",
        Int(2, 25),
        10,
        "The highest value allowed for `group.share.delivery.count.limit`.",
    )
    group_share_partition_max_record_locks = Setting(
        "group.share.partition.max.record.locks",
        Int(1, 10_000),
        2000,
        "How far delivery may run ahead of a partition's oldest unfinished record.",
    )
    group_share_min_partition_max_record_locks = Setting(
        "group.share.min.partition.max.record.locks",
        Int(1, 10_000),
        1,
        "The lowest value allowed for `group.share.partition.max.record.locks`. Kafka's default is 100.",
    )
    group_share_max_partition_max_record_locks = Setting(
        "group.share.max.partition.max.record.locks",
        Int(1, 10_000),
        4000,
        "The highest value allowed for `group.share.partition.max.record.locks`.",
    )
    group_share_session_timeout_ms = Setting(
        "group.share.session.timeout.ms", Int(at_least=1), 45_000, "How long a member may go without a heartbeat."
    )
    group_share_min_session_timeout_ms = Setting(
        "group.share.min.session.timeout.ms",
        Int(at_least=1),
        1,
        "The lowest value allowed for `group.share.session.timeout.ms`. Kafka's default is 45000.",
    )
    group_share_max_session_timeout_ms = Setting(
        "group.share.max.session.timeout.ms",
        Int(at_least=1),
        MINUTE_MS,
        "The highest value allowed for `group.share.session.timeout.ms`.",
    )
    group_share_heartbeat_interval_ms = Setting(
        "group.share.heartbeat.interval.ms",
        Int(at_least=1),
        250,
        "How often members heartbeat, and so learn of a new assignment. Kafka's default is 5000.",
    )
    group_share_min_heartbeat_interval_ms = Setting(
        "group.share.min.heartbeat.interval.ms",
        Int(at_least=1),
        1,
        "The lowest value allowed for `group.share.heartbeat.interval.ms`. Kafka's default is 5000.",
    )
    group_share_max_heartbeat_interval_ms = Setting(
        "group.share.max.heartbeat.interval.ms",
        Int(at_least=1),
        15_000,
        "The highest value allowed for `group.share.heartbeat.interval.ms`.",
    )
    group_share_assignment_interval_ms = Setting(
        "group.share.assignment.interval.ms",
        Int(at_least=0),
        0,
        "The least time between two assignments of a group. Kafka's default is 1000.",
    )
    group_share_min_assignment_interval_ms = Setting(
        "group.share.min.assignment.interval.ms",
        Int(at_least=0),
        0,
        "The lowest value allowed for `group.share.assignment.interval.ms`.",
    )
    group_share_max_assignment_interval_ms = Setting(
        "group.share.max.assignment.interval.ms",
        Int(at_least=0),
        15_000,
        "The highest value allowed for `group.share.assignment.interval.ms`.",
    )
    group_share_max_size = Setting("group.share.max.size", Int(1, 1000), 200, "The most members in one share group.")
    group_share_max_share_sessions = Setting(
        "group.share.max.share.sessions", Int(at_least=1), 2000, "The most share sessions on the broker."
    )
    share_coordinator_state_topic_num_partitions = Setting(
        "share.coordinator.state.topic.num.partitions",
        Int(at_least=1),
        1,
        "Partitions of `__share_group_state`, when it is created. Kafka's default is 50.",
    )
    share_coordinator_state_topic_segment_bytes = Setting(
        "share.coordinator.state.topic.segment.bytes",
        Int(at_least=1),
        100 * MIB,
        "The segment size of `__share_group_state`.",
    )


SHARE_BOUNDS: dict[Setting[int], tuple[Setting[int], Setting[int]]] = {
    getattr(ShareSettings, f"group_share_{name}"): (
        getattr(ShareSettings, f"group_share_min_{name}"),
        getattr(ShareSettings, f"group_share_max_{name}"),
    )
    for name in (
        "record_lock_duration_ms",
        "delivery_count_limit",
        "partition_max_record_locks",
        "session_timeout_ms",
        "heartbeat_interval_ms",
        "assignment_interval_ms",
    )
}
