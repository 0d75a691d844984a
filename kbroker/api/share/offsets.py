"""Describing, altering and deleting a share group's start offsets. Only those of an empty group can be changed."""

from functools import partial

from kbroker.api.dispatch.access import all_of, each_group, each_topic, on_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import check_repeats, paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.groups.shard import require_group_id
from kbroker.groups.share.commands import find_or_create
from kbroker.groups.share.group import ShareGroup
from kbroker.groups.share.snapshots import NOT_STARTED
from kbroker.security.resources import Operation, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    AlterShareGroupOffsetsRequestTopic,
    AlterShareGroupOffsetsResponse,
    AlterShareGroupOffsetsResponsePartition,
    AlterShareGroupOffsetsResponseTopic,
)
from kbroker_protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse,
    DeleteShareGroupOffsetsResponseTopic,
)
from kbroker_protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsRequestTopic,
    DescribeShareGroupOffsetsResponse,
    DescribeShareGroupOffsetsResponseGroup,
    DescribeShareGroupOffsetsResponsePartition,
    DescribeShareGroupOffsetsResponseTopic,
)
from kbroker_protocol.topic_partition import TopicIdPartition

_READ_EACH_TOPIC = each_topic(Operation.READ, lambda request: (topic.topic_name for topic in request.topics))


def _refuse_describe_offsets(
    call: Call, request: DescribeShareGroupOffsetsRequest, error: KafkaError
) -> DescribeShareGroupOffsetsResponse:
    code = coordinator_code(error)
    groups = [DescribeShareGroupOffsetsResponseGroup(each.group_id, [], code, error.message) for each in request.groups]
    return DescribeShareGroupOffsetsResponse(groups=groups)


@handles(
    DescribeShareGroupOffsetsRequest,
    versions=range(2),
    uses=Stored.GROUPS | Stored.SHARES,
    access=all_of(
        each_group(Operation.DESCRIBE, lambda request: (group.group_id for group in request.groups)),
        each_topic(
            Operation.DESCRIBE,
            lambda request: (topic.topic_name for group in request.groups for topic in group.topics or ()),
        ),
    ),
    refuse=_refuse_describe_offsets,
)
@paced
def describe_share_group_offsets(
    call: Call, request: DescribeShareGroupOffsetsRequest
) -> Steps[DescribeShareGroupOffsetsResponse]:
    """What has no start offset, or does not exist, reads as -1. A null list of topics means all."""
    check_repeats(call, (asked.group_id for asked in request.groups))
    response = DescribeShareGroupOffsetsResponse()
    for asked in request.groups:
        group = DescribeShareGroupOffsetsResponseGroup(asked.group_id)
        response.groups.append(group)
        try:
            call.check(ResourceType.GROUP, asked.group_id)
        except KafkaError as error:
            group.error_code, group.error_message = error.code, error.message
            continue
        for topic in _visible_topics(call, asked.group_id) if asked.topics is None else asked.topics:
            group.topics.append(_describe_topic(call, asked.group_id, topic))
            yield None
    return response


def _visible_topics(call: Call, group_id: str) -> list[DescribeShareGroupOffsetsRequestTopic]:
    indexes: dict[str, list[int]] = {}
    for topic_partition, share in call.cluster.shares.partitions_of(group_id).items():
        indexes.setdefault(share.topic_name, []).append(topic_partition.partition)
    names = [name for name in sorted(indexes) if call.may_see(ResourceType.TOPIC, name)]
    return [DescribeShareGroupOffsetsRequestTopic(name, sorted(indexes[name])) for name in names]


def _describe_topic(
    call: Call, group_id: str, asked: DescribeShareGroupOffsetsRequestTopic
) -> DescribeShareGroupOffsetsResponseTopic:
    parts = [DescribeShareGroupOffsetsResponsePartition(index, NOT_STARTED) for index in asked.partitions]
    described = DescribeShareGroupOffsetsResponseTopic(asked.topic_name, partitions=parts)
    try:
        described.topic_id = call.topic(asked.topic_name).topic_id
    except KafkaError as error:
        for part in parts if error.code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION else ():
            part.error_code, part.error_message = error.code, error.message
    shares = call.cluster.shares.partitions_of(group_id)
    for part in parts:
        share = shares.get(TopicIdPartition(described.topic_id, part.partition_index))
        if share and share.has_started:
            part.start_offset, part.lag = share.window.start_offset, share.lag
    return described


def _refuse_alter(call: Call, request: object, error: KafkaError) -> AlterShareGroupOffsetsResponse:
    return AlterShareGroupOffsetsResponse(error_code=coordinator_code(error), error_message=error.message)


@handles(
    AlterShareGroupOffsetsRequest,
    versions=range(1),
    uses=Stored.GROUPS | Stored.SHARES,
    access=all_of(on_group(Operation.READ), _READ_EACH_TOPIC),
    refuse=_refuse_alter,
)
@paced
def alter_share_group_offsets(
    call: Call, request: AlterShareGroupOffsetsRequest
) -> Steps[AlterShareGroupOffsetsResponse]:
    """Creates the group if need be. An offset of -1 leaves the start to share.auto.offset.reset."""
    group_id = request.group_id
    require_group_id(group_id)
    if not _concerns_the_group(call, request):
        return AlterShareGroupOffsetsResponse(responses=[_alter_topic(call, group_id, each) for each in request.topics])
    _require_empty(call.cluster.groups.run(group_id, partial(find_or_create, group_id)))
    response = AlterShareGroupOffsetsResponse()
    for asked in request.topics:
        _require_empty(_group(call, group_id))
        response.responses.append(_alter_topic(call, group_id, asked))
        yield None
    return response


def _concerns_the_group(call: Call, request: AlterShareGroupOffsetsRequest) -> bool:
    """As in Kafka, refused topics never reach a group, and missing ones create none."""
    names = [asked.topic_name for asked in request.topics if not _is_refused(call, asked.topic_name)]
    if call.cluster.groups.find(request.group_id):
        return bool(names)
    return any(map(call.cluster.topics.find, names))


def _is_refused(call: Call, topic_name: str) -> bool:
    try:
        call.check(ResourceType.TOPIC, topic_name)
    except KafkaError:
        return True
    return False


def _alter_topic(
    call: Call, group_id: str, asked: AlterShareGroupOffsetsRequestTopic
) -> AlterShareGroupOffsetsResponseTopic:
    altered, offsets = AlterShareGroupOffsetsResponseTopic(asked.topic_name), {}
    for wanted in asked.partitions:
        part = AlterShareGroupOffsetsResponsePartition(wanted.partition_index)
        altered.partitions.append(part)
        try:
            altered.topic_id = call.topic(asked.topic_name).topic_id
            call.partition(asked.topic_name, wanted.partition_index)
            offsets[wanted.partition_index] = wanted.start_offset
        except KafkaError as error:
            part.error_code, part.error_message = error.code, error.message
    if offsets:
        call.cluster.shares.reset(group_id, call.topic(asked.topic_name), offsets)
    return altered


def _refuse_delete(call: Call, request: object, error: KafkaError) -> DeleteShareGroupOffsetsResponse:
    return DeleteShareGroupOffsetsResponse(error_code=coordinator_code(error), error_message=error.message)


@handles(
    DeleteShareGroupOffsetsRequest,
    versions=range(1),
    uses=Stored.GROUPS | Stored.SHARES,
    access=all_of(on_group(Operation.DELETE), _READ_EACH_TOPIC),
    refuse=_refuse_delete,
)
@paced
def delete_share_group_offsets(
    call: Call, request: DeleteShareGroupOffsetsRequest
) -> Steps[DeleteShareGroupOffsetsResponse]:
    group_id, shares = request.group_id, call.cluster.shares
    require_group_id(group_id)
    _require_empty(_group(call, group_id))
    response = DeleteShareGroupOffsetsResponse()
    for asked in request.topics:
        _require_empty(_group(call, group_id))
        deleted = DeleteShareGroupOffsetsResponseTopic(asked.topic_name)
        response.responses.append(deleted)
        try:
            topic_id = call.topic(asked.topic_name).topic_id
            partitions = [
                topic_partition
                for topic_partition in shares.partitions_of(group_id)
                if topic_partition.topic_id == topic_id
            ]
            if not partitions:
                raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "The group has no offsets on this topic.")
            shares.delete(group_id, partitions)
            deleted.topic_id = topic_id
        except KafkaError as error:
            deleted.error_code, deleted.error_message = error.code, error.message
        yield None
    return response


def _group(call: Call, group_id: str) -> ShareGroup:
    return call.cluster.groups.get(ShareGroup, group_id)


def _require_empty(group: ShareGroup) -> None:
    """Asked again after each pause, in which a member may have joined."""
    if group.members:
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP, f"Group {group.group_id} has members; stop them first.")
