"""Likely causes that only a cluster has: what keeps a partition from working, and what a failover left behind."""

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import PartitionChanged
from kbroker.broker.topics.topic import Partition
from kbroker.control.topics.partitions import describe_leaderless, describe_node, replica_on
from kbroker.control.wording import counted, joined
from kbroker.controller.elections import is_unclean
from kbroker.controller.partition_state import NO_LEADER, without
from kbroker.topics.names import CONSUMER_OFFSETS, TRANSACTION_STATE

_COORDINATED = {CONSUMER_OFFSETS: "groups", TRANSACTION_STATE: "transactions"}


def find_trouble(cluster: Cluster, partition: Partition) -> tuple[str, str] | None:
    """Its kind, and its description."""
    state, links, name = partition.state, cluster.links, partition.name
    if not partition.has_leader:
        text = describe_leaderless(cluster, partition)
        if name.topic in _COORDINATED:
            return "no coordinator", f"some {_COORDINATED[name.topic]} have no coordinator, as {text}"
        return "no leader", text
    if len(state.in_sync) < (required := state.required_in_sync(partition.topic.config.min_insync_replicas)):
        missing = joined([describe_node(cluster, each) for each in without(state.replicas, *state.in_sync)])
        return "too few in sync", (
            f"{name} has {counted(len(state.in_sync), 'replica')} in sync, and min.insync.replicas needs {required}, "
            f"so acks=all is refused and consumers see nothing new; it waits for {missing}"
        )
    for node_id in links.isolated if len(state.replicas) > 1 else ():
        if (replica := replica_on(cluster, partition, node_id)) and replica.is_leader:
            return "stale leader", (
                f"broker {node_id} is isolated and still acts as the leader of {name}, so writes to it time out "
                "at acks=all, and may be lost at acks=1"
            )
    stalled = [each for each in without(state.in_sync, state.leader) if not links.replicates(state.leader, each)]
    if stalled and partition.high_watermark < partition.log.log_end_offset:
        return "stalled", (
            f"consumers and acks=all wait at offset {partition.high_watermark} of {name} for "
            f"{joined([describe_node(cluster, each) for each in stalled])}; a follower that copies nothing stays in "
            "the in-sync set for replica.lag.time.max.ms, or until time is advanced"
        )
    return None


def describe_loss(cluster: Cluster, change: PartitionChanged) -> str | None:
    """If the partition's new leader lacks records that the last one had."""
    before, after = change.before, change.after
    last_id = before.last_leader if before.leader == NO_LEADER else before.leader
    partition = cluster.topics.find_partition(change.name)
    if partition is None or not partition.has_leader or last_id in (after.leader, NO_LEADER):
        return None
    last, kept_offset = replica_on(cluster, partition, last_id), partition.log.log_end_offset
    if last is None or last.log.log_end_offset <= kept_offset:
        return None
    lost = f"{change.name} lost {counted(last.log.log_end_offset - kept_offset, 'offset')} from {kept_offset} on"
    if is_unclean(before, after):
        return f"{lost}, when an unclean election chose broker {after.leader}, which was not in sync"
    if partition.topic.is_internal:  # none of its writes is acknowledged before it is safe
        return None
    return (
        f"{lost}, which broker {after.leader} had not copied when it took over from broker {last_id}; "
        "only acks=all keeps a write through a failover"
    )
