"""Breaking and mending the brokers of a local cluster. Each action returns once the cluster has reacted to it.

An action that would change nothing, such as starting a running broker, does nothing. All raise KafkaError.
"""

from collections.abc import Awaitable, Callable

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import NodeChange
from kbroker.broker.node import Node
from kbroker.broker.topics.topic import Partition
from kbroker.control.topics.partitions import leader_of
from kbroker.controller import elections
from kbroker_protocol.errors import ErrorCode, KafkaError


def find_node(cluster: Cluster, node_id: int) -> Node:
    if node_id not in cluster.links.nodes:
        message = f"There is no broker {node_id}; the brokers are {', '.join(map(str, cluster.links.nodes))}."
        raise KafkaError(ErrorCode.BROKER_ID_NOT_REGISTERED, message)
    return cluster.links.nodes[node_id]


async def stop(cluster: Cluster, node_id: int) -> None:
    """Its followers catch up first, and take over its partitions."""
    await cluster.host.stop_node(_one_of_several(cluster, node_id).id, crash=False)
    await cluster.replicator.catch_up()


async def crash(cluster: Cluster, node_id: int) -> None:
    """What only it has stays on its disk, and is lost if another broker leads the partition on."""
    await cluster.host.stop_node(_one_of_several(cluster, node_id).id, crash=True)
    await cluster.replicator.catch_up()


async def start(cluster: Cluster, node_id: int) -> None:
    """It starts neither isolated nor held. On return it serves clients, and may still be catching up.

    Raises StartupError too.
    """
    await cluster.host.start_node(_one_of_several(cluster, node_id).id)


async def isolate(cluster: Cluster, node_id: int) -> None:
    """Cuts it off from the other brokers. Clients still reach it, and it goes on believing what it knew."""
    _change_links(cluster, node_id, cluster.links.isolated, NodeChange.ISOLATED, is_member=True)


async def reconnect(cluster: Cluster, node_id: int) -> None:
    _change_links(cluster, node_id, cluster.links.isolated, NodeChange.RECONNECTED, is_member=False)


async def hold_replication(cluster: Cluster, node_id: int) -> None:
    """Its followers copy what was written before, and nothing more. The partitions that it leads are not affected."""
    await cluster.replicator.catch_up()
    _change_links(cluster, node_id, cluster.links.held, NodeChange.HELD, is_member=True)


async def release_replication(cluster: Cluster, node_id: int) -> None:
    _change_links(cluster, node_id, cluster.links.held, NodeChange.RELEASED, is_member=False)


async def move_leader(cluster: Cluster, partition: Partition, node_id: int) -> None:
    """Elects a replica that is in sync, once the followers have copied what they can."""
    find_node(cluster, node_id)
    await cluster.replicator.catch_up()
    if partition.is_deleted:
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "The topic has just been deleted.")
    cluster.controller.move_leader(partition, node_id)
    await cluster.replicator.catch_up()


async def elect_unclean_leader(cluster: Cluster, partition: Partition) -> int:
    """For a partition without a leader: elects a running replica, and returns its broker's id."""
    if partition.is_deleted:
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "The topic has just been deleted.")
    if partition.has_leader:
        message = f"{partition.name} is led by node {partition.state.leader}; crash or stop that node first"
        raise KafkaError(ErrorCode.ELECTION_NOT_NEEDED, message)
    cluster.controller.change([partition], elections.elect_unclean, "it was asked for")
    await cluster.replicator.catch_up()
    return leader_of(cluster, partition).node_id


ACTIONS: dict[str, Callable[[Cluster, int], Awaitable[None]]] = {
    "stop": stop,
    "crash": crash,
    "start": start,
    "isolate": isolate,
    "reconnect": reconnect,
    "hold-replication": hold_replication,
    "release-replication": release_replication,
}


def _change_links(cluster: Cluster, node_id: int, members: set[int], change: NodeChange, *, is_member: bool) -> None:
    if not _one_of_several(cluster, node_id).is_running:
        raise KafkaError(ErrorCode.BROKER_NOT_AVAILABLE, f"Broker {node_id} is not running; start it first.")
    if (node_id in members) != is_member:
        members ^= {node_id}
        cluster.controller.note(node_id, change)


def _one_of_several(cluster: Cluster, node_id: int) -> Node:
    if len(cluster.links.nodes) == 1:
        message = "There is only one broker, so it cannot fail alone; start a cluster, as with --brokers 3."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    return find_node(cluster, node_id)


async def mend(cluster: Cluster, cause: str) -> None:
    """Leaves every broker of a cluster running, connected and in sync, and the preferred replicas leading."""
    if len(cluster.links.nodes) == 1:
        return
    for node_id in list(cluster.links.nodes):
        for undo in (start, reconnect, release_replication):
            await undo(cluster, node_id)
    await cluster.replicator.catch_up()
    displaced = [each for each in cluster.topics.partitions() if elections.can_return_to_preferred(each.state)]
    cluster.controller.change(displaced, elections.elect_preferred, cause)
    await cluster.replicator.catch_up()
