"""As in Kafka, a throttled client is answered at once and told how long to wait. Its next request waits that long."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Answer, Handler, Parked, Reply
from kbroker.api.dispatch.pacing import sleep_until, take_turn
from kbroker.broker.runtime.safe_writes import Steps
from kbroker_protocol.messages.fetch import FetchRequest, FetchResponse


def throttled(call: Call, request: Any, duration_ms: int, response: Any) -> Answer:
    """Mutes the connection, and returns what to send in place of the response."""
    session = call.session
    session.muted_until_ms = max(session.muted_until_ms, call.cluster.clock.monotonic_ms() + duration_ms)
    session.plain_routes.clear()  # so that the dispatcher looks
    if response is None:
        return None
    if isinstance(response, FetchResponse):
        response = _without_partitions(call, request, response)
    answer: Answer = msgspec.structs.replace(response, throttle_time_ms=max(response.throttle_time_ms, duration_ms))
    return answer


def once_unmuted(handler: Handler, call: Call, request: Any, serve: Callable[[], Reply]) -> Reply:
    def wait() -> Steps[None]:
        yield sleep_until(call, call.session.muted_until_ms)
        call.session.muted_until_ms = 0

    if call.session.muted_until_ms <= call.cluster.clock.monotonic_ms():
        call.session.muted_until_ms = 0
        return serve()
    # As steps, so that it is served even if its client writes with acks=0 and leaves.
    waiting = take_turn(call, wait(), partial(handler.keep_records, request) if handler.keep_records else None)
    assert waiting is not None

    def finish() -> Reply:
        waiting.finish()
        return serve()

    return Parked(waiting.ready, finish)


def _without_partitions(call: Call, request: FetchRequest, response: FetchResponse) -> FetchResponse:
    """A session goes on as if nothing had been read, and one that this fetch would have opened is not opened."""
    sessions, session_id = call.node.fetch_sessions, response.session_id
    if session_id and (session := sessions.find(call.session, request)):
        session.take_back(response)
    elif session_id:
        sessions.close(call.session)
        session_id = 0
    return FetchResponse(response.throttle_time_ms, response.error_code, session_id)
