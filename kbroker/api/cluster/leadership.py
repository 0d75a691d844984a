"""ElectLeaders and the reassignment calls. Each partition succeeds or fails alone."""

from kbroker.api.dispatch.access import on_cluster
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.replication.controller import Change
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.controller import elections
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
    ReassignablePartition,
    ReassignablePartitionResponse,
    ReassignableTopicResponse,
)
from kbroker_protocol.messages.elect_leaders import (
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionResult,
    ReplicaElectionResult,
)
from kbroker_protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    OngoingPartitionReassignment,
    OngoingTopicReassignment,
)

_ELECTIONS = {0: elections.elect_preferred, 1: elections.elect_unclean}


def _refuse_election(call: Call, request: ElectLeadersRequest, error: KafkaError) -> ElectLeadersResponse:
    results = [
        ReplicaElectionResult(wanted.topic, [PartitionResult(i, error.code, error.message) for i in wanted.partitions])
        for wanted in request.topic_partitions or []
    ]
    return ElectLeadersResponse(error_code=error.code, replica_election_results=results)


@handles(
    ElectLeadersRequest,
    versions=range(3),
    uses=Stored.METADATA,
    access=on_cluster(Operation.ALTER),
    refuse=_refuse_election,
)
@paced
def elect_leaders(call: Call, request: ElectLeadersRequest) -> Steps[ElectLeadersResponse]:
    if request.election_type not in _ELECTIONS:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"{request.election_type} is not a type of election.")
    if request.topic_partitions is None:
        asked = [(topic.name, list(range(topic.partition_count))) for topic in call.cluster.topics]
    else:
        asked = [(wanted.topic, wanted.partitions) for wanted in request.topic_partitions]
    response = ElectLeadersResponse()
    for name, indexes in asked:
        yield None
        results = [_elect(call, name, index, _ELECTIONS[request.election_type]) for index in indexes]
        if request.topic_partitions is None:  # Kafka then lists only the partitions that needed an election
            results = [each for each in results if each.error_code != ErrorCode.ELECTION_NOT_NEEDED]
        response.replica_election_results.append(ReplicaElectionResult(name, results))
    return response


def _elect(call: Call, topic_name: str, index: int, election: Change) -> PartitionResult:
    try:
        call.cluster.controller.change([call.partition(topic_name, index)], election, "an election was asked for")
    except KafkaError as error:
        return PartitionResult(index, error.code, error.message)
    return PartitionResult(index, ErrorCode.NONE, None)


def _refuse_reassignment(
    call: Call, request: AlterPartitionReassignmentsRequest, error: KafkaError
) -> AlterPartitionReassignmentsResponse:
    responses = [
        ReassignableTopicResponse(
            topic.name,
            [
                ReassignablePartitionResponse(each.partition_index, error.code, error.message)
                for each in topic.partitions
            ],
        )
        for topic in request.topics
    ]
    return AlterPartitionReassignmentsResponse(error_code=error.code, error_message=error.message, responses=responses)


@handles(
    AlterPartitionReassignmentsRequest,
    versions=range(2),
    uses=Stored.METADATA,
    access=on_cluster(Operation.ALTER),
    refuse=_refuse_reassignment,
)
def alter_partition_reassignments(
    call: Call, request: AlterPartitionReassignmentsRequest
) -> AlterPartitionReassignmentsResponse:
    responses = [
        ReassignableTopicResponse(
            topic.name, [_reassign(call, request, topic.name, wanted) for wanted in topic.partitions]
        )
        for topic in request.topics
    ]
    return AlterPartitionReassignmentsResponse(
        allow_replication_factor_change=request.allow_replication_factor_change, error_message=None, responses=responses
    )


def _reassign(
    call: Call, request: AlterPartitionReassignmentsRequest, topic_name: str, wanted: ReassignablePartition
) -> ReassignablePartitionResponse:
    index = wanted.partition_index
    try:
        partition = call.partition(topic_name, index)
        factor = len(partition.state.replicas) - len(partition.state.adding)
        if wanted.replicas and len(wanted.replicas) != factor and not request.allow_replication_factor_change:
            message = f"The replication factor would change from {factor} to {len(wanted.replicas)}."
            raise KafkaError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
        call.cluster.controller.reassign(partition, None if wanted.replicas is None else tuple(wanted.replicas))
    except KafkaError as error:
        return ReassignablePartitionResponse(index, error.code, error.message)
    return ReassignablePartitionResponse(index, error_message=None)


@handles(
    ListPartitionReassignmentsRequest,
    versions=range(1),
    access=on_cluster(Operation.DESCRIBE),
    refuse=lambda call, request, error: ListPartitionReassignmentsResponse(0, error.code, error.message),
)
def list_partition_reassignments(
    call: Call, request: ListPartitionReassignmentsRequest
) -> ListPartitionReassignmentsResponse:
    """Partitions that do not exist, or are not being moved, are left out."""
    asked = {(topic.name, index) for topic in request.topics or () for index in topic.partition_indexes}
    by_topic: dict[str, list[OngoingPartitionReassignment]] = {}
    for partition in call.cluster.topics.partitions():
        state, (name, index) = partition.state, partition.name
        if state.is_being_reassigned and (request.topics is None or partition.name in asked):
            ongoing = OngoingPartitionReassignment(
                index, list(state.replicas), list(state.adding), list(state.removing)
            )
            by_topic.setdefault(name, []).append(ongoing)
    topics = [OngoingTopicReassignment(*topic) for topic in by_topic.items()]
    return ListPartitionReassignmentsResponse(error_message=None, topics=topics)
