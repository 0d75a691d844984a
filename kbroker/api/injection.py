"""Carries out faults. A request meets at most one delay, and one fault of the other kinds."""

import asyncio
import contextlib
from collections.abc import Callable, Container
from functools import partial
from typing import NoReturn

from kbroker.api.call import Call, RestrictedCall
from kbroker.api.handler import Answer, Disconnect, Handler, Parked, Reply
from kbroker.broker.events import FaultFired
from kbroker.broker.timers import Timers
from kbroker.faults import Effect, FaultRule, Target
from kbroker.security.resources import Resource, ResourceType
from kbroker_protocol.codec import Chunk
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.produce import ProduceResponse
from kbroker_protocol.schema import Message

_MISHAPS = frozenset(Effect) - {Effect.DELAY}
# Their handlers reach every topic through the call, so one can fail beside others that succeed.
_REFUSE_TOPICS_ALONE = frozenset(
    {ApiKey.PRODUCE, ApiKey.FETCH, ApiKey.LIST_OFFSETS, ApiKey.METADATA, ApiKey.OFFSET_FOR_LEADER_EPOCH}
)


class InjectedDisconnect(Disconnect):
    """It was asked for, so it is nothing to warn of."""


def reply_with_faults(
    handler: Handler, call: Call, request: Message, reply_to: Callable[[Callable[[], Answer]], Reply]
) -> Reply:
    """`reply_to` runs the handler, or what stands in for it, and frames the answer."""
    resources = [need.resource for need in handler.access(call, request)]
    topics, groups = (
        {resource.name for resource in resources if resource.type is wanted}
        for wanted in (ResourceType.TOPIC, ResourceType.GROUP)
    )
    api_key, target = handler.request_type.API_KEY, Target(request, call.client_id, topics, groups)
    if api_key in _REFUSE_TOPICS_ALONE and not topics:  # its reply has no place for an error
        mishap = _fire(call, api_key, target, _MISHAPS - {Effect.ERROR})
    else:
        mishap = _fire(call, api_key, target, _MISHAPS)
    delay = _fire(call, api_key, target, {Effect.DELAY})
    reply = reply_to(partial(_answer, handler, call, target, mishap))
    if delay:
        reply = _once_ready(reply, partial(_hold_back, call.broker.timers, call.broker.clock.monotonic_ms, delay))
    if mishap and mishap.effect is Effect.DROP_RESPONSE:
        reply = _once_ready(reply, lambda _: _disconnect(mishap))
    return reply


def _fire(call: Call, api_key: int, target: Target, effects: Container[Effect]) -> FaultRule | None:
    if rule := call.broker.faults.fire(api_key, target, effects):
        call.broker.events.publish(FaultFired(rule, call.client_id))
    return rule


def _answer(handler: Handler, call: Call, target: Target, rule: FaultRule | None) -> Answer:
    if rule is None or rule.effect is Effect.DROP_RESPONSE:
        return handler.handle(call, target.request)
    if rule.effect is Effect.DISCONNECT:
        _disconnect(rule)
    if rule.effect is Effect.REBALANCE:
        for group_id in target.groups:
            with contextlib.suppress(KafkaError):  # the group has gone
                call.broker.groups.force_rebalance(group_id)
        raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)
    if rule.api_key not in _REFUSE_TOPICS_ALONE:
        raise KafkaError(rule.code)
    names = target.topics if rule.topic is None else [rule.topic]
    if rule.code is ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND:
        return _fail_after_append(call, handler.handle(call, target.request), names)
    refusals = {Resource(ResourceType.TOPIC, name): rule.code for name in names}
    restricted = RestrictedCall(call.broker, call.session, call.version, call.client_id, refusals)
    return handler.handle(restricted, target.request)


def _fail_after_append(call: Call, answer: Answer, names: Container[str]) -> Answer:
    for topic in answer.responses if isinstance(answer, ProduceResponse) else ():
        stored_in = call.broker.topics.find(topic.name or topic.topic_id)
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
