"""Acts on the stored state that a handler `uses`.

Before the handler runs, this refuses the groups and transactional ids that another node coordinates. Afterwards it
holds the reply until the state is safe, so that no handler can acknowledge a failed write. That wait covers what
earlier requests wrote too, since the reply may tell of it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from kbroker.api.dispatch.access import Need
from kbroker.api.dispatch.call import Call, RestrictedCall
from kbroker.api.dispatch.handler import Answer, Handler, Parked, Stored
from kbroker.api.dispatch.pacing import once_answered, take_turn
from kbroker.broker.runtime.safe_writes import Pending, Steps, until_safe
from kbroker.broker.topics.internal_topic import InternalTopic
from kbroker.security.resources import Resource, ResourceType
from kbroker.topics.names import CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE
from kbroker_protocol.errors import ErrorCode, KafkaError

_COORDINATED = {
    Stored.GROUPS: (CONSUMER_OFFSETS, ResourceType.GROUP),
    Stored.TRANSACTIONS: (TRANSACTION_STATE, ResourceType.TRANSACTIONAL_ID),
}
# What a coordinator's clients are told when its own write fails.
_COORDINATOR_CODES = {
    ErrorCode.NOT_LEADER_OR_FOLLOWER: ErrorCode.NOT_COORDINATOR,
    ErrorCode.REQUEST_TIMED_OUT: ErrorCode.COORDINATOR_NOT_AVAILABLE,
}


def with_safe_reply(handler: Handler) -> Handler:
    return msgspec.structs.replace(handler, handle=partial(_handle, handler)) if handler.uses else handler


def _handle(handler: Handler, call: Call, request: Any) -> Answer:
    if handler.uses is Stored.METADATA:
        call.require_controller()
        return once_answered(handler.handle(call, request), partial(_when_safe, handler, call, [], []))
    needs = list(handler.access(call, request))
    if refusals := _coordinated_elsewhere(handler, call, needs):
        call, needs = RestrictedCall.of(call, refusals), [need for need in needs if need.resource not in refusals]
    answer = handler.handle(call, request)
    earlier_writes: list[Pending | None] = []
    if Stored.SHARES in handler.uses:
        # The state's coordinator is not this node, so its failover during a pause would pass unnoticed.
        answer = _at_each_pause(answer, lambda: earlier_writes.extend(_writes(_share_keys(call, needs))))
    return once_answered(answer, partial(_when_safe, handler, call, needs, earlier_writes))


def _at_each_pause(answer: Answer, note: Callable[[], None]) -> Answer:
    if not isinstance(answer, Parked):
        return answer
    note()
    return Parked(answer.ready, lambda: _at_each_pause(answer.finish(), note))


def _coordinated_elsewhere(handler: Handler, call: Call, needs: list[Need]) -> dict[Resource, KafkaError]:
    """Raises the refusal that concerns the whole request, if there is one."""
    refusals = {}
    for topic, need in _keys(handler, call, needs):
        if not topic.is_led_by(call.node.id, topic.partition_for(need.resource.name)):
            refusals[need.resource] = KafkaError(ErrorCode.NOT_COORDINATOR)
            if need.for_whole_request:
                raise refusals[need.resource]
    return refusals


def _when_safe(
    handler: Handler, call: Call, needs: list[Need], earlier_writes: list[Pending | None], response: Answer
) -> Answer:
    if _coordinated_elsewhere(handler, call, needs):  # it has moved while the request waited
        raise KafkaError(ErrorCode.NOT_COORDINATOR)
    keys = [(topic, need.resource.name) for topic, need in _keys(handler, call, needs)]
    codes = _COORDINATOR_CODES if keys else {}
    if Stored.SHARES in handler.uses:
        keys += _share_keys(call, needs)
    writes = earlier_writes + _writes(keys)
    if Stored.METADATA in handler.uses:
        writes.append(call.cluster.metadata.when_safe())

    def wait() -> Steps[Answer]:
        try:
            yield from until_safe(*writes)
        except KafkaError as error:
            raise KafkaError(codes.get(error.code, error.code), error.message) from None
        return response

    return take_turn(call, wait()) if any(writes) else response


def _writes(keys: list[tuple[InternalTopic, str]]) -> list[Pending | None]:
    return [topic.when_safe(index) for topic, index in {(topic, topic.partition_for(key)) for topic, key in keys}]


def _share_keys(call: Call, needs: list[Need]) -> list[tuple[InternalTopic, str]]:
    shares = call.cluster.internal_topics[SHARE_GROUP_STATE]
    return [(shares, need.resource.name) for need in needs if need.resource.type is ResourceType.GROUP]


def _keys(handler: Handler, call: Call, needs: list[Need]) -> Iterator[tuple[InternalTopic, Need]]:
    for stored, (topic_name, key_type) in _COORDINATED.items():
        for need in needs if stored in handler.uses else ():
            if need.resource.type is key_type:
                yield call.cluster.internal_topics[topic_name], need
