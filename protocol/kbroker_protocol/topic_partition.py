"""Names one partition of a topic. Both types compare and hash as the plain tuple does."""

from collections.abc import Iterable
from typing import NamedTuple


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        """As Kafka prints it, and as the partition's folder is named."""
        return f"{self.topic}-{self.partition}"


class TopicIdPartition(NamedTuple):
    """For where a topic must not be mistaken for a later one of the same name."""

    topic_id: bytes
    partition: int


def by_topic(partitions: Iterable[TopicIdPartition]) -> list[tuple[bytes, list[int]]]:
    """Each topic's id with its indexes, all sorted."""
    indexes: dict[bytes, list[int]] = {}
    for topic_id, index in sorted(partitions):
        indexes.setdefault(topic_id, []).append(index)
    return list(indexes.items())
