"""Kafka's checkpoint files, for the tools and people that look into a data folder.

They are reports, and are never read or synced. What recovery needs is kept in each partition's own folder, where it
cannot outlive its topic or stay behind in a move.
"""

from collections.abc import Iterator, Mapping

from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.log.partition_log import PartitionLog

_VERSION = 0


def offset_checkpoints(logs: Mapping[TopicPartition, PartitionLog]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file, for a data folder that holds `logs`."""
    files = {
        "recovery-point-offset-checkpoint": {place: log.recovery_point for place, log in logs.items()},
        "replication-offset-checkpoint": {place: log.log_end_offset for place, log in logs.items()},
        "log-start-offset-checkpoint": {
            place: log.log_start_offset for place, log in logs.items() if log.log_start_offset
        },
        "cleaner-offset-checkpoint": {
            place: log.cleaner_offset for place, log in logs.items() if log.progress.cleaner_offset
        },
    }
    for name, offsets in files.items():
        entries = "".join(f"{topic} {partition} {offset}\n" for (topic, partition), offset in offsets.items())
        yield name, f"{_VERSION}\n{len(offsets)}\n{entries}".encode()
