"""CreatePartitions. Each topic succeeds or fails alone."""

from collections import Counter

from kbroker.api.admin.topics import check_new_partition_total, check_replica_assignments
from kbroker.api.dispatch.access import each_topic
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.broker.topics.assignments import Replicas
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    CreatePartitionsTopic,
    CreatePartitionsTopicResult,
)


def _refuse(call: Call, request: CreatePartitionsRequest, error: KafkaError) -> CreatePartitionsResponse:
    results = [CreatePartitionsTopicResult(wanted.name, error.code, error.message) for wanted in request.topics]
    return CreatePartitionsResponse(results=results)


@handles(
    CreatePartitionsRequest,
    versions=range(4),
    uses=Stored.METADATA,
    access=each_topic(Operation.ALTER, lambda request: (topic.name for topic in request.topics)),
    refuse=_refuse,
)
@paced
def create_partitions(call: Call, request: CreatePartitionsRequest) -> Steps[CreatePartitionsResponse]:
    check_new_partition_total(call, sum(_added_count(call, wanted) for wanted in request.topics))
    mentions = Counter(wanted.name for wanted in request.topics)
    response = CreatePartitionsResponse()
    for wanted in {wanted.name: wanted for wanted in request.topics}.values():
        yield None
        try:
            if mentions[wanted.name] > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST, f"The request names topic '{wanted.name}' more than once.")
            yield from _grow(call, wanted, request.validate_only)
            response.results.append(CreatePartitionsTopicResult(wanted.name))
        except KafkaError as error:
            response.results.append(CreatePartitionsTopicResult(wanted.name, error.code, error.message))
    return response


def _added_count(call: Call, wanted: CreatePartitionsTopic) -> int:
    try:
        return max(wanted.count - call.topic(wanted.name).partition_count, 0)
    except KafkaError:
        return 0


def _grow(call: Call, wanted: CreatePartitionsTopic, validate_only: bool) -> Steps[None]:
    topics = call.cluster.topics
    topic = call.topic(wanted.name)
    topics.plan_growth(topic, wanted.count)
    replicas: Replicas = topic.replication_factor
    if wanted.assignments is not None:
        added_count = _added_count(call, wanted)
        if len(wanted.assignments) != added_count:
            message = f"{added_count} new partition(s) need as many replica assignments, not {len(wanted.assignments)}."
            raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        check_replica_assignments(call, [assignment.broker_ids for assignment in wanted.assignments])
        if call.config.cluster_brokers > 1 and len(wanted.assignments[0].broker_ids) != replicas:
            raise KafkaError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"Each partition of the topic has {replicas} replica(s)."
            )
        replicas = [tuple(assignment.broker_ids) for assignment in wanted.assignments]
        topics.plan_replicas(added_count, replicas)
    if not validate_only:
        yield from topics.grow_in_steps(topic, wanted.count, replicas)
