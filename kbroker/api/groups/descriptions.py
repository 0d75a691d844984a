"""What the heartbeats and the descriptions of consumer, share and streams groups do alike."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from kbroker.api.dispatch.access import Need, on_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.pacing import check_repeats
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.groups.shard import require_group_id
from kbroker.security.resources import Operation, Resource, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError


class _Described(Protocol):
    authorized_operations: int


DescribedT = TypeVar("DescribedT", bound=_Described)


def heartbeat_needs(call: Call, request: Any) -> Iterable[Need]:
    """For a request that has a `group_id` and `subscribed_topic_names`."""
    yield from on_group(Operation.READ)(call, request)
    for name in request.subscribed_topic_names or ():
        yield Need(Operation.DESCRIBE, Resource(ResourceType.TOPIC, name), for_whole_request=True)


def describe_each(
    call: Call,
    group_ids: Sequence[str],
    with_operations: bool,
    describe: Callable[[Call, str], DescribedT],
    refuse: Callable[[ErrorCode, str | None, str], DescribedT],
) -> Steps[list[DescribedT]]:
    """Each group succeeds or fails alone. A group of another kind is not found."""
    check_repeats(call, group_ids)
    groups = []
    for group_id in group_ids:
        try:
            call.check(ResourceType.GROUP, group_id)
            require_group_id(group_id)
            described = describe(call, group_id)
            if with_operations:
                described.authorized_operations = call.authorized_operations(Resource(ResourceType.GROUP, group_id))
        except KafkaError as error:
            described = refuse(coordinator_code(error), error.message, group_id)
        groups.append(described)
        yield None
    return groups


def require_visible_topics(call: Call, names: Iterable[str]) -> None:
    if not all(call.may_see(ResourceType.TOPIC, name) for name in set(names)):
        raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED, "The group reads a topic that you may not describe.")
