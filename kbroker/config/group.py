"""The settings of one group: Kafka 4.4's names, each falling back on the broker's value."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kbroker.config.entry import ConfigError, Entry, shorten, suggest
from kbroker.config.setting import Setting, table_of
from kbroker.config.settings.groups import BOUNDS, GroupSettings
from kbroker.config.settings.share import IsolationLevel, OffsetReset, ShareSettings
from kbroker.config.settings.streams import StreamsSettings, TaskAssignor
from kbroker.config.value_types import Boolean, Choice, Int, OrUnset

if TYPE_CHECKING:
    from kbroker.config.broker import BrokerConfig

_INERT = "No effect: it is only stored."


class GroupConfig:
    """Every group setting as an attribute."""

    consumer_session_timeout_ms = GroupSettings.group_consumer_session_timeout_ms.for_groups(
        "consumer.session.timeout.ms"
    )
    consumer_heartbeat_interval_ms = GroupSettings.group_consumer_heartbeat_interval_ms.for_groups(
        "consumer.heartbeat.interval.ms"
    )
    consumer_assignment_interval_ms = GroupSettings.group_consumer_assignment_interval_ms.for_groups(
        "consumer.assignment.interval.ms"
    )
    share_session_timeout_ms = ShareSettings.group_share_session_timeout_ms.for_groups("share.session.timeout.ms")
    share_heartbeat_interval_ms = ShareSettings.group_share_heartbeat_interval_ms.for_groups(
        "share.heartbeat.interval.ms"
    )
    share_assignment_interval_ms = ShareSettings.group_share_assignment_interval_ms.for_groups(
        "share.assignment.interval.ms"
    )
    share_record_lock_duration_ms = ShareSettings.group_share_record_lock_duration_ms.for_groups(
        "share.record.lock.duration.ms"
    )
    share_delivery_count_limit = ShareSettings.group_share_delivery_count_limit.for_groups("share.delivery.count.limit")
    share_partition_max_record_locks = ShareSettings.group_share_partition_max_record_locks.for_groups(
        "share.partition.max.record.locks"
    )
    share_auto_offset_reset = Setting(
        "share.auto.offset.reset",
        OffsetReset(),
        "latest",
        "Where a share group starts in a topic that it has not read before.",
    )
    share_isolation_level = Setting(
        "share.isolation.level",
        Choice(IsolationLevel),
        "read_uncommitted",
        "Whether a share group is given the records of open and aborted transactions.",
    )
    share_renew_acknowledge_enable = Setting(
        "share.renew.acknowledge.enable", Boolean(), True, "Whether a member of a share group may renew a lock."
    )
    streams_session_timeout_ms = StreamsSettings.group_streams_session_timeout_ms.for_groups(
        "streams.session.timeout.ms"
    )
    streams_heartbeat_interval_ms = StreamsSettings.group_streams_heartbeat_interval_ms.for_groups(
        "streams.heartbeat.interval.ms"
    )
    streams_assignment_interval_ms = StreamsSettings.group_streams_assignment_interval_ms.for_groups(
        "streams.assignment.interval.ms"
    )
    streams_initial_rebalance_delay_ms = StreamsSettings.group_streams_initial_rebalance_delay_ms.for_groups(
        "streams.initial.rebalance.delay.ms"
    )
    streams_num_standby_replicas = StreamsSettings.group_streams_num_standby_replicas.for_groups(
        "streams.num.standby.replicas"
    )
    streams_rack_aware_assignment_tags = StreamsSettings.group_streams_rack_aware_assignment_tags.for_groups(
        "streams.rack.aware.assignment.tags"
    )
    streams_task_offset_interval_ms = StreamsSettings.group_streams_task_offset_interval_ms.for_groups(
        "streams.task.offset.interval.ms"
    )
    streams_acceptable_recovery_lag = StreamsSettings.group_streams_acceptable_recovery_lag.for_groups(
        "streams.acceptable.recovery.lag"
    )
    streams_assignor_name = Setting(
        "streams.assignor.name",
        OrUnset(Choice(TaskAssignor)),
        "sticky",
        "The assignor of a streams group. There is only one.",
    )
    streams_num_warmup_replicas = Setting("streams.num.warmup.replicas", Int(at_least=0, at_most=20), 2, _INERT)
    consumer_assignor_offload_enable = Setting("consumer.assignor.offload.enable", Boolean(), True, _INERT)
    share_assignor_offload_enable = Setting("share.assignor.offload.enable", Boolean(), True, _INERT)
    streams_assignor_offload_enable = Setting("streams.assignor.offload.enable", Boolean(), True, _INERT)

    def __init__(self, broker_config: "BrokerConfig", overrides: Mapping[str, str], *, stored: bool = False) -> None:
        """Raises ConfigError, with a message for the client that sent the overrides.

        Overrides that are already `stored` are brought within the broker's bounds, if those have since moved.
        """
        self.overrides = overrides
        values = vars(self)
        for row in GROUP_SETTINGS.values():
            values[row.attribute] = (
                getattr(broker_config, row.synonyms[0].attribute) if row.synonyms else row.resolve({})
            )
        for name, text in overrides.items():
            if name not in GROUP_SETTINGS:
                raise ConfigError(f"Unknown group config name: {shorten(name)}{suggest(name, GROUP_SETTINGS)}")
            row = GROUP_SETTINGS[name]
            value = row.parse(Entry(name, text))
            if isinstance(value, tuple) and not stored and len(set(value)) < len(value):
                raise ConfigError(f"{name} lists an item more than once")
            if row.synonyms and (bounds := BOUNDS.get(row.synonyms[0])):
                lower, upper = bounds
                low, high = (
                    getattr(broker_config, lower.attribute) if lower else 0,
                    getattr(broker_config, upper.attribute),
                )
                if not (stored or low <= value <= high):
                    least = f"{low} ({lower.name})" if lower else low
                    raise ConfigError(f"{name} must be from {least} to {high} ({upper.name})")
                value = min(max(value, low), high)
            values[row.attribute] = value
        for interval, timeout in _HEARTBEATS:
            if not stored and values[interval.attribute] >= values[timeout.attribute]:
                raise ConfigError(f"{timeout.name} must be greater than {interval.name}")


GROUP_SETTINGS: Mapping[str, Setting[Any]] = table_of(GroupConfig)

_HEARTBEATS = [
    (GroupConfig.consumer_heartbeat_interval_ms, GroupConfig.consumer_session_timeout_ms),
    (GroupConfig.share_heartbeat_interval_ms, GroupConfig.share_session_timeout_ms),
    (GroupConfig.streams_heartbeat_interval_ms, GroupConfig.streams_session_timeout_ms),
]
