"""DescribeCluster and DescribeQuorum. There is no quorum: the controller is shown as the metadata log's only voter."""

from kbroker.api.dispatch.access import anyone, on_cluster
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.security.resources import CLUSTER, Operation
from kbroker.topics.names import CLUSTER_METADATA
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.describe_cluster import (
    DescribeClusterBroker,
    DescribeClusterRequest,
    DescribeClusterResponse,
)
from kbroker_protocol.messages.describe_quorum import (
    DescribeQuorumRequest,
    DescribeQuorumResponse,
    Listener,
    Node,
    PartitionData,
    ReplicaState,
    TopicData,
)

_BROKER_ENDPOINT = 1
_CONTROLLER_ENDPOINT = 2


@handles(
    DescribeClusterRequest,
    versions=range(3),
    access=anyone,
    refuse=lambda call, request, error: DescribeClusterResponse(error_code=error.code, error_message=error.message),
)
def describe_cluster(call: Call, request: DescribeClusterRequest) -> DescribeClusterResponse:
    if request.endpoint_type == _CONTROLLER_ENDPOINT:
        message = "This is a broker's endpoint, not a controller's; connect with bootstrap.servers."
        raise KafkaError(ErrorCode.MISMATCHED_ENDPOINT_TYPE, message)
    if request.endpoint_type != _BROKER_ENDPOINT:
        raise KafkaError(ErrorCode.UNSUPPORTED_ENDPOINT_TYPE, f"{request.endpoint_type} is not a type of endpoint.")
    image = call.image
    brokers = [
        DescribeClusterBroker(*call.endpoint_of(node_id), is_fenced=node_id not in image.live)
        for node_id in call.cluster.links.nodes
        if node_id in image.live or request.include_fenced_brokers
    ]
    response = DescribeClusterResponse(cluster_id=call.cluster.id, controller_id=image.controller_id, brokers=brokers)
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = call.authorized_operations(CLUSTER)
    return response


@handles(
    DescribeQuorumRequest,
    versions=range(3),
    access=on_cluster(Operation.DESCRIBE),
    refuse=lambda call, request, error: DescribeQuorumResponse(error.code, error.message),
)
def describe_quorum(call: Call, request: DescribeQuorumRequest) -> DescribeQuorumResponse:
    wanted = [(topic.topic_name, [each.partition_index for each in topic.partitions]) for topic in request.topics]
    if wanted != [(CLUSTER_METADATA, [0])]:
        return DescribeQuorumResponse(topics=[_without_quorum(name, indexes) for name, indexes in wanted])
    (node_id, host, port, _), now_ms = call.endpoint_of(call.image.controller_id), call.cluster.clock.wall_ms()
    partition = call.cluster.metadata.replica
    voter = ReplicaState(
        node_id,
        log_end_offset=partition.log.log_end_offset,
        last_fetch_timestamp=now_ms,
        last_caught_up_timestamp=now_ms,
    )
    quorum = PartitionData(
        leader_id=node_id,
        leader_epoch=partition.leader_epoch,
        high_watermark=partition.high_watermark,
        current_voters=[voter],
    )
    node = Node(node_id, [Listener(call.session.listener_name, host, port)])
    return DescribeQuorumResponse(topics=[TopicData(CLUSTER_METADATA, [quorum])], nodes=[node])


def _without_quorum(name: str, indexes: list[int]) -> TopicData:
    message = f"Ask for partition 0 of {CLUSTER_METADATA} alone: nothing else has a quorum."
    return TopicData(name, [PartitionData(index, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message) for index in indexes])
