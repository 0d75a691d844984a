"""The two measures of how far a group is behind.

- Records, for tests: those that a consumer could still be given. Counting them reads the log.
- Offsets, for the console and metrics: as in Kafka's tools, transaction markers and compacted records count too.

`kbroker groups` also counts offsets. It is a client of any Kafka broker, so it subtracts the ones that it is told.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control.consumers.groups import (
    commit_finder,
    committed_topics,
    describe_groups,
    require_coordinator,
    shares_of,
    subscriptions,
)
from kbroker.control.pacing import Pace
from kbroker.control.topics.records import count_records, records_in
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicIdPartition, TopicPartition

if TYPE_CHECKING:
    from kbroker.broker.coordinators.share.state import SharePartition


class Position(NamedTuple):
    place: TopicPartition
    partition: Partition
    committed_offset: int | None
    share: "SharePartition | None"

    @property
    def offset_lag(self) -> int:
        finished_count = self.share.window.finished_count if self.share else 0
        return offsets_beyond(self.partition, self.committed_offset or 0) - finished_count

    def resume_offset(self, fetch_offset: int | None) -> int | None:
        """A commit outranks a fetch, since a client fetches far ahead of what its application has handled."""
        return fetch_offset if self.committed_offset is None else self.committed_offset

    def behind(self, fetch_offset: int | None) -> int | None:
        """Unlike `offset_lag`, it does not assume that a group without a commit is at the start."""
        if self.committed_offset is not None:
            return self.offset_lag
        return None if fetch_offset is None else offsets_beyond(self.partition, fetch_offset)


def positions(cluster: Cluster, group_id: str) -> Iterator[Position]:
    """Each partition of the topics that the group subscribes to or has committed on. The caller may pause."""
    shares = shares_of(cluster, group_id)
    for name in sorted(subscriptions(cluster, group_id) | committed_topics(cluster, group_id)):
        if topic := cluster.topics.find(name):
            commit_of = commit_finder(cluster, group_id, topic)
            for index, partition in enumerate(topic.partitions):
                share = shares.get(TopicIdPartition(topic.topic_id, index)) if shares else None
                yield Position(TopicPartition(name, index), partition, commit_of(index), share)


async def record_lags(cluster: Cluster, group_id: str) -> dict[TopicPartition, int]:
    pace, lags = Pace(cluster), {}
    async for place, partition, committed_offset, share in pace.each(positions(cluster, group_id)):
        offset = committed_offset or 0
        lags[place] = await count_records(pace, partition, range(offset, partition.last_stable_offset))
        if share:
            async for record in records_in(pace, partition, range(offset, share.window.end_offset)):
                # The window may have moved on in a pause.
                lags[place] -= record.offset < share.window.start_offset or share.window.is_finished(record.offset)
            lags[place] = max(lags[place], 0)
    return lags


async def total_record_lag(cluster: Cluster, group_id: str) -> int:
    """Raises KafkaError if there is no such group."""
    require_coordinator(cluster, group_id)
    if cluster.groups.find(group_id) is None:
        message = f"group {group_id!r} does not exist ({describe_groups(cluster)}); wait for it first"
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, message)
    return sum((await record_lags(cluster, group_id)).values())


async def has_caught_up(cluster: Cluster, group_id: str) -> bool:
    """A group that reads nothing yet has not."""
    pace, reads_any = Pace(cluster), False
    async for _, partition, offset, _ in pace.each(positions(cluster, group_id)):
        if await count_records(pace, partition, range(offset or 0, partition.last_stable_offset), enough=1):
            return False
        reads_any = True
    return reads_any


def offsets_beyond(partition: Partition, offset: int) -> int:
    return max(0, partition.high_watermark - max(offset, partition.log.log_start_offset))


def offset_lags(cluster: Cluster, group_id: str) -> Iterator[tuple[TopicPartition, int]]:
    return ((position.place, position.offset_lag) for position in positions(cluster, group_id))
