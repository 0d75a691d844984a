"""StreamsGroupDescribe."""

from collections.abc import Collection, Mapping
from functools import partial

import msgspec

from kbroker.api.dispatch.access import each_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.api.groups.descriptions import describe_each, require_visible_topics
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.groups.streams.group import StreamsGroup
from kbroker.groups.streams.member import Member
from kbroker.groups.streams.tasks import Role, Task, by_subtopology
from kbroker.groups.streams.topology import topics_named_in
from kbroker.security.resources import Operation
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.messages.streams_group_describe import (
    Assignment,
    DescribedGroup,
    StreamsGroupDescribeRequest,
    StreamsGroupDescribeResponse,
    TaskIds,
    TaskOffset,
    Topology,
)
from kbroker_protocol.messages.streams_group_describe import Member as DescribedMember

_DESCRIPTION_NOT_STORED = 1  # Kafka keeps a topology's processors only with a plug-in


def _refuse(call: Call, request: StreamsGroupDescribeRequest, error: KafkaError) -> StreamsGroupDescribeResponse:
    code = coordinator_code(error)
    return StreamsGroupDescribeResponse(
        groups=[DescribedGroup(code, error.message, each) for each in request.group_ids]
    )


@handles(
    StreamsGroupDescribeRequest,
    versions=range(2),
    uses=Stored.GROUPS,
    access=each_group(Operation.DESCRIBE, lambda request: request.group_ids),
    refuse=_refuse,
)
@paced
def streams_group_describe(call: Call, request: StreamsGroupDescribeRequest) -> Steps[StreamsGroupDescribeResponse]:
    with_operations, describe = request.include_authorized_operations, partial(_describe, request)
    groups = yield from describe_each(call, request.group_ids, with_operations, describe, DescribedGroup)
    return StreamsGroupDescribeResponse(groups=groups)


def _describe(request: StreamsGroupDescribeRequest, call: Call, group_id: str) -> DescribedGroup:
    group = call.cluster.groups.get(StreamsGroup, group_id)
    require_visible_topics(call, topics_named_in(group.topology.subtopologies))
    return DescribedGroup(
        group_id=group_id,
        group_state=group.state.value,
        group_epoch=group.generation,
        assignment_epoch=group.assignment_epoch,
        topology=_describe_topology(call, group),
        members=[_describe_member(member) for member in group.members.values()],
        topology_description_status=_DESCRIPTION_NOT_STORED if request.include_topology_description else 0,
        assignor_name=group.protocol_name,
    )


def _describe_topology(call: Call, group: StreamsGroup) -> Topology:
    """As it was sent, but once it can run, with the partition counts of its internal topics."""
    topology = msgspec.convert(group.topology.value, Topology, from_attributes=True)
    for each in topology.subtopologies or ():
        each.source_topics.sort()
        each.repartition_sink_topics.sort()
        for infos in (each.repartition_source_topics, each.state_changelog_topics):
            infos.sort(key=lambda info: info.name)
            for info in () if group.layout.obstacle else infos:
                info.partitions = call.cluster.topics.get(info.name).partition_count
    return topology


def _describe_member(member: Member) -> DescribedMember:
    described = msgspec.convert(member.metadata, DescribedMember, from_attributes=True)
    return msgspec.structs.replace(
        described,
        member_id=member.member_id,
        member_epoch=member.current.epoch,
        task_offsets=_offsets(member.task_offsets),
        task_end_offsets=_offsets(member.task_end_offsets),
        assignment=_assignment(member.current.assigned),
        target_assignment=_assignment(member.target),
    )


def _offsets(offsets: Mapping[Task, int]) -> list[TaskOffset]:
    return [TaskOffset(task.subtopology_id, task.partition, offset) for task, offset in sorted(offsets.items())]


def _assignment(tasks: Collection[Task]) -> Assignment:
    return Assignment(*([TaskIds(*ids) for ids in by_subtopology(tasks, role)] for role in Role))
