"""The settings of one group: Kafka 4.4's names, each falling back on the broker's value."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kbroker.config.entry import ConfigError, Entry, shorten, suggest
from kbroker.config.setting import Setting, table_of
from kbroker.config.settings.groups import BOUNDS, GroupSettings

if TYPE_CHECKING:
    from kbroker.config.broker import BrokerConfig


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
            if row.synonyms and (bounds := BOUNDS.get(row.synonyms[0])):
                low, high = (getattr(broker_config, bound.attribute) for bound in bounds)
                if not (stored or low <= value <= high):
                    raise ConfigError(f"{name} must be from {low} ({bounds[0].name}) to {high} ({bounds[1].name})")
                value = min(max(value, low), high)
            values[row.attribute] = value
        for interval, timeout in _HEARTBEATS:
            if not stored and values[interval.attribute] >= values[timeout.attribute]:
                raise ConfigError(f"{timeout.name} must be greater than {interval.name}")


GROUP_SETTINGS: Mapping[str, Setting[Any]] = table_of(GroupConfig)

_HEARTBEATS = [(GroupConfig.consumer_heartbeat_interval_ms, GroupConfig.consumer_session_timeout_ms)]
