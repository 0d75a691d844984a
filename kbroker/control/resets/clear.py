"""Empties the topics under open clients. All that a client remembers stays true: ids, offsets, sequences, members."""

from kbroker.broker.cluster import Cluster
from kbroker.broker.runtime.safe_writes import wait_until_safe
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.control import brokers
from kbroker.control.consumers import groups
from kbroker.control.consumers.rewinding import move_group
from kbroker.control.pacing import Pace
from kbroker.control.wakeups import Wait
from kbroker.topics.names import SCHEMAS
from kbroker.transactions.events import AbortCause
from kbroker.transactions.transaction import DECIDED, IDLE
from kbroker_protocol.errors import ErrorCode, KafkaError

_TIMEOUT_MS = 15_000


async def clear(cluster: Cluster) -> None:
    """Leaves only the seed's records, with every group before them, and every broker in sync. Raises KafkaError."""
    pace = Pace(cluster)
    await brokers.mend(cluster, "the cluster was cleared")
    await _end_transactions(cluster)
    await _until_safe(cluster, pace)
    # All at one moment, so that a transaction that has begun meanwhile keeps all of its records.
    ends = {each: each.last_stable_offset for each in cluster.topics.partitions() if _is_cleared(each.topic)}
    async for group_id in pace.each([group.group_id for group in cluster.groups.all_groups()]):
        _move_group(cluster, group_id, ends)
    syncs = await pace.collect(
        partition.clear_before(end)
        for partition, end in ends.items()
        if end > partition.cleared_offset and end >= partition.log.log_start_offset and not partition.is_deleted
    )
    await wait_until_safe(*syncs)
    await pace.collect(cluster.seeder.append_again())
    await _until_safe(cluster, pace)


def recall_clears(stopped: Cluster, started: Cluster) -> None:
    """Open consumers outlast a restart, and may still ask for an offset that was cleared."""
    for partition in stopped.topics.partitions():
        same = started.topics.find_partition(partition.name)
        if same and same.topic.topic_id == partition.topic.topic_id:
            same.cleared_offset = min(partition.cleared_offset, same.log.log_start_offset)  # a snapshot goes back


def _is_cleared(topic: Topic) -> bool:
    return not topic.is_internal and topic.name != SCHEMAS


async def _end_transactions(cluster: Cluster) -> None:
    coordinator = cluster.transactions
    names = [each.transactional_id for each in coordinator if each.state not in IDLE]
    for name in names:
        coordinator.abort(name, AbortCause.CLEARED)

    async def have_markers() -> bool:
        return not any(each and each.state in DECIDED for each in map(coordinator.find, names))

    if not await Wait(cluster).until(have_markers, _TIMEOUT_MS / 1000):
        raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, "The markers that end the open transactions cannot be written.")


async def _until_safe(cluster: Cluster, pace: Pace) -> None:
    """Consumers can then see all that is written, and no failover brings anything back."""
    await cluster.replicator.catch_up()
    async for partition in pace.each(list(cluster.topics.partitions())):
        if not partition.is_deleted:
            await wait_until_safe(partition.leader.when_stored(partition.log.log_end_offset))
    await cluster.replicator.catch_up()


def _move_group(cluster: Cluster, group_id: str, ends: dict[Partition, int]) -> None:
    if (group := cluster.groups.find(group_id)) is None:
        return
    names = groups.subscriptions(cluster, group_id) | groups.committed_topics(cluster, group_id)
    for topic in filter(None, map(cluster.topics.find, sorted(names))):
        if offsets := {each.name.partition: ends[each] for each in topic.partitions if each in ends}:
            move_group(cluster, group, topic, offsets)
