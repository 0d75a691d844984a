"""Looking at groups and deleting them: ListGroups, DescribeGroups, DeleteGroups and OffsetDelete."""

from kbroker.api.dispatch.access import all_of, anyone, each_group, each_topic, on_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import check_repeats, paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.groups.classic.group import ClassicGroup, GroupState
from kbroker.security.resources import CLUSTER, Operation, Resource, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.delete_groups import DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse
from kbroker_protocol.messages.describe_groups import (
    DescribedGroup,
    DescribedGroupMember,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)
from kbroker_protocol.messages.list_groups import ListedGroup, ListGroupsRequest, ListGroupsResponse
from kbroker_protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteResponse,
    OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
)
from kbroker_protocol.topic_partition import TopicPartition

_DEAD = "Dead"
_DESCRIBE_NOT_FOUND_SINCE = 6


def _refuse_list(call: Call, request: ListGroupsRequest, error: KafkaError) -> ListGroupsResponse:
    return ListGroupsResponse(error_code=coordinator_code(error))


@handles(ListGroupsRequest, versions=range(6), access=anyone, refuse=_refuse_list)
def list_groups(call: Call, request: ListGroupsRequest) -> ListGroupsResponse:
    """An empty filter lets everything through, and case does not matter. Kafka's filter spells NotReady not_ready."""
    kinds = {kind.lower() for kind in request.types_filter}
    states = {state.strip().lower().replace("not_ready", "notready") for state in request.states_filter}
    sees_all = call.may_see(*CLUSTER)
    return ListGroupsResponse(
        groups=[
            ListedGroup(group.group_id, group.protocol_type or "", group.state.value, group.KIND.value)
            for group in call.cluster.groups.all_groups(call.node.id)
            if (not kinds or group.KIND in kinds)
            and (not states or group.state.value.lower() in states)
            and (sees_all or call.may_see(ResourceType.GROUP, group.group_id))
        ]
    )


def _refuse_describe(call: Call, request: DescribeGroupsRequest, error: KafkaError) -> DescribeGroupsResponse:
    code = coordinator_code(error)
    return DescribeGroupsResponse(groups=[DescribedGroup(code, group_id=group_id) for group_id in request.groups])


@handles(
    DescribeGroupsRequest,
    versions=range(7),
    uses=Stored.GROUPS,
    access=each_group(Operation.DESCRIBE, lambda request: request.groups),
    refuse=_refuse_describe,
)
def describe_groups(call: Call, request: DescribeGroupsRequest) -> DescribeGroupsResponse:
    check_repeats(call, request.groups)
    groups = [_describe(call, group_id) for group_id in request.groups]
    for group in groups:
        if request.include_authorized_operations and group.error_code == ErrorCode.NONE:
            group.authorized_operations = call.authorized_operations(Resource(ResourceType.GROUP, group.group_id))
    return DescribeGroupsResponse(groups=groups)


def _describe(call: Call, group_id: str) -> DescribedGroup:
    try:
        call.check(ResourceType.GROUP, group_id)
        return _description_of(call.cluster.groups.get(ClassicGroup, group_id))
    except KafkaError as error:
        if error.code in (ErrorCode.GROUP_AUTHORIZATION_FAILED, ErrorCode.NOT_COORDINATOR):
            return DescribedGroup(error.code, group_id=group_id)
        if call.version < _DESCRIBE_NOT_FOUND_SINCE:
            return DescribedGroup(group_id=group_id, group_state=_DEAD)
        return DescribedGroup(error.code, error.message, group_id, _DEAD)


def _description_of(group: ClassicGroup) -> DescribedGroup:
    """During a rebalance no protocol is settled, so there is no subscription to tell."""
    is_stable = group.state is GroupState.STABLE
    return DescribedGroup(
        group_id=group.group_id,
        group_state=group.state.value,
        protocol_type=group.protocol_type or "",
        protocol_data=(group.protocol_name or "") if is_stable else "",
        members=[
            DescribedGroupMember(
                member_id=member.member_id,
                group_instance_id=member.instance_id,
                client_id=member.client_id,
                client_host=member.client_host,
                member_metadata=group.subscription_of(member) if is_stable else b"",
                member_assignment=member.assignment,
            )
            for member in group.members.values()
        ],
    )


def _refuse_delete(call: Call, request: DeleteGroupsRequest, error: KafkaError) -> DeleteGroupsResponse:
    code = coordinator_code(error)
    return DeleteGroupsResponse(results=[DeletableGroupResult(name, code) for name in _distinct_groups(request)])


def _distinct_groups(request: DeleteGroupsRequest) -> list[str]:
    return list(dict.fromkeys(request.groups_names))


@handles(
    DeleteGroupsRequest,
    versions=range(4),
    uses=Stored.GROUPS | Stored.SHARES,
    access=each_group(Operation.DELETE, _distinct_groups),
    refuse=_refuse_delete,
)
@paced
def delete_groups(call: Call, request: DeleteGroupsRequest) -> Steps[DeleteGroupsResponse]:
    """Each group succeeds or fails alone."""
    results = [DeletableGroupResult(group_id) for group_id in _distinct_groups(request)]
    for result in results:
        yield None
        try:
            call.check(ResourceType.GROUP, result.group_id)
            call.cluster.groups.delete(result.group_id)
        except KafkaError as error:
            result.error_code, result.error_message = error.code, error.message
    return DeleteGroupsResponse(results=results)


def _refuse_offset_delete(call: Call, request: OffsetDeleteRequest, error: KafkaError) -> OffsetDeleteResponse:
    return OffsetDeleteResponse(error_code=coordinator_code(error))


@handles(
    OffsetDeleteRequest,
    versions=range(1),
    uses=Stored.GROUPS,
    access=all_of(
        on_group(Operation.DELETE), each_topic(Operation.READ, lambda request: [t.name for t in request.topics])
    ),
    refuse=_refuse_offset_delete,
)
def offset_delete(call: Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse:
    """Partitions that do not exist come first in the reply. A refusal by the group replaces the whole of it."""
    known: list[TopicPartition] = []
    by_topic: dict[str, list[OffsetDeleteResponsePartition]] = {}

    def report(name: str, indexes: list[int], code: ErrorCode) -> None:
        by_topic.setdefault(name, []).extend(OffsetDeleteResponsePartition(index, code) for index in indexes)

    for asked in request.topics:
        indexes = [partition.partition_index for partition in asked.partitions]
        try:
            call.topic(asked.name)
        except KafkaError as error:
            report(asked.name, indexes, error.code)
            continue
        for index in indexes:
            try:
                known.append(call.partition(asked.name, index).name)
            except KafkaError as error:
                report(asked.name, [index], error.code)
    group_id = request.group_id
    codes = call.cluster.groups.run(group_id, lambda shard, step: shard.delete_offsets(step, group_id, known))
    for (name, index), code in zip(known, codes, strict=True):
        report(name, [index], code)
    return OffsetDeleteResponse(topics=[OffsetDeleteResponseTopic(*topic) for topic in by_topic.items()])
