"""Acknowledgements, whether they come alone or on a fetch. Each partition succeeds or fails alone."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from kbroker.api.dispatch.access import Need, each_topic, on_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.leader_hints import hint_at_leaders
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.coordinators.share.state import SharePartition
from kbroker.broker.fetching.share_sessions import CLOSING_EPOCH, ShareSession
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.groups.share.acknowledgement import AcknowledgementBatch, AcknowledgeType, check_batches
from kbroker.security.resources import Operation
from kbroker.topics.names import SHARE_GROUP_STATE
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.share_acknowledge import (
    NodeEndpoint,
    PartitionData,
    ShareAcknowledgeRequest,
    ShareAcknowledgeResponse,
    ShareAcknowledgeTopicResponse,
)
from kbroker_protocol.messages.share_fetch import ShareFetchRequest
from kbroker_protocol.topic_partition import TopicIdPartition

PartT = TypeVar("PartT")
Acknowledgements = dict[TopicIdPartition, Sequence[AcknowledgementBatch]]

_MAX_MEMBER_ID_CHARS = 36


def session_needs(call: Call, request: ShareFetchRequest | ShareAcknowledgeRequest) -> Iterable[Need]:
    """A fetch also reads the topics that its session remembers."""
    if request.group_id is None:
        return
    topic_ids = dict.fromkeys(topic.topic_id for topic in request.topics)
    yield from on_group(Operation.READ)(call, request)
    session = call.node.share_sessions.find(request.group_id, request.member_id or "")
    if session and isinstance(request, ShareFetchRequest):
        topic_ids |= dict.fromkeys(topic_partition.topic_id for topic_partition in session.partitions)
    yield from each_topic(Operation.READ, list)(call, topic_ids)


def hint_at_share_leaders(call: Call, response: Any) -> None:
    parts = ((topic.topic_id, part.partition_index, part) for topic in response.responses for part in topic.partitions)
    response.node_endpoints = [NodeEndpoint(*each) for each in hint_at_leaders(call, parts)]


def _refuse_acknowledge(call: Call, request: ShareAcknowledgeRequest, error: KafkaError) -> ShareAcknowledgeResponse:
    return ShareAcknowledgeResponse(error_code=error.code, error_message=error.message)


@handles(
    ShareAcknowledgeRequest,
    versions=range(1, 3),
    uses=Stored.SHARES,
    add_hints=hint_at_share_leaders,
    access=session_needs,
    refuse=_refuse_acknowledge,
)
@paced
def share_acknowledge(call: Call, request: ShareAcknowledgeRequest) -> Steps[ShareAcknowledgeResponse]:
    session = call.node.share_sessions.resume(*sender_of(request), request.share_session_epoch)
    parts = {}
    for topic_partition, batches in acknowledgements_in(request).items():
        part = parts[topic_partition] = PartitionData(topic_partition.partition)
        part.error_code, part.error_message = apply_acknowledgements(
            call, session, topic_partition, batches, request.is_renew_ack
        )
        yield None
    close_if_asked(call, session, request.share_session_epoch)
    return ShareAcknowledgeResponse(
        acquisition_lock_timeout_ms=call.cluster.group_configs.of(session.group_id).share_record_lock_duration_ms,
        responses=[ShareAcknowledgeTopicResponse(*topic) for topic in grouped_by_topic(parts)],
    )


def sender_of(request: ShareFetchRequest | ShareAcknowledgeRequest) -> tuple[str, str]:
    """Its group id and member id."""
    if request.group_id is None:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "The group id is null.")
    if not request.member_id or len(request.member_id) > _MAX_MEMBER_ID_CHARS:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"A member id has 1 to {_MAX_MEMBER_ID_CHARS} characters.")
    return request.group_id, request.member_id


def acknowledgements_in(request: ShareFetchRequest | ShareAcknowledgeRequest) -> Acknowledgements:
    """Every partition that it names, as its last mention has it."""
    return {
        TopicIdPartition(topic.topic_id, partition.partition_index): partition.acknowledgement_batches
        for topic in request.topics
        for partition in topic.partitions
    }


def apply_acknowledgements(
    call: Call,
    session: ShareSession,
    topic_partition: TopicIdPartition,
    batches: Sequence[AcknowledgementBatch],
    is_renewal: bool,
) -> tuple[ErrorCode, str | None]:
    try:
        call.topic(topic_partition.topic_id)
        check_batches(batches, is_renewal)
        share = find_share(call, session.group_id, topic_partition)
        if not batches:
            return ErrorCode.NONE, None
        if share is None:
            has_read = topic_partition in session.has_read
            code = ErrorCode.UNKNOWN_SERVER_ERROR if has_read else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            raise KafkaError(code, "The group does not read this partition.")
        may_renew = call.cluster.group_configs.of(session.group_id).share_renew_acknowledge_enable
        if not may_renew and any(AcknowledgeType.RENEW in batch.acknowledge_types for batch in batches):
            raise KafkaError(ErrorCode.INVALID_RECORD_STATE, "The group has share.renew.acknowledge.enable=false.")
        call.cluster.shares.acknowledge(share, session.member_id, batches)
    except KafkaError as error:
        return partition_code(error), error.message
    return ErrorCode.NONE, None


def find_share(call: Call, group_id: str, topic_partition: TopicIdPartition) -> SharePartition | None:
    """Raises the KafkaError of a partition that is not led here, or that the caller may not read."""
    call.leader(*topic_partition)
    call.cluster.internal_topics[SHARE_GROUP_STATE].require_link(call.node.id, group_id)
    return call.cluster.shares.partitions_of(group_id).get(topic_partition)


def partition_code(error: KafkaError) -> ErrorCode:
    """A share consumer talks to no coordinator here, and takes that code for fatal."""
    is_coordinators = error.code in (ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_NOT_AVAILABLE)
    return ErrorCode.KAFKA_STORAGE_ERROR if is_coordinators else error.code


def close_if_asked(call: Call, session: ShareSession, epoch: int) -> None:
    if epoch == CLOSING_EPOCH and session.is_open:
        call.node.share_sessions.close(session)


def grouped_by_topic(parts: dict[TopicIdPartition, PartT]) -> list[tuple[bytes, list[PartT]]]:
    topics: dict[bytes, list[PartT]] = {}
    for topic_partition, part in parts.items():
        topics.setdefault(topic_partition.topic_id, []).append(part)
    return list(topics.items())
