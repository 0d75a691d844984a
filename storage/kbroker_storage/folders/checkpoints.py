"""Kafka's checkpoint files, for the tools and people that look into a data folder.

They are reports, and are never read or synced. What recovery needs is kept in each partition's own folder, where it
cannot outlive its topic or stay behind in a move.
"""

from collections.abc import Iterator

from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.log.partition_log import PartitionLog

_VERSION = 0


class Checkpoints:
    """Of one data folder."""

    def __init__(self) -> None:
        self._synced: list[str] = []
        self._ends: list[str] = []
        self._starts: list[str] = []
        self._cleaned: list[str] = []

    def add(self, place: TopicPartition, log: PartitionLog) -> None:
        name = f"{place.topic} {place.partition}"
        self._synced.append(f"{name} {log.recovery_point}\n")
        self._ends.append(f"{name} {log.log_end_offset}\n")
        if log.log_start_offset:
            self._starts.append(f"{name} {log.log_start_offset}\n")
        if log.progress.cleaner_offset:
            self._cleaned.append(f"{name} {log.cleaner_offset}\n")

    def files(self) -> Iterator[tuple[str, bytes]]:
        """The name and content of each."""
        for name, lines in (
            ("recovery-point-offset-checkpoint", self._synced),
            ("replication-offset-checkpoint", self._ends),
            ("log-start-offset-checkpoint", self._starts),
            ("cleaner-offset-checkpoint", self._cleaned),
        ):
            yield name, f"{_VERSION}\n{len(lines)}\n{''.join(lines)}".encode()
