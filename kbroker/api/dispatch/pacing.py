"""Long requests give way to other clients.

A paced handler is a generator. It yields None where it may be paused, or a future that it must wait for, and
returns its response. Anything may have changed after a yield. If its connection closes, the generator is closed too.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Answer, Parked, RequestT
from kbroker.broker.runtime.safe_writes import ResultT, Steps
from kbroker_protocol.errors import ErrorCode, KafkaError

TURN_MS = 50
"""How long one connection may keep the loop, give or take a step."""


def paced(
    handle: Callable[[Call, RequestT], Steps[ResultT]],
) -> Callable[[Call, RequestT], ResultT | Parked[Any]]:
    return lambda call, request: take_turn(call, handle(call, request))


def take_turn(
    call: Call, steps: Steps[ResultT], before_pause: Callable[[], None] | None = None
) -> ResultT | Parked[Any]:
    """Runs steps until they end, must wait, or have had their turn."""
    monotonic_ms = call.cluster.clock.monotonic_ms
    deadline_ms = monotonic_ms() + TURN_MS
    call.session.steps = None
    try:
        while (awaited := next(steps)) is None and monotonic_ms() < deadline_ms:
            pass
    except StopIteration as end:
        result: ResultT = end.value
        return result
    if before_pause:
        before_pause()
    call.session.steps = steps
    return Parked(awaited or next_turn(), partial(take_turn, call, steps))


def next_turn() -> asyncio.Future[None]:
    """Done once the loop has looked at every other connection."""
    return asyncio.ensure_future(asyncio.sleep(0))


def sleep_until(call: Call, deadline_ms: int) -> asyncio.Future[None]:
    ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def release() -> None:
        if not ready.cancelled():
            ready.set_result(None)

    call.cluster.timers.set(ready, deadline_ms, release)
    ready.add_done_callback(call.cluster.timers.cancel)
    return ready


def once_answered(answer: object, amend: Callable[[Any], Answer]) -> Answer:
    """Amends a handler's response, now or after its last turn."""
    if isinstance(answer, asyncio.Future):
        answer = Parked(answer, answer.result)
    if isinstance(answer, Parked):
        return Parked(answer.ready, lambda: once_answered(answer.finish(), amend))
    return amend(answer)


def check_repeats(call: Call, mentions: Iterable[Hashable]) -> None:
    """For a request that answers every mention in full, so that a few bytes could ask for gigabytes."""
    listed, limit = list(mentions), call.config.request_max_repeats
    if (repeats := len(listed) - len(set(listed))) > limit:
        message = f"The request repeats itself {repeats} times, and request.max.repeats is {limit}."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)
