"""Topics that must exist before the broker is ready, as a flag or a variable spells them."""

import re

import msgspec

from kbroker.config.entry import shorten
from kbroker.config.value_types import Int

_COUNT = Int(at_least=1)
_POLICY_COMMA = r"(?<=[:=]compact),delete\b(?!:)|(?<=[:=]delete),compact\b(?!:)"


class StartupTopic(msgspec.Struct, frozen=True):
    name: str
    partition_count: int | None
    origin: str
    configs: dict[str, str] = {}
    replication_factor: int | None = None
    is_optional: bool = False
    """Whether the broker starts without it, if it cannot be created."""


def parse_topic_flag(text: str) -> StartupTopic:
    """Raises ValueError."""
    name, *fields = text.split(":", 2)
    try:
        return _topic(name, [_COUNT.parse(field) for field in fields], "--topic", {})
    except ValueError:
        expected = "NAME or NAME:PARTITIONS, such as orders:3, or NAME:PARTITIONS:REPLICAS"
        raise ValueError(f"expected {expected}, and got {text!r}") from None


def parse_topic_list(text: str, separators: str, variable: str, warnings: list[str]) -> list[StartupTopic]:
    """Items are `name:partitions:replicas:cleanup.policy`, and may end early. A line break always ends one.

    Wurstmeister's image pastes an item into a `kafka-topics` command, so options may follow. It starts
    even if that command fails.
    """
    separators = separators.strip("\"'") or separators
    items = re.split(f"(?!{_POLICY_COMMA})[{re.escape(separators)}\r\n]", text)
    topics: list[StartupTopic] = []
    for item in filter(None, map(str.strip, items)):
        try:
            topics.append(_parse_item(item, variable))
        except ValueError:
            warnings.append(
                f"{variable}: {shorten(item)!r} is not created: expected NAME:PARTITIONS:REPLICAS[:CLEANUP_POLICY], "
                "such as orders:3:1,users:1:1:compact"
            )
    return topics


def _parse_item(item: str, variable: str) -> StartupTopic:
    head, *options = re.split(r"\s+--", item)
    name, *fields = (field.strip() for field in head.split(":", 3))
    if ":" in "".join(fields):
        raise ValueError(item)
    configs = {"cleanup.policy": fields[2]} if any(fields[2:]) else {}
    for option in options:
        if setting := re.fullmatch(r"""config[=\s]+['"]?([\w.]+)=(.*?)['"]?""", option):
            configs[setting[1]] = setting[2]
        elif option not in ("if-not-exists", "force"):
            raise ValueError(option)
    topic = _topic(name, [_COUNT.parse(field) for field in fields[:2]], variable, configs)
    return msgspec.structs.replace(topic, is_optional=True)


def _topic(name: str, counts: list[int], origin: str, configs: dict[str, str]) -> StartupTopic:
    partition_count, replication_factor, *_ = *counts, None, None
    return StartupTopic(name, partition_count, origin, configs, replication_factor)
