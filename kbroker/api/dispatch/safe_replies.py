"""Holds a reply until the state that its handler `uses` is safe, so that no handler can acknowledge a failed write.

The wait covers what earlier requests wrote too, since the reply may tell of that.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Answer, Handler, Stored
from kbroker.api.dispatch.pacing import answer_when_safe, once_answered
from kbroker.broker.runtime.safe_writes import Pending
from kbroker.security.resources import ResourceType
from kbroker.topics.names import CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE

_JOURNALS = {
    Stored.GROUPS: (CONSUMER_OFFSETS, ResourceType.GROUP),
    Stored.SHARES: (SHARE_GROUP_STATE, ResourceType.GROUP),
    Stored.TRANSACTIONS: (TRANSACTION_STATE, ResourceType.TRANSACTIONAL_ID),
}


def with_safe_reply(handler: Handler) -> Handler:
    uses_metadata = Stored.METADATA in handler.uses
    journals = [journal for state, journal in _JOURNALS.items() if state in handler.uses]

    def writes(call: Call, request: Any) -> Iterator[Pending | None]:
        if uses_metadata:
            yield call.cluster.metadata.when_safe()
        for topic_name, key_type in journals:
            keys = [need.resource.name for need in handler.access(call, request) if need.resource.type is key_type]
            yield from call.cluster.internal_topics[topic_name].when_safe(keys)

    def hold(call: Call, request: Any, response: Answer) -> Answer:
        return answer_when_safe(call, response, *writes(call, request))

    def handle(call: Call, request: Any) -> Answer:
        return once_answered(handler.handle(call, request), partial(hold, call, request))

    return msgspec.structs.replace(handler, handle=handle) if handler.uses else handler
