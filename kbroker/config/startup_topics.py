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


def parse_topic_flag(text: str) -> StartupTopic:
    """Raises ValueError."""
    name, colon, count = text.partition(":")
    try:
        return StartupTopic(name, _COUNT.parse(count) if colon else None, "--topic")
    except ValueError:
        raise ValueError(f"expected NAME or NAME:PARTITIONS, such as orders:3, and got {text!r}") from None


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
    return StartupTopic(name, counts[0] if counts else None, variable, configs)
