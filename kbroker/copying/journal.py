"""What has been copied, kept in a topic of the target, so that it lasts exactly as long as the copies do.

A claim says where a topic's copy began. An entry describes one batch, and is written before that batch. A batch is
appended whole or not at all, so the end of its partition tells whether the last entry came true. The entries are also
the map from the source's offsets to the target's, which stays true whatever either side compacts later.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import msgspec

from kbroker.client.admin import topics
from kbroker.client.admin.topics import Topic
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError
from kbroker.client.records.consumer import Consumer
from kbroker.client.records.producer import Producer
from kbroker_protocol.records import Record, build_batch

JOURNAL_TOPIC = "_kbroker_copy"
_SETTINGS = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "max.message.bytes": str(2**20),
}


class Claim(msgspec.Struct, tag="claim"):
    origin: str
    """The ids of the source's cluster and topic."""
    selection: str
    source_starts: dict[int, int]
    """What the selection meant at the time. "The last 100" is not worked out again."""
    target_starts: dict[int, int]
    producer_id: int
    """Every run writes under it, so the target drops a batch that an earlier run still had on its way."""


class Entry(msgspec.Struct, tag="batch"):
    producer_id: int
    partition: int
    base_offset: int
    source_runs: list[tuple[int, int]]
    """The first offset and the length of each stretch without a gap."""
    fingerprints: dict[int, int]
    """Of the first and last records, by their offsets in the target."""
    total_bytes: int
    """Of this batch and all before it in the partition."""

    @classmethod
    def of(cls, records: Sequence[Record], claim: Claim, partition: int, base_offset: int, total_bytes: int) -> Self:
        runs: list[tuple[int, int]] = []
        for record in records:
            first, length = runs.pop() if runs and sum(runs[-1]) == record.offset else (record.offset, 0)
            runs.append((first, length + 1))
        fingerprints = {base_offset + index: fingerprint(records[index]) for index in (0, len(records) - 1)}
        return cls(claim.producer_id, partition, base_offset, runs, fingerprints, total_bytes)

    @property
    def end_offset(self) -> int:
        return self.base_offset + sum(length for _, length in self.source_runs)

    @property
    def source_end_offset(self) -> int:
        return sum(self.source_runs[-1])

    def translate(self, source_offset: int) -> int:
        """The target's offset of the first record at or after this one."""
        return self.base_offset + sum(min(max(source_offset - first, 0), length) for first, length in self.source_runs)


class Commit(msgspec.Struct, tag="commit"):
    """Is written before a group is given these offsets. Any others that it has are its own consumers' work."""

    group: str
    offsets: dict[int, int]


Line = Claim | Entry | Commit


def fingerprint(record: Record) -> int:
    return zlib.crc32(build_batch([record]))


class Journal:
    """Its records are keyed by the id of the target's topic, so a topic that is made again starts afresh."""

    def __init__(self, target: ClusterConnection) -> None:
        self._target = target
        self._producer: Producer | None = None

    def add(self, topic: Topic, line: Line) -> None:
        if self._producer is None:
            if not topics.find(self._target, [JOURNAL_TOPIC]):
                topics.create(self._target, JOURNAL_TOPIC, 1, _SETTINGS)
            self._producer = Producer(self._target, topics.get_with_leaders(self._target, JOURNAL_TOPIC))
        self._producer.placement.add(0, Record(topic.topic_id.hex().encode(), msgspec.json.encode(line)), 0)
        self._producer.flush()

    def claim_on(self, topic: Topic) -> Claim | None:
        latest = None
        for line in self._read(topic):
            if isinstance(line, Claim):
                latest = line
        return latest

    def commits(self, topic: Topic) -> defaultdict[str, set[tuple[int, int]]]:
        """By group, each partition and offset that it has been given since the latest claim."""
        given: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)
        for line in self._read(topic):
            if isinstance(line, Claim):
                given.clear()
            elif isinstance(line, Commit):
                given[line.group].update(line.offsets.items())
        return given

    def written(self, topic: Topic, claim: Claim, ends: Mapping[int, int]) -> Iterator[Entry]:
        """The entries that came true, in each partition's order. `ends` are the end offsets of `topic`."""
        # Several runs may have tried a batch at one offset. The one that got there ends where the next batch begins.
        tries_by_end: defaultdict[int, dict[int, Entry]] = defaultdict(dict)
        for entry in self._read(topic):
            if isinstance(entry, Entry) and entry.producer_id == claim.producer_id:
                tries = tries_by_end[entry.partition]
                if entry.base_offset in tries:
                    yield tries[entry.base_offset]
                    tries.clear()
                if all(other.base_offset == entry.base_offset for other in tries.values()):
                    tries[entry.end_offset] = entry
        for partition, tries in tries_by_end.items():
            if ends[partition] in tries:
                yield tries[ends[partition]]

    def _read(self, topic: Topic) -> Iterator[Line]:
        if not topics.find(self._target, [JOURNAL_TOPIC]):
            return
        journal = topics.get_with_leaders(self._target, JOURNAL_TOPIC)
        span = range(journal.partitions[0].start_offset, journal.partitions[0].end_offset)
        key, decoder = topic.topic_id.hex().encode(), msgspec.json.Decoder(Line)
        for _, record in Consumer(self._target, journal, committed=False).read({0: span}):
            if record.key == key:
                try:
                    yield decoder.decode(record.value or b"")
                except msgspec.DecodeError as error:
                    where = f"offset {record.offset} of the target's topic '{JOURNAL_TOPIC}'"
                    raise ClientError(f"cannot read {where} ({error}); delete topic '{topic.name}' there") from None
