"""From records to the batches of each partition, for whoever writes them: a producer, or a seed file.

What a topic is sure to refuse is refused here, one record at a time, before any later record has been written.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kbroker.client.errors import NoSuchPartition
from kbroker_protocol.batch import HEADER_BYTES
from kbroker_protocol.partitioner import partition_for_key
from kbroker_protocol.records import Record, build_batch

TARGET_BATCH_BYTES = 256 * 1024
# The most that lengths and deltas add.
_RECORD_OVERHEAD_BYTES = 36
_HEADER_OVERHEAD_BYTES = 10

Numbered = tuple[int, Record]
"""A record, after the number that its source knows it by."""


class Placement:
    def __init__(self, topic: str, partition_count: int, *, max_message_bytes: int, compacted: bool) -> None:
        self._topic = topic
        self.partition_count = partition_count
        self._max_message_bytes = max_message_bytes
        self._compacted = compacted
        self._waiting: defaultdict[int, list[Numbered]] = defaultdict(list)
        self._keyless_partition = 0

    def add(self, number: int, record: Record, partition: int | None) -> None:
        """Raises ValueError, with the reason."""
        if record.key is None and self._compacted:
            raise ValueError(f"topic '{self._topic}' is compacted, so every record needs a key")
        limit_bytes = self._max_message_bytes
        if HEADER_BYTES + size_at_most(record) > limit_bytes and (size := len(build_batch([record]))) > limit_bytes:
            raise ValueError(
                f"the record takes {size:,} bytes, and topic '{self._topic}' has max.message.bytes={limit_bytes}"
            )
        if partition is None:
            key = record.key
            partition = self._keyless_partition if key is None else partition_for_key(key, self.partition_count)
        elif partition >= self.partition_count:
            raise NoSuchPartition(self._topic, partition, self.partition_count)
        self._waiting[partition].append((number, record))

    def drain(self) -> Iterator[tuple[int, Sequence[Numbered]]]:
        """All that was added, as a partition and the records of one batch at a time."""
        waiting, self._waiting = self._waiting, defaultdict(list)
        # As with Java's producer, records without keys stay together for a while, and so in order.
        self._keyless_partition = (self._keyless_partition + 1) % self.partition_count
        room_bytes = min(TARGET_BATCH_BYTES, self._max_message_bytes - HEADER_BYTES)
        for partition, records in waiting.items():
            first, used_bytes = 0, 0
            for index, (_, record) in enumerate(records):
                size_bytes = size_at_most(record)
                if used_bytes + size_bytes > room_bytes and index > first:
                    yield partition, records[first:index]
                    first, used_bytes = index, 0
                used_bytes += size_bytes
            yield partition, records[first:]


def size_at_most(record: Record) -> int:
    size_bytes = _RECORD_OVERHEAD_BYTES + len(record.key or b"") + len(record.value or b"")
    for name, value in record.headers:
        size_bytes += _HEADER_OVERHEAD_BYTES + len(name.encode()) + len(value or b"")
    return size_bytes
