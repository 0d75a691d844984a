"""Where a cluster's partitions are: their leaders and replicas, and how far each replica has come."""

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition


class ReplicaOffsets(msgspec.Struct, frozen=True, kw_only=True):
    """One broker's copy of a partition. For a broker that is not running, as it was when that stopped."""

    broker_id: int
    is_in_sync: bool
    start_offset: int
    high_watermark: int
    end_offset: int


def replicas_of(cluster: Cluster, partition: Partition) -> list[ReplicaOffsets]:
    """The preferred leader first. One that its broker has yet to make is empty."""
    found = []
    for node_id in partition.state.replicas:
        replica = cluster.links.nodes[node_id].replicas.find(partition.topic.topic_id, partition.name.partition)
        found.append(
            ReplicaOffsets(
                broker_id=node_id,
                is_in_sync=node_id in partition.state.in_sync,
                start_offset=replica.log.log_start_offset if replica else 0,
                high_watermark=replica.high_watermark if replica else 0,
                end_offset=replica.log.log_end_offset if replica else 0,
            )
        )
    return found
