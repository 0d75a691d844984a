"""Which broker settings a client may change while the broker runs.

`dynamic_names.txt` gives the type and name of each that Kafka lets change. Those that the table lacks have Kafka's
default beside them. They have no effect here, and are stored and read back, so that a production script runs as it is.
The file leaves out listeners, TLS and logins, where a change that seemed to work would claim more security.
"""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from kbroker.config.broker import BROKER_SETTINGS, BrokerConfig
from kbroker.config.entry import Entry
from kbroker.config.setting import Setting
from kbroker.config.value_types import Boolean, Double, Int, ListOf, Long, Text, ValueType

# Read now, since only an import is sure to find a descriptor to read them with.
_DYNAMIC_NAMES = Path(__file__).with_name("dynamic_names.txt").read_bytes().decode()
_KAFKA_NAMES = Path(__file__).with_name("kafka_names.txt").read_bytes().decode()
_CHECKED_TYPES: Mapping[str, ValueType[object]] = {
    "SHORT": Int(at_least=-(2**15), at_most=2**15 - 1),
    **{each.kafka_type: each for each in (Boolean(), Int(), Long(), Double())},
}
_FOR_ONE_LISTENER = (
    r"listener\.name\.[^.]+\.(sasl\..+|max\.connections|max\.connection\.creation\.rate|num\.network\.threads)"
)


class DynamicSetting(msgspec.Struct, frozen=True):
    kafka_type: str
    default: str | None


@cache
def dynamic_settings() -> Mapping[str, DynamicSetting]:
    rows = ((kafka_type, *rest.partition("=")) for kafka_type, rest in map(str.split, _DYNAMIC_NAMES.splitlines()))
    return {name: DynamicSetting(kafka_type, default if has else None) for kafka_type, name, has, default in rows}


@cache
def editable_settings() -> Mapping[str, Setting[Any]]:
    """The table, and the lists that it lacks, since a client may add to those too."""
    lists = {name: each.default for name, each in dynamic_settings().items() if each.kafka_type == "LIST"}
    return {**{name: Setting(name, ListOf(Text()), default, "") for name, default in lists.items()}, **BROKER_SETTINGS}


def find_dynamic(name: str) -> DynamicSetting | None:
    """Also under a listener's prefix."""
    prefixed = re.fullmatch(_FOR_ONE_LISTENER, name)
    return dynamic_settings().get(prefixed[1] if prefixed else name)


def is_read_only(name: str) -> bool:
    """A name that nobody knows is not: Kafka keeps it for plug-ins."""
    is_known = name in BROKER_SETTINGS or name in _kafka_names() or name.startswith("listener.name.")
    return is_known and find_dynamic(name) is None


def is_per_broker(name: str) -> bool:
    """Whether Kafka refuses it as a default for the cluster."""
    return find_dynamic(name) is not None and (name == "cordoned.log.dirs" or ".sasl." in f".{name}")


def check_dynamic_values(config: BrokerConfig, values: Mapping[str, str]) -> None:
    """Raises ConfigError unless the broker could have started with these on top of its own settings."""
    entries = [Entry(name, value) for name, value in values.items()]
    config.with_entries(*entries)
    for entry in entries:
        if (found := find_dynamic(entry.name)) and (value_type := _CHECKED_TYPES.get(found.kafka_type)):
            Setting(entry.name, value_type, None, "").parse(entry)


@cache
def _kafka_names() -> frozenset[str]:
    return frozenset(_KAFKA_NAMES.split())
