"""Waiting for replication."""

from collections.abc import Iterator

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control.pacing import Pace
from kbroker.control.topics.partitions import shortfalls
from kbroker.control.waits.failures import WaitTimedOut
from kbroker.control.wakeups import Wait

_MAX_SHORTFALLS_SHOWN = 10


async def wait_until_in_sync(cluster: Cluster, timeout_s: float) -> None:
    """Until every replica is in its in-sync set, and has committed what its leader had when the wait began."""
    wait = Wait(cluster)
    needed_ends: dict[tuple[Partition, int], int] = {}  # by leader epoch too, since a new leader may have less

    def shortfalls_of(partition: Partition) -> Iterator[str]:
        end_offset = needed_ends.setdefault((partition, partition.state.leader_epoch), partition.log.log_end_offset)
        return iter(()) if partition.is_deleted else shortfalls(cluster, partition, end_offset)

    async def is_in_sync() -> bool:
        async for partition in Pace(cluster).each(cluster.topics.partitions()):
            if any(shortfalls_of(partition)):
                wait.watch(partition)
                return False
        return True

    if not await wait.until(is_in_sync, timeout_s):
        partitions = sorted(cluster.topics.partitions(), key=lambda each: each.topic.is_internal)
        found = [line for partition in partitions for line in shortfalls_of(partition)]
        if (rest := len(found) - _MAX_SHORTFALLS_SHOWN) > 0:
            found[_MAX_SHORTFALLS_SHOWN:] = [f"and {rest} more"]
        raise WaitTimedOut("\n  ".join([f"waited {timeout_s:g} s for every replica to be in sync, and:", *found]))
