"""ApiVersions and FindCoordinator: what the broker speaks, and where to go for a group or a transaction."""

from collections.abc import Mapping
from enum import IntEnum

from kbroker.api.dispatch.access import Need, anyone, each
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.catalog import versions_served_as
from kbroker.api.dispatch.handler import handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps, until_safe
from kbroker.config.settings.node import Release
from kbroker.controller.partition_state import NO_LEADER
from kbroker.security.resources import Operation, ResourceType
from kbroker.topics.names import CONSUMER_OFFSETS, TRANSACTION_STATE
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import (
    ApiVersion,
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeatureKey,
    SupportedFeatureKey,
)
from kbroker_protocol.messages.find_coordinator import Coordinator, FindCoordinatorRequest, FindCoordinatorResponse

# Each feature's supported levels, of which the last is in force. Java 4 and franz-go choose their protocols by these,
# with no setting of the user's, and tools tell the release by `metadata.version`.
_FEATURES: Mapping[Release, Mapping[str, range]] = {
    Release.KAFKA_2_8: {},
    Release.KAFKA_3_9: {"metadata.version": range(1, 22)},
    Release.KAFKA_4_4: {
        "eligible.leader.replicas.version": range(2),
        "group.version": range(2),
        "metadata.version": range(7, 34),
        "share.version": range(2),
        "streams.version": range(2),
        "transaction.version": range(3),
    },
}
_LEVEL_ZERO_SINCE = 4
_NO_NODE = -1


def _refuse_api_versions(call: Call, request: ApiVersionsRequest, error: KafkaError) -> ApiVersionsResponse:
    return ApiVersionsResponse(error_code=error.code)


@handles(ApiVersionsRequest, versions=range(6), access=anyone, refuse=_refuse_api_versions)
def api_versions(call: Call, request: ApiVersionsRequest) -> ApiVersionsResponse:
    if call.version >= 3 and not all(map(_is_label, (request.client_software_name, request.client_software_version))):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    _check_destination(call, request)
    release = call.config.kafka_release
    features = _FEATURES[release or Release.KAFKA_4_4].items()
    return ApiVersionsResponse(
        api_keys=[
            # Kafka 4 advertises the versions of Produce that it refuses, or librdkafka would not compress.
            ApiVersion(key, 0 if key == ApiKey.PRODUCE else versions[0], versions[-1])
            for key, versions in versions_served_as(release).items()
        ],
        supported_features=[
            SupportedFeatureKey(name, levels[0], levels[-1])
            for name, levels in features
            if levels[0] or call.version >= _LEVEL_ZERO_SINCE
        ],
        finalized_features_epoch=0,
        finalized_features=[FinalizedFeatureKey(name, levels[-1], levels[-1]) for name, levels in features],
    )


def _check_destination(call: Call, request: ApiVersionsRequest) -> None:
    """A client may say whom it meant to reach, since another broker may have taken over that address."""
    if (request.cluster_id is None) != (request.node_id == _NO_NODE):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    if request.cluster_id is not None and (request.cluster_id, request.node_id) != (call.cluster.id, call.node.id):
        raise KafkaError(ErrorCode.REBOOTSTRAP_REQUIRED)


def _is_label(text: str) -> bool:
    """ASCII letters and digits, with '.' and '-' allowed inside."""
    return text.isascii() and text == text.strip(".-") and text.replace(".", "").replace("-", "").isalnum()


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
