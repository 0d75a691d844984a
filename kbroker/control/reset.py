"""Back to an empty broker, without a restart. Each thing goes the way that it would at a client's request."""

from kbroker.broker.broker import Broker
from kbroker.broker.dynamic_config import Scope
from kbroker.control.groups import find_group
from kbroker.control.pacing import Pace
from kbroker.transactions.transaction import IDLE, NO_PRODUCER, State


async def reset(broker: Broker) -> None:
    """Leaves no topic, group, transaction, quota, ACL or dynamic setting. Connections stay. Raises KafkaError."""
    pace = Pace(broker)
    await _end_transactions(broker, pace)
    await _delete_groups(broker, pace)
    async for topic in pace.each([topic for topic in broker.topics if not topic.is_internal]):
        if broker.topics.find(topic.topic_id):
            broker.topics.delete(topic)
    await _delete_groups(broker, pace)  # any that a client made in a pause, while its topic was still there
    async for record in pace.each(list(broker.client_quotas)):
        broker.client_quotas.alter(record.entity, dict.fromkeys(record.quotas))
    async for group_id in pace.each(list(broker.group_configs)):
        broker.group_configs.replace(group_id, {})
    if broker.acls:
        async for acl in pace.each(list(broker.acls.authorizer)):
            broker.acls.delete(acl)
    for scope in Scope:
        if broker.dynamic_config.values(scope):
            broker.dynamic_config.replace(scope, {})


async def _delete_groups(broker: Broker, pace: Pace) -> None:
    async for group_id in pace.each([group.group_id for group in broker.groups.all_groups()]):
        if find_group(broker, group_id):
            broker.groups.dismiss_members(group_id)
        if find_group(broker, group_id):
            broker.groups.delete(group_id)


async def _end_transactions(broker: Broker, pace: Pace) -> None:
    coordinator = broker.transactions
    aborts = [
        coordinator.make_way(name, NO_PRODUCER, 1)
        async for name in pace.each([each.transactional_id for each in coordinator.log])
        if _state_of(broker, name) is State.ONGOING
    ]
    for unfinished in filter(None, aborts):
        await unfinished
    async for name in pace.each([each.transactional_id for each in coordinator.log]):
        if _state_of(broker, name) in IDLE:
            coordinator.log.forget(name)


def _state_of(broker: Broker, transactional_id: str) -> State | None:
    transaction = broker.transactions.log.find(transactional_id)
    return transaction.state if transaction else None
