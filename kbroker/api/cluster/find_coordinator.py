"""FindCoordinator: where to go for a group or a transaction."""

from enum import IntEnum

from kbroker.api.dispatch.access import Need, each
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps, until_safe
from kbroker.controller.partition_state import NO_LEADER
from kbroker.security.resources import Operation, ResourceType
from kbroker.topics.names import CONSUMER_OFFSETS, TRANSACTION_STATE
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.find_coordinator import Coordinator, FindCoordinatorRequest, FindCoordinatorResponse


class _KeyType(IntEnum):
    GROUP = 0
    TRANSACTION = 1
    SHARE = 2


_TOPIC_BY_KEY_TYPE: dict[int, str] = {_KeyType.GROUP: CONSUMER_OFFSETS, _KeyType.TRANSACTION: TRANSACTION_STATE}


def _keys_of(call: Call, request: FindCoordinatorRequest) -> list[str]:
    return request.coordinator_keys if call.version >= 4 else [request.key]


def _resource_type_of(request: FindCoordinatorRequest) -> ResourceType:
    return ResourceType.TRANSACTIONAL_ID if request.key_type == _KeyType.TRANSACTION else ResourceType.GROUP


def _describe_keys(call: Call, request: FindCoordinatorRequest) -> list[Need]:
    return list(each(_resource_type_of(request), Operation.DESCRIBE, list)(call, _keys_of(call, request)))


def _refuse_find_coordinator(call: Call, request: FindCoordinatorRequest, error: KafkaError) -> FindCoordinatorResponse:
    return _response(call, [_no_coordinator(key, error) for key in _keys_of(call, request)])


@handles(
    FindCoordinatorRequest,
    versions=range(7),
    access=_describe_keys,
    refuse=_refuse_find_coordinator,
)
@paced
def find_coordinator(call: Call, request: FindCoordinatorRequest) -> Steps[FindCoordinatorResponse]:
    """The coordinator of a key leads that key's partition of an internal topic."""
    if request.key_type not in list(_KeyType) or (request.key_type == _KeyType.SHARE and call.version < 6):
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"There is no coordinator type {request.key_type}.")
    if request.key_type not in _TOPIC_BY_KEY_TYPE:
        kind = _KeyType(request.key_type).name.lower()
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION, f"This broker has no {kind} coordinator.")
    coordinators = [_locate(call, request, key) for key in _keys_of(call, request)]
    yield from until_safe(call.cluster.metadata.when_safe())  # the topic may be new
    return _response(call, coordinators)


def _locate(call: Call, request: FindCoordinatorRequest, key: str) -> Coordinator:
    topic = call.cluster.internal_topics[_TOPIC_BY_KEY_TYPE[request.key_type]]
    try:
        call.check(_resource_type_of(request), key)
    except KafkaError as error:
        return _no_coordinator(key, error)
    state = call.image.state_of(topic.ensure().partitions[topic.partition_for(key)])
    if state is None or state.leader == NO_LEADER:
        return _no_coordinator(key, KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE))
    node_id, host, port, _ = call.endpoint_of(state.leader)
    return Coordinator(key=key, node_id=node_id, host=host, port=port)


def _no_coordinator(key: str, error: KafkaError) -> Coordinator:
    return Coordinator(key=key, node_id=-1, port=-1, error_code=error.code, error_message=error.message)


def _response(call: Call, coordinators: list[Coordinator]) -> FindCoordinatorResponse:
    if call.version >= 4:
        return FindCoordinatorResponse(coordinators=coordinators)
    [only] = coordinators
    return FindCoordinatorResponse(
        error_code=only.error_code,
        error_message=only.error_message,
        node_id=only.node_id,
        host=only.host,
        port=only.port,
    )
