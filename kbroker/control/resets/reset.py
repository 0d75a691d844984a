"""Back to an empty broker, without a restart. Each thing goes the way that it would at a client's request."""

from kbroker.broker.cluster import Cluster
from kbroker.control import brokers
from kbroker.control.pacing import Pace
from kbroker.transactions.transaction import IDLE, NO_PRODUCER, State


async def reset(cluster: Cluster) -> None:
    """Leaves no topic, group, transaction, quota, ACL or dynamic setting. Connections stay. Raises KafkaError.

    In a cluster, every broker ends up running, connected and replicating.
    """
    pace = Pace(cluster)
    await brokers.mend(cluster, "the cluster was reset")  # or what a missing coordinator stores would stay
    cluster.seeder.kept = ()
    await _end_transactions(cluster, pace)
    await _delete_groups(cluster, pace)
    async for topic in pace.each([topic for topic in cluster.topics if not topic.is_internal]):
        if cluster.topics.find(topic.topic_id):
            await pace.collect(cluster.topics.delete_in_steps(topic))
    await _delete_groups(cluster, pace)  # any that a client made in a pause, while its topic was still there
    async for record in pace.each(list(cluster.client_quotas)):
        cluster.client_quotas.alter(record.entity, dict.fromkeys(record.quotas))
    async for group_id in pace.each(list(cluster.group_configs)):
        cluster.group_configs.replace(group_id, {})
    if cluster.acls:
        async for acl in pace.each(list(cluster.acls.authorizer)):
            cluster.acls.delete(acl)
    cluster.dynamic_config.clear()
    await cluster.replicator.catch_up()  # or a failover could bring a group back


async def _delete_groups(cluster: Cluster, pace: Pace) -> None:
    async for group_id in pace.each([group.group_id for group in cluster.groups.all_groups()]):
        if cluster.groups.find(group_id):
            cluster.groups.dismiss_members(group_id)
        if cluster.groups.find(group_id):
            cluster.groups.delete(group_id)


async def _end_transactions(cluster: Cluster, pace: Pace) -> None:
    coordinator = cluster.transactions
    aborts = [
        coordinator.abort_previous(name, NO_PRODUCER)
        async for name in pace.each([each.transactional_id for each in coordinator])
        if _state_of(cluster, name) is State.ONGOING
    ]
    for unfinished in filter(None, aborts):
        await unfinished
    async for name in pace.each([each.transactional_id for each in coordinator]):
        if _state_of(cluster, name) in IDLE:
            coordinator.forget(name)


def _state_of(cluster: Cluster, transactional_id: str) -> State | None:
    transaction = cluster.transactions.find(transactional_id)
    return transaction.state if transaction else None
