"""ApiVersions: what the broker speaks."""

from collections.abc import Mapping

from kbroker.api.dispatch.access import anyone
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.catalog import versions_served_as
from kbroker.api.dispatch.handler import handles
from kbroker.config.settings.node import Release
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import (
    ApiVersion,
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeatureKey,
    SupportedFeatureKey,
)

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
