"""Puts an injected error where it belongs in the reply. The parts of the request that it spares are served as usual."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from kbroker.api.dispatch.call import RestrictedCall
from kbroker.api.dispatch.faults.hits import Hit, name_of, name_or_id_of
from kbroker.api.dispatch.faults.occasions import acknowledged
from kbroker.api.dispatch.handler import Answer
from kbroker.api.dispatch.pacing import once_answered
from kbroker.controller.partition_state import NO_LEADER
from kbroker.security.resources import Resource, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.fetch import FetchResponse
from kbroker_protocol.messages.leave_group import LeaveGroupResponse, MemberResponse
from kbroker_protocol.schema import Message
from kbroker_protocol.topic_partition import TopicPartition

REFUSE_TOPICS_ALONE = frozenset(
    {ApiKey.PRODUCE, ApiKey.FETCH, ApiKey.LIST_OFFSETS, ApiKey.METADATA, ApiKey.OFFSET_FOR_LEADER_EPOCH}
)
"""Their handlers reach every topic through the call, so one can fail beside others that succeed."""

# So do theirs, but an error of the session or the group concerns the whole request.
_IN_SHARE_SESSION = frozenset({ApiKey.SHARE_FETCH, ApiKey.SHARE_ACKNOWLEDGE})
_SHARE_SESSION_ERRORS = frozenset(
    {
        ErrorCode.SHARE_SESSION_NOT_FOUND,
        ErrorCode.INVALID_SHARE_SESSION_EPOCH,
        ErrorCode.SHARE_SESSION_LIMIT_REACHED,
        ErrorCode.GROUP_AUTHORIZATION_FAILED,
        ErrorCode.UNSUPPORTED_VERSION,
        ErrorCode.INVALID_REQUEST,
    }
)
# Their topics stand alone too, so the request is cut in two. Each gives the list of topics in its response.
_CUT_BY_TOPIC = {
    ApiKey.OFFSET_COMMIT: "topics",
    ApiKey.TXN_OFFSET_COMMIT: "topics",
    ApiKey.CREATE_TOPICS: "topics",
    ApiKey.CREATE_PARTITIONS: "results",
    ApiKey.DELETE_TOPICS: "responses",
    ApiKey.DELETE_RECORDS: "topics",
    ApiKey.DESCRIBE_PRODUCERS: "topics",
}
# A coordinator's other errors concern the group or the transaction, and so all of its topics.
_TOPIC_ERRORS = frozenset(
    {
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.TOPIC_AUTHORIZATION_FAILED,
        ErrorCode.OFFSET_METADATA_TOO_LARGE,
        ErrorCode.UNSTABLE_OFFSET_COMMIT,
        ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC,
    }
)
_LEAVE_BATCHES_SINCE = 3


def refuse(hit: Hit, code: ErrorCode) -> Answer:
    """In place of the work."""
    key = hit.rule.api_key, code
    if place := _OWN_PLACES.get(key) or (_is_exact(hit) and _EXACT_PLACES.get(key)):
        return place(hit, code)
    if _is_cut(hit, code):
        return _refuse_one_topic(hit, code, *_cut(hit))
    return _refuse_parts(hit, code)


def refuse_after_work(hit: Hit, code: ErrorCode) -> Answer:
    if hit.rule.api_key is ApiKey.PRODUCE:
        return once_answered(hit.handle(), partial(_fail_stored_batches, hit, code))
    if _is_cut(hit, code):
        refused, spared = _cut(hit)
        return once_answered(_attempt(hit, refused), lambda _: _refuse_one_topic(hit, code, refused, spared))
    return once_answered(_attempt(hit, hit.request), lambda _: refuse(hit, code))


def _attempt(hit: Hit, request: Any) -> Answer:
    """The client will not hear how it went."""
    with contextlib.suppress(KafkaError):
        return hit.handler.handle(hit.call, request)
    return None


def _is_exact(hit: Hit) -> bool:
    """Other faults keep the coarser places that they have always had."""
    return hit.rule.realistic or hit.rule.partition is not None


def _refuse_parts(hit: Hit, code: ErrorCode) -> Answer:
    """Raises the error if it concerns the whole request."""
    rule, parts = hit.rule, list[Resource | TopicPartition]()
    if not _concerns_topics(hit, code):
        if not (rule.realistic and rule.group is not None and _stands_alone(hit, ResourceType.GROUP)):
            raise KafkaError(code)
        parts.append(Resource(ResourceType.GROUP, rule.group))
    elif rule.partition is None or rule.api_key is ApiKey.METADATA:
        parts += [Resource(ResourceType.TOPIC, name) for name in hit.topics]
    else:
        parts += hit.partitions
    return hit.handler.handle(RestrictedCall.of(hit.call, dict.fromkeys(parts, KafkaError(code))), hit.request)


def _concerns_topics(hit: Hit, code: ErrorCode) -> bool:
    rule = hit.rule
    if rule.api_key in _IN_SHARE_SESSION:
        return code not in _SHARE_SESSION_ERRORS
    if rule.api_key in REFUSE_TOPICS_ALONE:
        return True
    if not (_is_exact(hit) and _stands_alone(hit, ResourceType.TOPIC)):
        return False
    if hit.target.groups or hit.transactional_id is not None:
        return code in _TOPIC_ERRORS
    return rule.topic is not None or rule.partition is not None


def _stands_alone(hit: Hit, kind: ResourceType) -> bool:
    """Whether the handler can refuse one of these and serve the rest, as it does for ACLs."""
    return any(need.resource.type is kind and not need.for_whole_request for need in hit.needs)


def _is_cut(hit: Hit, code: ErrorCode) -> bool:
    rule = hit.rule
    is_for_one_topic = rule.topic is not None and rule.partition is None
    return is_for_one_topic and rule.api_key in _CUT_BY_TOPIC and (not hit.target.groups or code in _TOPIC_ERRORS)


def _cut(hit: Hit) -> tuple[Any, Any]:
    """A request for the fault's topic, and one for the others."""

    def is_hit(asked: Any) -> bool:
        return name_of(hit.call, asked if isinstance(asked, str) else name_or_id_of(asked)) == hit.rule.topic

    def part(*, wanted: bool) -> Any:
        fields = [field for field in ("topics", "topic_names") if hasattr(hit.request, field)]
        kept = {field: [each for each in getattr(hit.request, field) if is_hit(each) is wanted] for field in fields}
        return msgspec.structs.replace(hit.request, **kept)

    return part(wanted=True), part(wanted=False)


def _refuse_one_topic(hit: Hit, code: ErrorCode, refused: Any, spared: Any) -> Answer:
    refusal, field = hit.handler.refuse(hit.call, refused, KafkaError(code)), _CUT_BY_TOPIC[hit.rule.api_key]

    def with_refusal(response: Message) -> Message:
        getattr(response, field).extend(getattr(refusal, field))
        return response

    return once_answered(hit.handler.handle(hit.call, spared), with_refusal)


def _results(hit: Hit, response: Any) -> Iterator[tuple[TopicPartition, Any]]:
    """The fault's partitions in the reply to a Produce, which at acks=0 is None."""
    for topic in response.responses if response else ():
        for result in topic.partition_responses:
            if hit.rule.covers(name := TopicPartition(name_of(hit.call, topic.name or topic.topic_id), result.index)):
                yield name, result


def _fail_stored_batches(hit: Hit, code: ErrorCode, response: Any) -> Any:
    for _, result in _results(hit, response):
        result.error_code = result.error_code or code
    return response


def _with_log_start(hit: Hit, code: ErrorCode) -> Answer:
    """Without it, Java's producer takes the error for a moving leader, and only sends the batch again."""

    def amend(response: Any) -> Any:
        for name, result in _results(hit, response):
            if partition := hit.call.cluster.topics.find_partition(name):
                result.log_start_offset = partition.log.log_start_offset
        return response

    return once_answered(_refuse_parts(hit, code), amend)


def _without_leaders(hit: Hit, code: ErrorCode) -> Answer:
    def amend(response: Any) -> Any:
        for topic in response.topics:
            for partition in topic.partitions:
                if hit.rule.covers(TopicPartition(topic.name, partition.partition_index)):
                    partition.error_code, partition.leader_id = code, NO_LEADER
        return response

    return once_answered(hit.handle(), amend)


def _for_acknowledgements(hit: Hit, code: ErrorCode) -> Answer:
    """The ShareFetch goes on to fetch."""
    return _mark_acknowledged(hit, hit.request, "acknowledge_error_code", code)


def _after_acknowledgements(hit: Hit, code: ErrorCode) -> Answer:
    """Only the read fails, and Kafka has taken the ShareFetch's acknowledgements by then."""
    if not (hit.rule.realistic and acknowledged(hit)):
        return _refuse_parts(hit, code)
    return _mark_acknowledged(hit, msgspec.structs.replace(hit.request, max_records=0), "error_code", code)


def _mark_acknowledged(hit: Hit, request: Any, field: str, code: ErrorCode) -> Answer:
    names = acknowledged(hit)

    def amend(response: Any) -> Any:
        for topic in response.responses:
            for part in topic.partitions:
                if (name_of(hit.call, topic.topic_id), part.partition_index) in names:
                    setattr(part, field, code)
        return response

    return once_answered(hit.handler.handle(hit.call, request), amend)


def _for_each_leaver(hit: Hit, code: ErrorCode) -> Answer:
    if hit.call.version < _LEAVE_BATCHES_SINCE:
        return LeaveGroupResponse(error_code=code)
    leavers = hit.request.members
    return LeaveGroupResponse(members=[MemberResponse(one.member_id, one.group_instance_id, code) for one in leavers])


def _for_each_partition(hit: Hit, code: ErrorCode) -> Answer:
    """The request as a whole succeeds."""
    refusal: Any = hit.handler.refuse(hit.call, hit.request, KafkaError(code))
    response: Message = msgspec.structs.replace(refusal, error_code=ErrorCode.NONE)
    return response


def _for_fetch_session(hit: Hit, code: ErrorCode) -> Answer:
    return FetchResponse(error_code=code)


_Places = dict[tuple[ApiKey, ErrorCode], Callable[[Hit, ErrorCode], Answer]]

_OWN_PLACES: _Places = {
    (ApiKey.FETCH, ErrorCode.FETCH_SESSION_ID_NOT_FOUND): _for_fetch_session,
    (ApiKey.FETCH, ErrorCode.INVALID_FETCH_SESSION_EPOCH): _for_fetch_session,
    (ApiKey.FETCH, ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR): _for_fetch_session,
    (ApiKey.METADATA, ErrorCode.LISTENER_NOT_FOUND): _without_leaders,
    (ApiKey.SHARE_FETCH, ErrorCode.INVALID_RECORD_STATE): _for_acknowledgements,
    (ApiKey.ELECT_LEADERS, ErrorCode.ELECTION_NOT_NEEDED): _for_each_partition,
    (ApiKey.ELECT_LEADERS, ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE): _for_each_partition,
    (ApiKey.ELECT_LEADERS, ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE): _for_each_partition,
    (ApiKey.ELECT_LEADERS, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION): _for_each_partition,
    (ApiKey.ALTER_PARTITION_REASSIGNMENTS, ErrorCode.NO_REASSIGNMENT_IN_PROGRESS): _for_each_partition,
    (ApiKey.ALTER_PARTITION_REASSIGNMENTS, ErrorCode.INVALID_REPLICA_ASSIGNMENT): _for_each_partition,
    (ApiKey.ALTER_PARTITION_REASSIGNMENTS, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION): _for_each_partition,
}
_EXACT_PLACES: _Places = {
    (ApiKey.PRODUCE, ErrorCode.UNKNOWN_PRODUCER_ID): _with_log_start,
    (ApiKey.PRODUCE, ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER): _with_log_start,
    (ApiKey.METADATA, ErrorCode.LEADER_NOT_AVAILABLE): _without_leaders,
    (ApiKey.SHARE_FETCH, ErrorCode.CORRUPT_MESSAGE): _after_acknowledgements,
    (ApiKey.LEAVE_GROUP, ErrorCode.UNKNOWN_MEMBER_ID): _for_each_leaver,
    (ApiKey.LEAVE_GROUP, ErrorCode.FENCED_INSTANCE_ID): _for_each_leaver,
}
