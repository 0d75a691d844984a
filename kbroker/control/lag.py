"""The two measures of how far a group is behind.

- Records, for tests: those that a consumer could still be given. Counting them reads the log.
- Offsets, for the console and metrics: as in Kafka's tools, transaction markers and compacted records count too.

`kbroker groups` also counts offsets. It is a client of any Kafka broker, so it subtracts the ones that it is told.
"""

from collections.abc import Iterator

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control.groups import committed_offsets, share_partitions, subscriptions
from kbroker.control.pacing import Pace
from kbroker.control.records import count_records, records_in
from kbroker_protocol.topic_partition import TopicPartition


def positions(cluster: Cluster, group_id: str) -> Iterator[tuple[TopicPartition, Partition, int]]:
    """Each partition of the topics that the group subscribes to or has committed on, with its commit or else 0."""
    committed = committed_offsets(cluster, group_id)
    for name in sorted(subscriptions(cluster, group_id) | {name for name, _ in committed}):
        topic = cluster.topics.find(name)
        for index, partition in enumerate(topic.partitions if topic else ()):
            place = TopicPartition(name, index)
            yield place, partition, committed.get(place, 0)


async def record_lags(cluster: Cluster, group_id: str) -> dict[TopicPartition, int]:
    pace, shares, lags = Pace(cluster), share_partitions(cluster, group_id), {}
    async for place, partition, offset in pace.each(positions(cluster, group_id)):
        lags[place] = await count_records(pace, partition, range(offset, partition.last_stable_offset))
        if share := shares.get(place):
            async for record in records_in(pace, partition, range(offset, share.window.end_offset)):
                # The window may have moved on in a pause.
                lags[place] -= record.offset < share.window.start_offset or share.window.is_finished(record.offset)
            lags[place] = max(lags[place], 0)
    return lags


async def has_caught_up(cluster: Cluster, group_id: str) -> bool:
    """A group that reads nothing yet has not."""
    pace, reads_any = Pace(cluster), False
    async for _, partition, offset in pace.each(positions(cluster, group_id)):
        if await count_records(pace, partition, range(offset, partition.last_stable_offset), enough=1):
            return False
        reads_any = True
    return reads_any


def offsets_beyond(partition: Partition, offset: int) -> int:
    return max(0, partition.high_watermark - max(offset, partition.log.log_start_offset))


def offset_lags(cluster: Cluster, group_id: str) -> Iterator[tuple[TopicPartition, int]]:
    finished = {place: share.window.finished_count for place, share in share_partitions(cluster, group_id).items()}
    for place, partition, offset in positions(cluster, group_id):
        yield place, offsets_beyond(partition, offset) - finished.get(place, 0)
