"""Streams groups (KIP-1071)."""

from enum import StrEnum

from kbroker.config.setting import MINUTE_MS, Setting
from kbroker.config.value_types import INT_MAX, Int, ListOf, Long, Text


class TaskAssignor(StrEnum):
    STICKY = "sticky"


class StreamsSettings:
    """Streams groups"""

    group_streams_max_size = Setting(
        "group.streams.max.size", Int(at_least=1), INT_MAX, "The most members in one streams group."
    )
    group_streams_num_standby_replicas = Setting(
        "group.streams.num.standby.replicas", Int(at_least=0), 0, "How many standbys each task with state has."
    )
    group_streams_max_standby_replicas = Setting(
        "group.streams.max.standby.replicas",
        Int(at_least=0),
        2,
        "The highest value allowed for `group.streams.num.standby.replicas`.",
    )
    group_streams_rack_aware_assignment_tags = Setting(
        "group.streams.rack.aware.assignment.tags",
        ListOf(Text("a tag's name")),
        "",
        "A member that lacks one of these client tags is warned. As in Kafka 4.4, they do not affect the assignment.",
    )
    group_streams_initial_rebalance_delay_ms = Setting(
        "group.streams.initial.rebalance.delay.ms",
        Int(at_least=0),
        0,
        "How long an empty group waits for more members before it assigns tasks. Kafka's default is 3000.",
    )
    group_streams_session_timeout_ms = Setting(
        "group.streams.session.timeout.ms", Int(at_least=1), 45_000, "How long a member may go without a heartbeat."
    )
    group_streams_min_session_timeout_ms = Setting(
        "group.streams.min.session.timeout.ms",
        Int(at_least=1),
        1,
        "The lowest value allowed for `group.streams.session.timeout.ms`. Kafka's default is 45000.",
    )
    group_streams_max_session_timeout_ms = Setting(
        "group.streams.max.session.timeout.ms",
        Int(at_least=1),
        MINUTE_MS,
        "The highest value allowed for `group.streams.session.timeout.ms`.",
    )
    group_streams_heartbeat_interval_ms = Setting(
        "group.streams.heartbeat.interval.ms",
        Int(at_least=1),
        250,
        "How often members heartbeat, and so learn of new tasks. Kafka's default is 5000.",
    )
    group_streams_min_heartbeat_interval_ms = Setting(
        "group.streams.min.heartbeat.interval.ms",
        Int(at_least=1),
        1,
        "The lowest value allowed for `group.streams.heartbeat.interval.ms`. Kafka's default is 5000.",
    )
    group_streams_max_heartbeat_interval_ms = Setting(
        "group.streams.max.heartbeat.interval.ms",
        Int(at_least=1),
        15_000,
        "The highest value allowed for `group.streams.heartbeat.interval.ms`.",
    )
    # Only its bounds refuse a negative value, which a data folder of release 0.1.0 may hold.
    group_streams_assignment_interval_ms = Setting(
        "group.streams.assignment.interval.ms",
        Int(),
        0,
        "The least time between two assignments of a group. Kafka's default is 1000.",
    )
    group_streams_min_assignment_interval_ms = Setting(
        "group.streams.min.assignment.interval.ms",
        Int(at_least=0),
        0,
        "The lowest value allowed for `group.streams.assignment.interval.ms`.",
    )
    group_streams_max_assignment_interval_ms = Setting(
        "group.streams.max.assignment.interval.ms",
        Int(at_least=0),
        15_000,
        "The highest value allowed for `group.streams.assignment.interval.ms`.",
    )
    group_streams_task_offset_interval_ms = Setting(
        "group.streams.task.offset.interval.ms",
        Int(at_least=1),
        MINUTE_MS,
        "How often members report how much of each task's state they have.",
    )
    group_streams_acceptable_recovery_lag = Setting(
        "group.streams.acceptable.recovery.lag",
        Long(at_least=0),
        10_000,
        "Members are told to count a task's state as caught up within this many offsets.",
    )


STREAMS_BOUNDS: dict[Setting[int], tuple[Setting[int] | None, Setting[int]]] = {
    getattr(StreamsSettings, f"group_streams_{name}"): (
        getattr(StreamsSettings, f"group_streams_min_{name}"),
        getattr(StreamsSettings, f"group_streams_max_{name}"),
    )
    for name in ("session_timeout_ms", "heartbeat_interval_ms", "assignment_interval_ms")
} | {StreamsSettings.group_streams_num_standby_replicas: (None, StreamsSettings.group_streams_max_standby_replicas)}
