"""Telling a misspelt name from a Kafka setting that has no meaning here.

`kafka_names.txt` holds the name of every broker setting of Kafka 3 and 4, so it need not change when the table grows.
"""

from collections.abc import Collection, Iterable
from pathlib import Path

from kbroker.config.entry import Entry, shorten, suggest
from kbroker.config.topic import TOPIC_SETTINGS

# Families whose members are named by the user, a plug-in or a vendor.
_OPEN_PREFIXES = ("listener.name.", "config.providers.", "rlmm.config.", "rsm.config.", "confluent.", "metrics.")
_INSTEAD_OF = {
    **dict.fromkeys(("port", "host.name"), "listeners"),
    **dict.fromkeys(("advertised.port", "advertised.host.name"), "advertised.listeners"),
    "data.dir": "log.dirs",
}


def warn_of_unknown(entries: Iterable[Entry], table_names: Collection[str]) -> list[str]:
    """One line for each entry that neither the table nor Kafka knows. None shows a value, which may be a secret."""
    strangers = [entry for entry in entries if entry.name not in table_names]
    if not strangers:
        return []
    known = {*table_names, *Path(__file__).with_name("kafka_names.txt").read_text(encoding="ascii").split()}
    return [
        entry.locate(f"unknown setting {shorten(entry.name)!r} is ignored{_advice(entry.name, known)}")
        for entry in strangers
        if entry.name not in known and not entry.name.startswith(_OPEN_PREFIXES)
    ]


def _advice(name: str, known: Collection[str]) -> str:
    if name in _INSTEAD_OF:
        return f"; use {_INSTEAD_OF[name]}"
    topic_setting = TOPIC_SETTINGS.get(name)
    if topic_setting and topic_setting.synonyms:
        return f"; that is a topic's setting, and the broker's is {topic_setting.synonyms[0].name}"
    return suggest(name, known)
