"""Carries out faults. A request meets at most one delay, and one fault of the other kinds."""

import asyncio
import contextlib
from collections.abc import Callable, Container
from functools import partial
from typing import Any, NoReturn

import msgspec

from kbroker.api.dispatch.call import Call, RestrictedCall
from kbroker.api.dispatch.handler import Answer, Handler, InjectedDisconnect, Parked, Reply
from kbroker.api.dispatch.pacing import once_answered
from kbroker.broker.events import FaultFired
from kbroker.broker.runtime.timers import Timers
from kbroker.faults import Effect, FaultRule, Target
from kbroker.groups.records import GroupKind
from kbroker.security.resources import Resource, ResourceType
from kbroker_protocol.codec import Chunk
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.produce import ProduceResponse
from kbroker_protocol.schema import Message

_MISHAPS = frozenset(Effect) - {Effect.DELAY, Effect.SHORT_WAIT}
_COORDINATOR_IS_GONE = frozenset({ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_NOT_AVAILABLE})
# Their handlers reach every topic through the call, so one can fail beside others that succeed.
_REFUSE_TOPICS_ALONE = frozenset(
    {ApiKey.PRODUCE, ApiKey.FETCH, ApiKey.LIST_OFFSETS, ApiKey.METADATA, ApiKey.OFFSET_FOR_LEADER_EPOCH}
)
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
# A commit's other errors concern its group or its transaction, and so all of its topics.
_COMMIT_TOPIC_ERRORS = frozenset(
    {ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.TOPIC_AUTHORIZATION_FAILED, ErrorCode.OFFSET_METADATA_TOO_LARGE}
)


def reply_with_faults(
    handler: Handler, call: Call, request: Message, reply_to: Callable[[Callable[[], Answer]], Reply]
) -> Reply:
    """`reply_to` runs the handler, or what stands in for it, and frames the answer."""
    resources = [need.resource for need in handler.access(call, request)]
    topics, groups = (
        {resource.name for resource in resources if resource.type is wanted}
        for wanted in (ResourceType.TOPIC, ResourceType.GROUP)
    )
    api_key, target = handler.request_type.API_KEY, Target(request, call.client_id, topics, groups, call.node.id)
    if api_key in _REFUSE_TOPICS_ALONE and not topics:  # its reply has no place for an error
        mishap = _fire(call, api_key, target, _MISHAPS - {Effect.ERROR})
    else:
        mishap = _fire(call, api_key, target, _MISHAPS)
    if mishap and groups and _loses_coordinator(mishap):
        call.cluster.faults.shorten_fetches(call.client_id)
    if short_wait := call.cluster.faults.fire(api_key, target, {Effect.SHORT_WAIT}):
        target.request.max_wait_ms = min(target.request.max_wait_ms, short_wait.delay_ms)
    delay = _fire(call, api_key, target, {Effect.DELAY})
    reply = reply_to(partial(_answer, handler, call, target, mishap))
    if delay:
        reply = _once_ready(reply, partial(_hold_back, call.cluster.timers, call.cluster.clock.monotonic_ms, delay))
    if mishap and mishap.effect is Effect.DROP_RESPONSE:
        reply = _once_ready(reply, lambda _: _disconnect(mishap))
    return reply


def _fire(call: Call, api_key: int, target: Target, effects: Container[Effect]) -> FaultRule | None:
    if rule := call.cluster.faults.fire(api_key, target, effects):
        call.cluster.events.publish(FaultFired(rule, call.client_id))
    return rule


def _loses_coordinator(rule: FaultRule) -> bool:
    return rule.effect in (Effect.DISCONNECT, Effect.DROP_RESPONSE) or rule.code in _COORDINATOR_IS_GONE


def _answer(handler: Handler, call: Call, target: Target, rule: FaultRule | None) -> Answer:
    if rule is None or rule.effect is Effect.DROP_RESPONSE:
        return handler.handle(call, target.request)
    if rule.effect is Effect.DISCONNECT:
        _disconnect(rule)
    if rule.effect is Effect.REBALANCE:
        _rebalance(call, target, rule)
    concerns_one_topic = rule.topic is not None and (not target.groups or rule.code in _COMMIT_TOPIC_ERRORS)
    if concerns_one_topic and rule.api_key in _CUT_BY_TOPIC:
        return _refuse_one_topic(handler, call, target.request, rule)
    concerns_share_partitions = rule.api_key in _IN_SHARE_SESSION and rule.code not in _SHARE_SESSION_ERRORS
    if rule.api_key not in _REFUSE_TOPICS_ALONE and not concerns_share_partitions:
        raise KafkaError(rule.code)
    names = target.topics if rule.topic is None else [rule.topic]
    if rule.code is ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND:
        return once_answered(handler.handle(call, target.request), partial(_fail_after_append, call, names))
    refusals = {Resource(ResourceType.TOPIC, name): KafkaError(rule.code) for name in names}
    return handler.handle(RestrictedCall.of(call, refusals), target.request)


def _rebalance(call: Call, target: Target, rule: FaultRule) -> NoReturn:
    code = ErrorCode.REBALANCE_IN_PROGRESS
    for group_id in target.groups:
        with contextlib.suppress(KafkaError):  # the group has gone
            call.cluster.groups.force_rebalance(group_id)
            if (group := call.cluster.groups.find(group_id)) and group.KIND is GroupKind.CONSUMER:
                code = ErrorCode.STALE_MEMBER_EPOCH  # its client retries, and will not rejoin before it gets through
            else:
                # Or a commit that beat the member's next heartbeat would be taken, and undo the fault.
                rule.overtaken.add(target.committer)
    raise KafkaError(code)


def _refuse_one_topic(handler: Handler, call: Call, request: Any, rule: FaultRule) -> Answer:
    def is_hit(asked: Any) -> bool:
        name = asked if isinstance(asked, str) else asked.name
        if name is None and (topic := call.cluster.topics.find(asked.topic_id)):
            name = topic.name
        return bool(name == rule.topic)

    def part(*, hit: bool) -> Any:
        lists = {field: getattr(request, field) for field in ("topics", "topic_names") if hasattr(request, field)}
        kept = {field: [asked for asked in lists[field] if is_hit(asked) is hit] for field in lists}
        return msgspec.structs.replace(request, **kept)

    refusal = handler.refuse(call, part(hit=True), KafkaError(rule.code))
    field = _CUT_BY_TOPIC[rule.api_key]

    def with_refusal(response: Message) -> Message:
        getattr(response, field).extend(getattr(refusal, field))
        return response

    return once_answered(handler.handle(call, part(hit=False)), with_refusal)


def _fail_after_append(call: Call, names: Container[str], answer: Answer) -> Answer:
    for topic in answer.responses if isinstance(answer, ProduceResponse) else ():
        stored_in = call.cluster.topics.find(topic.name or topic.topic_id)
        for partition in topic.partition_responses if stored_in and stored_in.name in names else ():
            partition.error_code = partition.error_code or ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND
    return answer


def _disconnect(rule: FaultRule) -> NoReturn:
    raise InjectedDisconnect(f"a fault was set: {rule}")


def _once_ready(reply: Reply, then: Callable[[list[Chunk]], Reply]) -> Reply:
    if isinstance(reply, Parked):
        return Parked(reply.ready, lambda: _once_ready(reply.finish(), then))
    return then(reply)


def _hold_back(timers: Timers, monotonic_ms: Callable[[], int], rule: FaultRule, chunks: list[Chunk]) -> Reply:
    copied: list[Chunk] = [bytes(chunk) for chunk in chunks]  # records on disk may be deleted meanwhile
    ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def release() -> None:
        if not ready.cancelled():
            ready.set_result(None)

    timers.set(ready, monotonic_ms() + rule.delay_ms + 1, release)  # the clock rounds down
    ready.add_done_callback(timers.cancel)
    return Parked(ready, lambda: copied)
