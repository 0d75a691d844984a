"""Share groups' membership and start offsets. The work is in the `share` package, imported with the first request."""

from kbroker.api.access import all_of, each_group, each_topic, on_group
from kbroker.api.call import Call
from kbroker.api.coordinator_errors import coordinator_code
from kbroker.api.group_descriptions import heartbeat_needs
from kbroker.api.handler import Answer, handles
from kbroker.security.resources import Operation
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    AlterShareGroupOffsetsResponse,
)
from kbroker_protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse,
)
from kbroker_protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsResponse,
    DescribeShareGroupOffsetsResponseGroup,
)
from kbroker_protocol.messages.share_group_describe import (
    DescribedGroup,
    ShareGroupDescribeRequest,
    ShareGroupDescribeResponse,
)
from kbroker_protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse

_READ_EACH_TOPIC = each_topic(Operation.READ, lambda request: (topic.topic_name for topic in request.topics))


def _refuse_heartbeat(call: Call, request: object, error: KafkaError) -> ShareGroupHeartbeatResponse:
    return ShareGroupHeartbeatResponse(error_code=coordinator_code(error), error_message=error.message)


@handles(ShareGroupHeartbeatRequest, versions=range(1, 2), access=heartbeat_needs, refuse=_refuse_heartbeat)
def share_group_heartbeat(call: Call, request: ShareGroupHeartbeatRequest) -> Answer:
    from kbroker.api.share.members import heartbeat

    return heartbeat(call, request)


def _refuse_describe(call: Call, request: ShareGroupDescribeRequest, error: KafkaError) -> ShareGroupDescribeResponse:
    code = coordinator_code(error)
    return ShareGroupDescribeResponse(groups=[DescribedGroup(code, error.message, each) for each in request.group_ids])


@handles(
    ShareGroupDescribeRequest,
    versions=range(1, 2),
    access=each_group(Operation.DESCRIBE, lambda request: request.group_ids),
    refuse=_refuse_describe,
)
def share_group_describe(call: Call, request: ShareGroupDescribeRequest) -> Answer:
    from kbroker.api.share.members import describe

    return describe(call, request)


def _refuse_describe_offsets(
    call: Call, request: DescribeShareGroupOffsetsRequest, error: KafkaError
) -> DescribeShareGroupOffsetsResponse:
    code = coordinator_code(error)
    groups = [DescribeShareGroupOffsetsResponseGroup(each.group_id, [], code, error.message) for each in request.groups]
    return DescribeShareGroupOffsetsResponse(groups=groups)


@handles(
    DescribeShareGroupOffsetsRequest,
    versions=range(2),
    access=all_of(
        each_group(Operation.DESCRIBE, lambda request: (group.group_id for group in request.groups)),
        each_topic(
            Operation.DESCRIBE,
            lambda request: (topic.topic_name for group in request.groups for topic in group.topics or ()),
        ),
    ),
    refuse=_refuse_describe_offsets,
)
def describe_share_group_offsets(call: Call, request: DescribeShareGroupOffsetsRequest) -> Answer:
    from kbroker.api.share.offsets import describe

    return describe(call, request)


def _refuse_alter(call: Call, request: object, error: KafkaError) -> AlterShareGroupOffsetsResponse:
    return AlterShareGroupOffsetsResponse(error_code=coordinator_code(error), error_message=error.message)


@handles(
    AlterShareGroupOffsetsRequest,
    versions=range(1),
    access=all_of(on_group(Operation.READ), _READ_EACH_TOPIC),
    refuse=_refuse_alter,
)
def alter_share_group_offsets(call: Call, request: AlterShareGroupOffsetsRequest) -> Answer:
    from kbroker.api.share.offsets import alter

    return alter(call, request)


def _refuse_delete(call: Call, request: object, error: KafkaError) -> DeleteShareGroupOffsetsResponse:
    return DeleteShareGroupOffsetsResponse(error_code=coordinator_code(error), error_message=error.message)


@handles(
    DeleteShareGroupOffsetsRequest,
    versions=range(1),
    access=all_of(on_group(Operation.DELETE), _READ_EACH_TOPIC),
    refuse=_refuse_delete,
)
def delete_share_group_offsets(call: Call, request: DeleteShareGroupOffsetsRequest) -> Answer:
    from kbroker.api.share.offsets import delete

    return delete(call, request)
