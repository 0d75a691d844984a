"""ElectLeaders and the reassignment calls. With one broker every partition already has the only leader it can have."""

from kbroker.api.dispatch.access import on_cluster
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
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
)

_PREFERRED_ELECTION = 0
_UNCLEAN_ELECTION = 1


def _refuse_election(call: Call, request: ElectLeadersRequest, error: KafkaError) -> ElectLeadersResponse:
    results = [
        ReplicaElectionResult(wanted.topic, [PartitionResult(i, error.code, error.message) for i in wanted.partitions])
        for wanted in request.topic_partitions or []
    ]
    return ElectLeadersResponse(error_code=error.code, replica_election_results=results)


@handles(ElectLeadersRequest, versions=range(3), access=on_cluster(Operation.ALTER), refuse=_refuse_election)
def elect_leaders(call: Call, request: ElectLeadersRequest) -> ElectLeadersResponse:
    if request.election_type not in (_PREFERRED_ELECTION, _UNCLEAN_ELECTION):
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"{request.election_type} is not a type of election.")
    if request.topic_partitions is None:
        # Asked about everything, Kafka lists each topic with only the partitions that needed an election.
        results = [ReplicaElectionResult(topic.name) for topic in call.cluster.topics]
    else:
        results = [
            ReplicaElectionResult(wanted.topic, [_elect(call, wanted.topic, index) for index in wanted.partitions])
            for wanted in request.topic_partitions
        ]
    return ElectLeadersResponse(replica_election_results=results)


def _elect(call: Call, topic_name: str, index: int) -> PartitionResult:
    try:
        call.partition(topic_name, index)
    except KafkaError as error:
        return PartitionResult(index, error.code, error.message)
    return PartitionResult(index, ErrorCode.ELECTION_NOT_NEEDED, None)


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
    access=on_cluster(Operation.ALTER),
    refuse=_refuse_reassignment,
)
def alter_partition_reassignments(
    call: Call, request: AlterPartitionReassignmentsRequest
) -> AlterPartitionReassignmentsResponse:
    responses = [
        ReassignableTopicResponse(topic.name, [_reassign(call, topic.name, wanted) for wanted in topic.partitions])
        for topic in request.topics
    ]
    return AlterPartitionReassignmentsResponse(
        allow_replication_factor_change=request.allow_replication_factor_change, error_message=None, responses=responses
    )


def _reassign(call: Call, topic_name: str, wanted: ReassignablePartition) -> ReassignablePartitionResponse:
    index = wanted.partition_index
    try:
        replicas = call.partition(topic_name, index).replica_ids
        if wanted.replicas is None:
            raise KafkaError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS, "There is no reassignment to cancel.")
        # Refused even if replication is not enforced: a tool would wait for ever for the move to show.
        if wanted.replicas != replicas:
            message = f"There is only one broker, so the replicas can only be {replicas}."
            raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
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
    """None is ever under way."""
    return ListPartitionReassignmentsResponse(error_message=None)
