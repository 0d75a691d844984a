"""The broker's own log of typed records, which decides which topics exist.

A record's key is `<kind>/<name>` and its value is JSON. Every change is synced before its request is answered.
"""

from collections import defaultdict
from typing import Generic, TypeVar

import msgspec

from kbroker.broker.journal import Journal

RecordT = TypeVar("RecordT", bound=msgspec.Struct)


class MetadataTable(Generic[RecordT]):
    """The records of one kind."""

    def __init__(self, journal: Journal, kind: str) -> None:
        self._journal = journal
        self._kind = kind

    def store(self, name: str, record: RecordT | None) -> None:
        """None deletes."""
        value = None if record is None else msgspec.json.encode(record)
        self._journal.append([(f"{self._kind}/{name}".encode(), value)])


class MetadataLog:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._replayed: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        for record in journal.replay():
            kind, _, name = (record.key or b"").decode().partition("/")
            if record.value is None:
                self._replayed[kind].pop(name, None)
            else:
                self._replayed[kind][name] = record.value

    def open_table(self, kind: str, record_type: type[RecordT]) -> tuple[MetadataTable[RecordT], dict[str, RecordT]]:
        """For the one owner of a kind, at start-up: its table, and the records that it holds by name."""
        stored = self._replayed.pop(kind, {})
        records = {name: msgspec.json.decode(value, type=record_type) for name, value in stored.items()}
        return MetadataTable(self.journal, kind), records
