"""Committed offsets, which groups of every protocol share, and those that still wait in a transaction.

They change only when a record or a marker is applied. Of two offsets for one partition, the one whose record comes
later in the log wins, whenever their transactions end: that is the one that compaction keeps.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from kbroker_protocol.messages.group_records import OffsetCommitValue


class GroupOffsets(NamedTuple):
    committed: Mapping[str, Mapping[int, OffsetCommitValue]]
    """By topic name and partition index."""
    is_pending: Callable[[str, int], bool]
    """Whether a transaction that is still open has an offset for this topic and partition."""


class OffsetKey(NamedTuple):
    group_id: str
    topic: str
    partition: int


class _Pending(NamedTuple):
    value: OffsetCommitValue
    is_overtaken: bool = False


class CommittedOffsets:
    def __init__(self) -> None:
        self._by_group: dict[str, dict[str, dict[int, OffsetCommitValue]]] = {}
        # By producer id, in the order of their records.
        self._pending: dict[OffsetKey, dict[int, _Pending]] = {}

    def __iter__(self) -> Iterator[tuple[OffsetKey, OffsetCommitValue]]:
        for group_id in self._by_group:
            yield from self.items_of(group_id)

    def of_group(self, group_id: str) -> GroupOffsets:
        return GroupOffsets(
            self._by_group.get(group_id, {}), lambda topic, index: (group_id, topic, index) in self._pending
        )

    def items_of(self, group_id: str) -> Iterator[tuple[OffsetKey, OffsetCommitValue]]:
        for topic, partitions in self._by_group.get(group_id, {}).items():
            for index, value in partitions.items():
                yield OffsetKey(group_id, topic, index), value

    def items_in(self, topic: str) -> Iterator[tuple[OffsetKey, OffsetCommitValue]]:
        for group_id, by_topic in self._by_group.items():
            for index, value in by_topic.get(topic, {}).items():
                yield OffsetKey(group_id, topic, index), value

    def pending(self) -> Iterator[tuple[OffsetKey, OffsetCommitValue]]:
        for key, by_producer in self._pending.items():
            for each in by_producer.values():
                yield key, each.value

    def holds_any_of(self, group_id: str) -> bool:
        return group_id in self._by_group or any(key.group_id == group_id for key in self._pending)

    def is_committed(self, key: OffsetKey) -> bool:
        return key.partition in self._by_group.get(key.group_id, {}).get(key.topic, ())

    def is_pending(self, key: OffsetKey) -> bool:
        return key in self._pending

    def put(self, key: OffsetKey, value: OffsetCommitValue) -> None:
        self._set(key, value)
        if key in self._pending:
            self._overtake(key, until_producer_id=None)

    def put_pending(self, key: OffsetKey, value: OffsetCommitValue, producer_id: int) -> None:
        by_producer = self._pending.setdefault(key, {})
        by_producer.pop(producer_id, None)
        by_producer[producer_id] = _Pending(value)

    def complete(self, producer_id: int, committed: bool) -> list[tuple[OffsetKey, OffsetCommitValue]]:
        """Ends the producer's transaction, and returns the offsets that took effect."""
        moved = []
        for key in [key for key, by_producer in self._pending.items() if producer_id in by_producer]:
            value, is_overtaken = self._pending[key][producer_id]
            if committed and not is_overtaken:
                self._set(key, value)
                self._overtake(key, until_producer_id=producer_id)
                moved.append((key, value))
            del self._pending[key][producer_id]
            if not self._pending[key]:
                del self._pending[key]
        return moved

    def delete(self, key: OffsetKey) -> None:
        """Pending offsets go too, so that a transaction cannot bring back what was deleted."""
        self._pending.pop(key, None)
        topics = self._by_group.get(key.group_id, {})
        partitions = topics.get(key.topic, {})
        partitions.pop(key.partition, None)
        if not partitions:
            topics.pop(key.topic, None)
        if not topics:
            self._by_group.pop(key.group_id, None)

    def _set(self, key: OffsetKey, value: OffsetCommitValue) -> None:
        self._by_group.setdefault(key.group_id, {}).setdefault(key.topic, {})[key.partition] = value

    def _overtake(self, key: OffsetKey, until_producer_id: int | None) -> None:
        by_producer = self._pending[key]
        for producer_id, earlier in by_producer.items():
            if producer_id == until_producer_id:
                return
            by_producer[producer_id] = _Pending(earlier.value, is_overtaken=True)
