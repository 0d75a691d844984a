"""Back to an empty broker, without a restart. Each thing goes the way that it would at a client's request."""

from kbroker.broker.broker import Broker
from kbroker.broker.dynamic_config import Scope
from kbroker.control.groups import dismiss_members
from kbroker.transactions.transaction import IDLE, NO_PRODUCER, State


async def reset(broker: Broker) -> None:
    """Leaves no topic, group, transaction, quota, ACL or dynamic setting. Connections stay. Raises KafkaError."""
    await _end_transactions(broker)
    dismiss_members(broker)
    for group in list(broker.groups.all_groups()):
        broker.groups.delete(group.group_id)
    for topic in [topic for topic in broker.topics if not topic.is_internal]:
        broker.topics.delete(topic)
    for record in list(broker.client_quotas):
        broker.client_quotas.alter(record.entity, dict.fromkeys(record.quotas))
    for group_id in list(broker.group_configs):
        broker.group_configs.replace(group_id, {})
    if broker.acls:
        for acl in list(broker.acls.authorizer):
            broker.acls.delete(acl)
    for scope in Scope:
        if broker.dynamic_config.values(scope):
            broker.dynamic_config.replace(scope, {})


async def _end_transactions(broker: Broker) -> None:
    coordinator = broker.transactions
    aborts = [
        coordinator.make_way(transaction.transactional_id, NO_PRODUCER, 1)
        for transaction in list(coordinator.log)
        if transaction.state is State.ONGOING
    ]
    for unfinished in filter(None, aborts):
        await unfinished
    for transaction in list(coordinator.log):
        if transaction.state in IDLE:
            coordinator.log.forget(transaction.transactional_id)
