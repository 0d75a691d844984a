"""A partition's replicas, in-sync set and leader, as the metadata log stores them."""

import msgspec

NO_LEADER = -1

NodeIds = tuple[int, ...]


class PartitionState(msgspec.Struct, frozen=True, omit_defaults=True):
    replicas: NodeIds
    """The first is the preferred leader."""
    in_sync: NodeIds
    leader: int
    leader_epoch: int = 0
    partition_epoch: int = 0
    """Rises with every change."""
    adding: NodeIds = ()
    removing: NodeIds = ()
    eligible: NodeIds = ()
    """Kafka's eligible leader replicas. They left an in-sync set that was then too small for the high watermark to
    move, so they still hold every committed record."""
    last_leader: int = NO_LEADER
    """While there is no leader."""

    @property
    def is_being_reassigned(self) -> bool:
        return bool(self.adding or self.removing)

    def required_in_sync(self, min_insync_replicas: int) -> int:
        """As in Kafka 4, the setting counts only up to the replication factor."""
        return min(min_insync_replicas, len(self.replicas))


def sole_replica(node_id: int) -> PartitionState:
    """The state of every partition where there is only one node. It is never stored."""
    return PartitionState((node_id,), (node_id,), node_id)


def without(node_ids: NodeIds, *unwanted: int) -> NodeIds:
    return tuple(node_id for node_id in node_ids if node_id not in unwanted)
