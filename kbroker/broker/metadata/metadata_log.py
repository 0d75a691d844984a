"""The broker's own log of typed records, which decides which topics exist.

A record's key is `<kind>/<name>` and its value is JSON. Every change is synced before its request is answered.
"""

from collections import defaultdict
from typing import Generic, TypeVar

import msgspec

from kbroker.broker.metadata.journal import Journal
from kbroker.broker.runtime.safe_writes import Pending
from kbroker.topics.catalog import TopicRecord
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.records import read_records
from kbroker_storage.folders.log_manager import LogManager, TopicPartition

TOPIC_KIND = "topic"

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


StoredRecords = dict[str, dict[str, bytes]]
"""The latest value of each record, by kind and name."""


def check_data(logs: LogManager) -> StoredRecords:
    """Replays the metadata log and checks the logs that it lists, changing no file. Raises DataFolderError."""
    stored: StoredRecords = defaultdict(dict)
    for header, batch in logs.read_metadata():
        for record in () if header.is_control else read_records(batch):
            kind, _, name = (record.key or b"").decode().partition("/")
            if record.value is None:
                stored[kind].pop(name, None)
            else:
                stored[kind][name] = record.value
    topic_ids: dict[TopicPartition, bytes] = {}
    for name, value in stored[TOPIC_KIND].items():
        topic = msgspec.json.decode(value, type=TopicRecord)
        topic_ids |= {TopicPartition(name, index): topic.topic_id for index in range(topic.partition_count)}
    logs.check_logs(topic_ids, journals=INTERNAL_TOPICS)
    return stored


class MetadataLog:
    def __init__(self, journal: Journal, stored: StoredRecords) -> None:
        self.replica = journal.replica
        self._journal = journal
        self._replayed = stored

    def when_safe(self) -> Pending | None:
        return self.replica.when_safe()

    def when_synced(self) -> Pending | None:
        """Unlike `when_safe`, it tries again after a sync that failed."""
        return self.replica.when_synced() if self.replica.log.unsynced_messages else None

    def open_table(self, kind: str, record_type: type[RecordT]) -> tuple[MetadataTable[RecordT], dict[str, RecordT]]:
        """For the one owner of a kind, at start-up: its table, and the records that it holds by name."""
        stored = self._replayed.pop(kind, {})
        records = {name: msgspec.json.decode(value, type=record_type) for name, value in stored.items()}
        return MetadataTable(self._journal, kind), records
