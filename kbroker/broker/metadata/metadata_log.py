"""The broker's own log of typed records, which decides which topics exist.

A record's key is `<kind>/<name>` and its value is JSON. Every change is synced before its request is answered.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

import msgspec

from kbroker.broker.metadata.journal import Journal
from kbroker.broker.runtime.safe_writes import Pending
from kbroker.controller.partition_state import PartitionState
from kbroker.topics.catalog import TopicRecord
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.records import read_records
from kbroker_storage.folders.log_manager import LogManager, TopicPartition

TOPIC_KIND = "topic"
PARTITION_KIND = "partition"

Entry = tuple[bytes, bytes | None]
RecordT = TypeVar("RecordT", bound=msgspec.Struct)


class MetadataTable(Generic[RecordT]):
    """The records of one kind."""

    def __init__(self, journal: Journal, kind: str) -> None:
        self._journal = journal
        self._kind = kind

    def store(self, name: str, record: RecordT | None, along_with: Sequence[Entry] = ()) -> None:
        """None deletes. All is stored in one batch, so a crash leaves all of it or none."""
        self._journal.append([self.entry(name, record), *along_with])

    def store_all(self, records: Mapping[str, RecordT]) -> None:
        self._journal.append([self.entry(name, record) for name, record in records.items()])

    def entry(self, name: str, record: RecordT | None) -> Entry:
        return f"{self._kind}/{name}".encode(), None if record is None else msgspec.json.encode(record)


StoredRecords = dict[str, dict[str, bytes]]
"""The latest value of each record, by kind and name."""


def read_metadata(logs: LogManager) -> StoredRecords:
    """Replays the metadata log, changing no file. Raises DataFolderError."""
    stored: StoredRecords = defaultdict(dict)
    for header, batch in logs.read_metadata():
        for record in () if header.is_control else read_records(batch):
            kind, _, name = (record.key or b"").decode().partition("/")
            if record.value is None:
                stored[kind].pop(name, None)
            else:
                stored[kind][name] = record.value
    return stored


def check_logs(logs: LogManager, stored: StoredRecords, node_id: int) -> None:
    """Checks the logs that a node should have, changing no file. Raises DataFolderError."""
    topic_ids: dict[TopicPartition, bytes] = {}
    for name, value in stored[TOPIC_KIND].items():
        topic = msgspec.json.decode(value, type=TopicRecord)
        for index in range(topic.partition_count):
            partition = TopicPartition(name, index)
            state = stored[PARTITION_KIND].get(str(partition))
            if state is None or node_id in msgspec.json.decode(state, type=PartitionState).replicas:
                topic_ids[partition] = topic.topic_id
    logs.check_logs(topic_ids, journals=INTERNAL_TOPICS)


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
        """For the one owner of a kind, once: its table, and the records that it holds by name."""
        stored = self._replayed.pop(kind, {})
        records = {name: msgspec.json.decode(value, type=record_type) for name, value in stored.items()}
        return MetadataTable(self._journal, kind), records
