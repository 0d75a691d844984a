"""Topics that must exist before the broker is ready, as a flag or a variable spells them."""

import msgspec

from kbroker.config.entry import ConfigError, shorten
from kbroker.config.value_types import Int

_COUNT = Int(at_least=1)


class StartupTopic(msgspec.Struct, frozen=True):
    name: str
    partition_count: int | None
    origin: str
    configs: dict[str, str] = {}
    replication_factor: int | None = None


def parse_topic_flag(text: str) -> StartupTopic:
    """Raises ValueError."""
    name, *fields = text.split(":", 2)
    try:
        return _topic(name, [_COUNT.parse(field) for field in fields], "--topic", {})
    except ValueError:
        expected = "NAME or NAME:PARTITIONS, such as orders:3, or NAME:PARTITIONS:REPLICAS"
        raise ValueError(f"expected {expected}, and got {text!r}") from None


def parse_topic_list(text: str, separator: str, variable: str) -> list[StartupTopic]:
    """Items are `name:partitions:replicas:cleanup.policy`, and may end early. A line break always ends one."""
    items = [item.strip() for line in text.splitlines() for item in line.split(separator)]
    topics: list[StartupTopic] = []
    for item in filter(None, items):
        if item in ("compact", "delete") and topics and topics[-1].configs:
            topics[-1].configs["cleanup.policy"] += f",{item}"  # the comma was the policy's own
        else:
            topics.append(_parse_item(item, variable))
    return topics


def _parse_item(item: str, variable: str) -> StartupTopic:
    name, *fields = (field.strip() for field in item.split(":", 3))
    try:
        counts = [_COUNT.parse(field) for field in fields[:2]]
        if ":" in "".join(fields):
            raise ValueError(item)
    except ValueError:
        raise ConfigError(
            f"{variable}: expected NAME:PARTITIONS:REPLICAS[:CLEANUP_POLICY], such as orders:3:1,users:1:1:compact, "
            f"and got {shorten(item)!r}"
        ) from None
    configs = {"cleanup.policy": fields[2]} if any(fields[2:]) else {}
    return _topic(name, counts, variable, configs)


def _topic(name: str, counts: list[int], origin: str, configs: dict[str, str]) -> StartupTopic:
    partition_count, replication_factor, *_ = *counts, None, None
    return StartupTopic(name, partition_count, origin, configs, replication_factor)
