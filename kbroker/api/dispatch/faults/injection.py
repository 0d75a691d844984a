"""Carries out faults. A request meets at most one delay, and one fault of the other kinds."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.faults import causes, occasions
from kbroker.api.dispatch.faults.hits import Hit, target_of
from kbroker.api.dispatch.faults.real_events import RealEvent, Work, event_behind
from kbroker.api.dispatch.faults.refusals import REFUSE_TOPICS_ALONE, refuse, refuse_after_work
from kbroker.api.dispatch.handler import Answer, Handler, InjectedDisconnect, Parked, Reply
from kbroker.api.dispatch.pacing import once_answered, sleep_until, take_turn
from kbroker.api.dispatch.throttling.muting import throttled
from kbroker.broker.events import FaultFired
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.faults import Effect, FaultRule
from kbroker_protocol.codec import Chunk
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.schema import Message

_MISHAPS = frozenset(Effect) - {Effect.DELAY, Effect.SHORT_WAIT}
_COORDINATOR_IS_GONE = frozenset({ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_NOT_AVAILABLE})


def reply_with_faults(
    handler: Handler, call: Call, request: Message, reply_to: Callable[[Callable[[], Answer]], Reply]
) -> Reply:
    """`reply_to` runs the handler, or what stands in for it, and frames the answer."""
    faults, needs = call.cluster.faults, list(handler.access(call, request))
    api_key, target = handler.request_type.API_KEY, target_of(call, request, needs)
    hit_by = partial(Hit, handler, call, needs, target)
    has_no_place_for_error = api_key in REFUSE_TOPICS_ALONE and not target.topics
    effects = _MISHAPS - {Effect.ERROR} if has_no_place_for_error else _MISHAPS
    mishap = faults.fire(api_key, target, effects, lambda rule: _is_possible(hit_by(rule)))
    if mishap and target.groups and _loses_coordinator(mishap):
        faults.shorten_fetches(call.client_id)
    if short_wait := faults.fire(api_key, target, {Effect.SHORT_WAIT}):
        target.request.max_wait_ms = min(target.request.max_wait_ms, short_wait.delay_ms)
    delay = faults.fire(api_key, target, {Effect.DELAY})
    for rule in filter(None, (mishap, delay)):
        call.cluster.events.publish(FaultFired(rule, call.client_id))
    reply = reply_to(partial(_answer, hit_by(mishap)) if mishap else partial(handler.handle, call, request))
    if delay:
        reply = _once_ready(reply, partial(_hold_back, call, delay))
    if mishap and mishap.effect is Effect.DROP_RESPONSE:
        reply = _once_ready(reply, lambda _: _disconnect(mishap))
    return reply


def _is_possible(hit: Hit) -> bool:
    hit.rule.awaited = next((each.words for each in event_behind(hit.rule).occasions if not each.holds(hit)), None)
    return hit.rule.awaited is None


def _loses_coordinator(rule: FaultRule) -> bool:
    return rule.effect in (Effect.DISCONNECT, Effect.DROP_RESPONSE) or rule.code in _COORDINATOR_IS_GONE


def _answer(hit: Hit) -> Answer:
    if hit.rule.effect is Effect.DROP_RESPONSE:
        return hit.handle()
    if hit.rule.effect is Effect.THROTTLE:
        return once_answered(_outcome_of(hit, hit.handle), partial(throttled, hit.call, hit.request, hit.rule.delay_ms))
    if hit.rule.effect is Effect.DISCONNECT:
        _disconnect(hit.rule)
    event = _rebalance_before_commit(hit) if hit.rule.effect is Effect.REBALANCE else event_behind(hit.rule)
    keep_records = partial(hit.handler.keep_records, hit.request) if hit.handler.keep_records else None
    return once_answered(take_turn(hit.call, _bring_about(event, hit), keep_records), lambda _: _tell_of(event, hit))


def _outcome_of(hit: Hit, step: Callable[[], Answer]) -> Answer:
    """A refusal is a response like any other."""
    try:
        answer = step()
    except KafkaError as error:
        return hit.handler.refuse(hit.call, hit.request, error)
    return Parked(answer.ready, partial(_outcome_of, hit, answer.finish)) if isinstance(answer, Parked) else answer


def _rebalance_before_commit(hit: Hit) -> RealEvent:
    if occasions.CONSUMER_MEMBER.holds(hit):  # its client retries, and will not rejoin before it gets through
        return RealEvent(cause=causes.rebalance, told_as=ErrorCode.STALE_MEMBER_EPOCH)
    if occasions.CLASSIC_MEMBER.holds(hit) and not occasions.IN_CLASSIC_GROUP.holds(hit):
        # A mixed group takes a member's commits throughout a rebalance, so the handler answers.
        return RealEvent(cause=causes.rebalance, work=Work.FAILS_BY_ITSELF)
    return RealEvent(cause=causes.overtake_commit, told_as=ErrorCode.REBALANCE_IN_PROGRESS)


def _bring_about(event: RealEvent, hit: Hit) -> Steps[None]:
    with contextlib.suppress(KafkaError):  # the member, group or transaction has gone already
        if event.cause and (steps := event.cause(hit)):
            yield from steps


def _tell_of(event: RealEvent, hit: Hit) -> Answer:
    if event.work is Work.FAILS_BY_ITSELF:
        return hit.handle()
    code = hit.rule.code if event.told_as is None else event.told_as
    return refuse_after_work(hit, code) if event.work is Work.DONE else refuse(hit, code)


def _disconnect(rule: FaultRule) -> NoReturn:
    raise InjectedDisconnect(f"a fault was set: {rule}")


def _once_ready(reply: Reply, then: Callable[[list[Chunk]], Reply]) -> Reply:
    if isinstance(reply, Parked):
        return Parked(reply.ready, lambda: _once_ready(reply.finish(), then))
    return then(reply)


def _hold_back(call: Call, rule: FaultRule, chunks: list[Chunk]) -> Reply:
    copied: list[Chunk] = [bytes(chunk) for chunk in chunks]  # records on disk may be deleted meanwhile
    deadline_ms = call.cluster.clock.monotonic_ms() + rule.delay_ms + 1  # the clock rounds down
    return Parked(sleep_until(call, deadline_ms), lambda: copied)
