"""Committed offsets, which groups of every protocol share. They change only when a record is applied."""

from collections.abc import Iterator, Mapping

from kbroker_protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue

GroupOffsets = Mapping[str, Mapping[int, OffsetCommitValue]]
"""One group's offsets, by topic name and partition index."""


class CommittedOffsets:
    def __init__(self) -> None:
        self._by_group: dict[str, dict[str, dict[int, OffsetCommitValue]]] = {}

    def __iter__(self) -> Iterator[tuple[OffsetCommitKey, OffsetCommitValue]]:
        for group_id, topics in self._by_group.items():
            for topic, partitions in topics.items():
                for index, value in partitions.items():
                    yield OffsetCommitKey(group_id, topic, index), value

    def of_group(self, group_id: str) -> GroupOffsets:
        return self._by_group.get(group_id, {})

    def put(self, key: OffsetCommitKey, value: OffsetCommitValue) -> None:
        self._by_group.setdefault(key.group, {}).setdefault(key.topic, {})[key.partition] = value

    def delete(self, key: OffsetCommitKey) -> None:
        topics = self._by_group.get(key.group, {})
        partitions = topics.get(key.topic, {})
        partitions.pop(key.partition, None)
        if not partitions:
            topics.pop(key.topic, None)
        if not topics:
            self._by_group.pop(key.group, None)
