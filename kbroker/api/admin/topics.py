"""CreateTopics and DeleteTopics. Each topic succeeds or fails alone."""

from collections import Counter

from kbroker.api.dispatch.access import all_of, each_topic
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.broker.topics.assignments import Replicas, check_replication_factor
from kbroker.config import BrokerConfig
from kbroker.config.descriptions import ConfigSource, describe_topic_defaults
from kbroker.config.entry import shorten
from kbroker.security.resources import Operation, Resource, ResourceType
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.create_topics import (
    CreatableTopic,
    CreatableTopicConfigs,
    CreatableTopicResult,
    CreateTopicsRequest,
    CreateTopicsResponse,
)
from kbroker_protocol.messages.delete_topics import (
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
    DeleteTopicState,
)
from kbroker_protocol.schema import ZERO_UUID

_USE_DEFAULT = -1

_Configs = dict[str, CreatableTopicConfigs]


def check_new_partition_total(call: Call, total: int) -> None:
    if total > (limit := call.config.request_max_new_partitions):
        message = f"The request would create {total} partitions, and request.max.new.partitions is {limit}."
        raise KafkaError(ErrorCode.POLICY_VIOLATION, message)


def check_replica_assignments(call: Call, assignments: list[list[int]]) -> None:
    """On one node these may name other brokers unless replication is enforced."""
    node_id = call.node.id
    for broker_ids in assignments:
        if min(broker_ids, default=-1) < 0 or len(set(broker_ids)) < len(broker_ids):
            problem = "it must name at least one broker id, and each only once"
        elif broker_ids != [node_id] and call.config.replication_enforced and call.config.cluster_brokers == 1:
            problem = f"the only broker is {node_id}"
        elif len(broker_ids) != len(assignments[0]):
            problem = f"every partition needs as many replicas as the first, which has {len(assignments[0])}"
        else:
            continue
        message = f"The replica assignment {shorten(str(broker_ids))} cannot be used: {problem}."
        raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)


def _refuse_creation(call: Call, request: CreateTopicsRequest, error: KafkaError) -> CreateTopicsResponse:
    return CreateTopicsResponse(topics=[_not_created(wanted.name, error) for wanted in request.topics])


@handles(
    CreateTopicsRequest,
    versions=range(8),
    uses=Stored.METADATA,
    access=each_topic(Operation.CREATE, lambda request: (topic.name for topic in request.topics), Operation.CREATE),
    refuse=_refuse_creation,
)
@paced
def create_topics(call: Call, request: CreateTopicsRequest) -> Steps[CreateTopicsResponse]:
    default_count = call.config.num_partitions
    counts = (
        len(t.assignments) or (t.num_partitions if t.num_partitions > 0 else default_count) for t in request.topics
    )
    check_new_partition_total(call, sum(counts))
    mentions = Counter(wanted.name for wanted in request.topics)
    inherited = _inherited_configs(call.config)
    response = CreateTopicsResponse()
    for wanted in {wanted.name: wanted for wanted in request.topics}.values():
        yield None
        try:
            if mentions[wanted.name] > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST, f"The request names topic '{wanted.name}' more than once.")
            response.topics.append((yield from _create(call, wanted, inherited, request.validate_only)))
        except KafkaError as error:
            response.topics.append(_not_created(wanted.name, error))
    return response


def _create(
    call: Call, wanted: CreatableTopic, inherited: _Configs, validate_only: bool
) -> Steps[CreatableTopicResult]:
    topics = call.cluster.topics
    call.check(ResourceType.TOPIC, wanted.name)
    topics.check_name_is_free(wanted.name)
    configs = _configs_of(wanted)
    if wanted.name not in INTERNAL_TOPICS:
        topics.check_configs(wanted.name, configs)  # as in Kafka, a bad setting outranks a bad count
    partition_count = _assigned_partition_count(call, wanted) if wanted.assignments else _partition_count(call, wanted)
    replicas = _replicas_of(wanted)
    if wanted.name in INTERNAL_TOPICS:
        # Its coordinator already places keys by the configured partition count, and relies on compaction.
        spec = call.cluster.internal_topics[wanted.name].spec
        partition_count, configs, replicas = spec.partition_count, configs | spec.configs, spec.replication_factor
    factor = len(topics.plan_replicas(1, replicas)[0])
    if validate_only:
        topic = topics.plan(wanted.name, partition_count, configs)
    else:
        reason = f"client {call.client_id!r} created it"
        topic = yield from topics.create_in_steps(
            wanted.name, partition_count, configs, reason=reason, replicas=replicas
        )
    if not call.may(Operation.DESCRIBE_CONFIGS, Resource(ResourceType.TOPIC, topic.name)):
        code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return CreatableTopicResult(topic.name, topic.topic_id, error_message=None, topic_config_error_code=code)
    return CreatableTopicResult(
        name=topic.name,
        topic_id=topic.topic_id,
        error_message=None,
        num_partitions=partition_count,
        replication_factor=factor,
        configs=_described_configs(inherited, configs),
    )


def _replicas_of(wanted: CreatableTopic) -> Replicas:
    if wanted.assignments:
        return [tuple(each.broker_ids) for each in sorted(wanted.assignments, key=lambda each: each.partition_index)]
    return None if wanted.replication_factor == _USE_DEFAULT else wanted.replication_factor


def _inherited_configs(config: BrokerConfig) -> _Configs:
    described = describe_topic_defaults(config).values()
    return {each.name: CreatableTopicConfigs(each.name, each.value, config_source=each.source) for each in described}


def _described_configs(inherited: _Configs, configs: dict[str, str]) -> list[CreatableTopicConfigs]:
    own = {name: CreatableTopicConfigs(name, text, config_source=ConfigSource.TOPIC) for name, text in configs.items()}
    return [config for _, config in sorted((inherited | own).items())]


def _configs_of(wanted: CreatableTopic) -> dict[str, str]:
    configs = {}
    for config in wanted.configs:
        if config.value is None:
            raise KafkaError(ErrorCode.INVALID_CONFIG, f"The topic setting {config.name!r} cannot be null.")
        configs[config.name] = config.value
    return configs


def _partition_count(call: Call, wanted: CreatableTopic) -> int:
    config = call.config
    uses_default_factor = wanted.replication_factor == _USE_DEFAULT
    check_replication_factor(
        config, config.default_replication_factor if uses_default_factor else wanted.replication_factor
    )
    return config.num_partitions if wanted.num_partitions == _USE_DEFAULT else wanted.num_partitions


def _assigned_partition_count(call: Call, wanted: CreatableTopic) -> int:
    if wanted.replication_factor != _USE_DEFAULT or wanted.num_partitions != _USE_DEFAULT:
        message = "With a replica assignment, the partition count and the replication factor must both be -1."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    check_replica_assignments(call, [assignment.broker_ids for assignment in wanted.assignments])
    indexes = sorted(assignment.partition_index for assignment in wanted.assignments)
    if indexes != list(range(len(indexes))):
        message = "A replica assignment must name each partition once, counting from 0 without gaps."
        raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    return len(indexes)


def _not_created(name: str, error: KafkaError) -> CreatableTopicResult:
    return CreatableTopicResult(name=name, error_code=error.code, error_message=error.message)


def _doomed(request: DeleteTopicsRequest) -> list[DeleteTopicState]:
    return request.topics + [DeleteTopicState(name) for name in request.topic_names]


def _name_or_id(doomed: DeleteTopicState) -> str | bytes:
    return doomed.topic_id if doomed.name is None else doomed.name


def _names_or_ids(request: DeleteTopicsRequest) -> list[str | bytes]:
    return [_name_or_id(doomed) for doomed in _doomed(request)]


def _names(request: DeleteTopicsRequest) -> list[str]:
    """As in Kafka, whoever knows a topic's id needs no Describe to delete it."""
    return [doomed.name for doomed in _doomed(request) if doomed.name is not None]


_DELETION_ACCESS = all_of(
    each_topic(Operation.DELETE, _names_or_ids, or_on_cluster=Operation.DELETE),
    each_topic(Operation.DESCRIBE, _names, or_on_cluster=Operation.DELETE),
)


def _refuse_deletion(call: Call, request: DeleteTopicsRequest, error: KafkaError) -> DeleteTopicsResponse:
    return DeleteTopicsResponse(responses=[_not_deleted(doomed, error) for doomed in _doomed(request)])


@handles(DeleteTopicsRequest, versions=range(7), uses=Stored.METADATA, access=_DELETION_ACCESS, refuse=_refuse_deletion)
@paced
def delete_topics(call: Call, request: DeleteTopicsRequest) -> Steps[DeleteTopicsResponse]:
    if not call.config.delete_topic_enable:
        code = ErrorCode.TOPIC_DELETION_DISABLED if call.version >= 3 else ErrorCode.INVALID_REQUEST
        raise KafkaError(code, "The broker has delete.topic.enable=false.")
    mentions = Counter((doomed.name, doomed.topic_id) for doomed in _doomed(request))
    response = DeleteTopicsResponse()
    for (name, topic_id), mention_count in mentions.items():
        yield None
        doomed = DeleteTopicState(name, topic_id)
        try:
            if mention_count > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST, "The request names this topic more than once.")
            response.responses.append((yield from _delete(call, doomed)))
        except KafkaError as error:
            response.responses.append(_not_deleted(doomed, error))
    return response


def _delete(call: Call, doomed: DeleteTopicState) -> Steps[DeletableTopicResult]:
    if (doomed.name is None) == (doomed.topic_id == ZERO_UUID):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Name a topic to delete by either its name or its id.")
    if doomed.name is not None and not call.may_see(ResourceType.TOPIC, doomed.name):
        call.check(ResourceType.TOPIC, doomed.name)
    topic = call.cluster.topics.get(_name_or_id(doomed))  # whoever may describe it learns whether it exists
    if call.may_see(ResourceType.TOPIC, topic.name):
        doomed.name = topic.name
    call.check(ResourceType.TOPIC, topic.name)
    if topic.name in call.cluster.internal_topics:
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Topic '{topic.name}' holds the broker's own state.")
    yield from call.cluster.topics.delete_in_steps(topic)
    return DeletableTopicResult(topic.name, topic.topic_id)


def _not_deleted(doomed: DeleteTopicState, error: KafkaError) -> DeletableTopicResult:
    return DeletableTopicResult(doomed.name, doomed.topic_id, error.code, error.message)
