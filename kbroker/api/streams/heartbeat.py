"""StreamsGroupHeartbeat, which also creates the internal topics that the group's topology lacks."""

from collections.abc import Iterable
from functools import partial

from kbroker.api.admin.topics import check_new_partition_total
from kbroker.api.dispatch.access import Need, on_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.broker.topics.assignments import check_replication_factor
from kbroker.groups.streams.commands import heartbeat
from kbroker.groups.streams.heartbeat import read_heartbeat
from kbroker.groups.streams.layout import StatusCode, summary
from kbroker.groups.streams.topology import topics_named_in
from kbroker.security.resources import CLUSTER, Operation, Resource, ResourceType
from kbroker.topics.names import INTERNAL_TOPICS, check_topic_name
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.streams_group_heartbeat import (
    Status,
    StreamsGroupHeartbeatRequest,
    StreamsGroupHeartbeatResponse,
)
from kbroker_protocol.messages.streams_group_records import TopicInfo

_DEFAULT_FACTORS = (0, -1)


def _topics_in(request: StreamsGroupHeartbeatRequest) -> Iterable[str]:
    return topics_named_in(request.topology.subtopologies if request.topology else ())


def _needs(call: Call, request: StreamsGroupHeartbeatRequest) -> Iterable[Need]:
    yield from on_group(Operation.READ)(call, request)
    for name in _topics_in(request):
        yield Need(Operation.DESCRIBE, Resource(ResourceType.TOPIC, name), for_whole_request=True)


def _refuse(call: Call, request: StreamsGroupHeartbeatRequest, error: KafkaError) -> StreamsGroupHeartbeatResponse:
    return StreamsGroupHeartbeatResponse(error_code=coordinator_code(error), error_message=error.message)


@handles(
    StreamsGroupHeartbeatRequest, versions=range(2), uses=Stored.GROUPS | Stored.METADATA, access=_needs, refuse=_refuse
)
@paced
def streams_group_heartbeat(call: Call, request: StreamsGroupHeartbeatRequest) -> Steps[StreamsGroupHeartbeatResponse]:
    """A topic that cannot be created fails nothing: the member's status says why, and each heartbeat tries again."""
    for name in _topics_in(request):
        _check_name(name)
    beat = read_heartbeat(request, call.version, call.client_id, f"/{call.client_host}")
    response, missing = call.cluster.groups.run(request.group_id, partial(heartbeat, beat))
    if missing and (problem := (yield from _create(call, request.group_id, missing))):
        for number, status in enumerate(statuses := response.status or []):
            if status.status_code == StatusCode.MISSING_INTERNAL_TOPICS:
                statuses[number] = Status(status.status_code, f"{status.status_detail} {problem}")
    return response


def _check_name(name: str) -> None:
    if name in INTERNAL_TOPICS:
        message = f"A topology cannot use {name}, which holds the broker's own state."
        raise KafkaError(ErrorCode.STREAMS_INVALID_TOPOLOGY, message)
    try:
        check_topic_name(name)
    except KafkaError as error:
        raise KafkaError(ErrorCode.STREAMS_INVALID_TOPOLOGY, error.message) from None


def _create(call: Call, group_id: str, missing: list[TopicInfo]) -> Steps[str | None]:
    """Returns the first reason why some were not created."""
    if not call.may(Operation.CREATE, CLUSTER):
        names = [info.name for info in missing]
        if denied := [name for name in names if not call.may(Operation.CREATE, Resource(ResourceType.TOPIC, name))]:
            return f"{call.session.principal} lacks {Operation.CREATE} on {summary(denied)}."
    topics, reason, problem = call.cluster.topics, f"streams group {group_id!r} needs it", None
    for info in missing:
        yield None
        if topics.find(info.name) or topics.is_being_made(info.name):
            continue  # by another member's heartbeat
        configs = {each.key: each.value for each in info.topic_configs}
        factor = None if info.replication_factor in _DEFAULT_FACTORS else info.replication_factor
        try:
            call.require_controller()
            check_new_partition_total(call, info.partitions)
            check_replication_factor(call.config, factor or call.config.default_replication_factor)
            yield from topics.create_in_steps(info.name, info.partitions, configs, reason=reason, replicas=factor)
        except KafkaError as error:
            problem = problem or f"{info.name} cannot be created: {error.message or error.code.name}"
    return problem
