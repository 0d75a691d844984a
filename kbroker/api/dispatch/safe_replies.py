"""Acts on the stored state that a handler `uses`.

Before the handler runs, this refuses the groups and transactional ids that another node coordinates. Afterwards it
holds the reply until the state is safe, so that no handler can acknowledge a failed write. That wait covers what
earlier requests wrote too, since the reply may tell of it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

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

_Place = tuple[InternalTopic, int]
"""The partition that stores a key."""


def with_safe_reply(handler: Handler) -> Handler:
    return msgspec.structs.replace(handler, handle=_SafeReply(handler).handle) if handler.uses else handler


class _SafeReply:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        # Worked out once, since flags are slow to test.
        self._topic_names = {kind: name for stored, (name, kind) in _COORDINATED.items() if stored in handler.uses}
        self._uses_only_metadata = handler.uses is Stored.METADATA
        self._uses_metadata = Stored.METADATA in handler.uses
        self._uses_shares = Stored.SHARES in handler.uses

    def handle(self, call: Call, request: Any) -> Answer:
        handler = self._handler
        if self._uses_only_metadata:
            call.require_controller()
            return once_answered(handler.handle(call, request), partial(self._when_safe, call, set(), set(), []))
        own, shares, refusals = self._locate(call, request)
        answer = handler.handle(RestrictedCall.of(call, refusals) if refusals else call, request)
        earlier_writes: list[Pending | None] = []
        if shares:
            # The state's coordinator is not this node, so its failover during a pause would pass unnoticed.
            answer = _at_each_pause(answer, lambda: earlier_writes.extend(_writes(shares)))
        return once_answered(answer, partial(self._when_safe, call, own, shares, earlier_writes))

    def _locate(self, call: Call, request: Any) -> tuple[set[_Place], set[_Place], dict[Resource, KafkaError]]:
        """Where this node stores the keys, where their share state is, and the keys that it does not coordinate.

        Raises the refusal that concerns the whole request, if there is one.
        """
        topics, own, shares, refusals = call.cluster.internal_topics, set(), set(), {}
        for need in self._handler.access(call, request):
            resource = need.resource
            if name := self._topic_names.get(resource.type):
                index = topics[name].partition_for(resource.name)
                if not topics[name].is_led_by(call.node.id, index):
                    refusals[resource] = KafkaError(ErrorCode.NOT_COORDINATOR)
                    if need.for_whole_request:
                        raise refusals[resource]
                    continue
                own.add((topics[name], index))
            if self._uses_shares and resource.type is ResourceType.GROUP:
                shares.add((topics[SHARE_GROUP_STATE], topics[SHARE_GROUP_STATE].partition_for(resource.name)))
        return own, shares, refusals

    def _when_safe(
        self, call: Call, own: set[_Place], shares: set[_Place], earlier_writes: list[Pending | None], response: Answer
    ) -> Answer:
        for topic, index in own:
            if not topic.is_led_by(call.node.id, index):  # it has moved while the request waited
                raise KafkaError(ErrorCode.NOT_COORDINATOR)
        writes = earlier_writes + _writes(own | shares)
        if self._uses_metadata:
            writes.append(call.cluster.metadata.when_safe())
        return take_turn(call, _wait(writes, _COORDINATOR_CODES if own else {}, response)) if any(writes) else response


def _at_each_pause(answer: Answer, note: Callable[[], None]) -> Answer:
    if not isinstance(answer, Parked):
        return answer
    note()
    return Parked(answer.ready, lambda: _at_each_pause(answer.finish(), note))


def _writes(places: set[_Place]) -> list[Pending | None]:
    return [topic.when_safe(index) for topic, index in places]


def _wait(writes: list[Pending | None], codes: dict[ErrorCode, ErrorCode], response: Answer) -> Steps[Answer]:
    try:
        yield from until_safe(*writes)
    except KafkaError as error:
        raise KafkaError(codes.get(error.code, error.code), error.message) from None
    return response
