"""Finds a partition's replicas and a key's coordinator, and says what keeps a partition from being in sync."""

from collections.abc import Iterator
from functools import partial

from kbroker.broker.cluster import Cluster
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.batch_work import BatchWork
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.control.pacing import Pace
from kbroker.control.wording import counted, listed_in_order, quoted
from kbroker_protocol.errors import ErrorCode, KafkaError, NeedsTime
from kbroker_storage.log.log_reader import TimestampOffset


def find_partition(cluster: Cluster, topic_name: str, index: int) -> Partition:
    """Raises KafkaError."""
    if (topic := cluster.topics.find(topic_name)) is None:
        message = f"Topic {quoted(topic_name)} does not exist ({describe_topics(cluster)}); create it first."
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    return partition_of(topic, index)


def partition_of(topic: Topic, index: int) -> Partition:
    """Raises KafkaError."""
    if not 0 <= index < topic.partition_count:
        message = f"Topic {topic.name!r} has partitions 0 to {topic.partition_count - 1}, and no partition {index}."
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    return topic.partitions[index]


def coordinating_partition(cluster: Cluster, internal_topic: str, key: str) -> Partition:
    """Its leader is the key's coordinator. As FindCoordinator does, this creates the topic. Raises KafkaError."""
    topic = cluster.internal_topics[internal_topic]
    return topic.ensure().partitions[topic.partition_for(key)]


def leader_of(cluster: Cluster, partition: Partition) -> Replica:
    """Raises KafkaError, which names the brokers that could lead, if there is none."""
    if not partition.has_leader:
        raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE, f"{describe_leaderless(cluster, partition)}.")
    return partition.leader


async def offset_for_time(cluster: Cluster, partition: Partition, time_ms: int) -> int:
    """Of the first record at or after the time, or else the high watermark. Raises KafkaError."""
    pace, work = Pace(cluster), BatchWork[TimestampOffset | None](cluster.batch_thread)

    def look_up() -> TimestampOffset | None:
        return partition.leader.log.offset_for_time(time_ms, partial(work.result_of, key=partition))

    while True:
        try:
            found = await pace.once_indexed(look_up)
            return found.offset if found else partition.high_watermark
        except NeedsTime:
            await work.pending


def replica_on(cluster: Cluster, partition: Partition, node_id: int) -> Replica | None:
    return cluster.links.nodes[node_id].replicas.find(partition.topic.topic_id, partition.name.partition)


def describe_topics(cluster: Cluster) -> str:
    names = [topic.name for topic in cluster.topics if not topic.is_internal]
    return f"the topics are {listed_in_order(names)}" if names else "there are none"


def describe_leaderless(cluster: Cluster, partition: Partition) -> str:
    state = partition.state
    complete = state.in_sync or state.eligible or (state.last_leader,)
    awaited = " or ".join(describe_node(cluster, each) for each in complete if each in cluster.links.nodes)
    return f"{partition.name} has no leader; it waits for {awaited or 'an unclean election'}"


def describe_node(cluster: Cluster, node_id: int) -> str:
    links = cluster.links
    if not links.nodes[node_id].is_running:
        return f"broker {node_id} (not running)"
    if node_id in links.isolated:
        return f"broker {node_id} (isolated)"
    return f"broker {node_id} (replication held)" if node_id in links.held else f"broker {node_id}"


def shortfalls(cluster: Cluster, partition: Partition, end_offset: int | None = None) -> Iterator[str]:
    """Nothing once every replica is in the in-sync set, and has committed up to the offset or the leader's end."""
    if not partition.has_leader:
        yield describe_leaderless(cluster, partition)
        return
    leader, state = partition.leader, partition.state
    wanted = leader.log.log_end_offset if end_offset is None else end_offset
    replicas = {node_id: replica_on(cluster, partition, node_id) for node_id in state.replicas}
    is_whole = True
    for node_id, replica in replicas.items():
        missing = wanted - (replica.log.log_end_offset if replica else 0)
        problems = [] if node_id in state.in_sync else ["out of the in-sync set"]
        problems += [f"{counted(missing, 'offset')} behind {describe_node(cluster, leader.node_id)}"] * (missing > 0)
        if problems:
            is_whole = False
            yield f"{partition.name} on {describe_node(cluster, node_id)} is {' and '.join(problems)}"
    for node_id, replica in replicas.items() if is_whole else ():
        if replica and replica.high_watermark < wanted:
            place = f"{partition.name} on {describe_node(cluster, node_id)}"
            yield f"{place} has its high watermark at {replica.high_watermark}, not {wanted}"
