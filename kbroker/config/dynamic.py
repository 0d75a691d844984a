"""Which broker settings a client may change while the broker runs.

`dynamic_names.txt` gives the name and type of each that Kafka lets change. Those that the table lacks have no effect
here, and are stored and read back, so that a production script runs as it is. It leaves out listeners, security,
plug-ins and cordoned folders, where a change that seemed to work would mislead.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from kbroker.config.broker import BROKER_SETTINGS, BrokerConfig
from kbroker.config.entry import Entry
from kbroker.config.setting import Setting
from kbroker.config.value_types import Boolean, Double, Int, Long, ValueType

# Read now, since a request may find no descriptor left to read them with.
_DYNAMIC_NAMES = Path(__file__).with_name("dynamic_names.txt").read_bytes().decode()
_KAFKA_NAMES = Path(__file__).with_name("kafka_names.txt").read_bytes().decode()
_CHECKED_TYPES: Mapping[str, ValueType[object]] = {
    each.kafka_type: each for each in (Boolean(), Int(), Long(), Double())
}


@cache
def dynamic_types() -> Mapping[str, str]:
    """Kafka's name for the type of each."""
    return dict(map(str.split, _DYNAMIC_NAMES.splitlines()))


def is_read_only(name: str) -> bool:
    """A name that nobody knows is not: Kafka keeps it for plug-ins."""
    is_known = name in BROKER_SETTINGS or name in _kafka_names() or name.startswith("listener.name.")
    return is_known and name not in dynamic_types()


def check_dynamic_values(config: BrokerConfig, values: Mapping[str, str]) -> None:
    """Raises ConfigError unless the broker could have started with these on top of its own settings."""
    entries = [Entry(name, value) for name, value in values.items()]
    config.with_entries(*entries)
    for entry in entries:
        if value_type := _CHECKED_TYPES.get(dynamic_types().get(entry.name, "")):
            Setting(entry.name, value_type, None, "").parse(entry)


@cache
def _kafka_names() -> frozenset[str]:
    return frozenset(_KAFKA_NAMES.split())
