"""The fixture's waits, for tests in other languages. They change nothing, so they need no `--test-controls`."""

from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from typing import Annotated, TypeVar

from aiohttp import web
from msgspec import Meta

from kbroker.control import waits
from kbroker.control.pacing import Pace
from kbroker.control.topics.records import Record, count_topic
from kbroker.control.wording import quoted
from kbroker.web.http.exchange import Input, Natural, Refusal, TimeoutMs, query_of, reply
from kbroker.web.http.long_replies import reply_with_list
from kbroker.web.http.openapi import answers
from kbroker.web.routes.record_views import RecordView, record_view
from kbroker.web.state.console import CONSOLE, Console

ResultT = TypeVar("ResultT")

routes = web.RouteTableDef()

_MAX_RECORDS_RETURNED = 1000


class _Wait(Input, frozen=True, kw_only=True):
    timeout_ms: TimeoutMs = 30_000


class _RecordsWait(_Wait, frozen=True):
    topic: str
    count: Natural = 1


class _GroupWait(_Wait, frozen=True):
    group: str
    members: Natural = 1


class _CaughtUpWait(_Wait, frozen=True):
    group: str


class _ConsumingWait(_Wait, frozen=True):
    group: str
    members: Annotated[int, Meta(ge=1)] | None = None


class _RecordWait(_Wait, frozen=True):
    topic: str
    key: str | None = None
    key_hex: Annotated[str, Meta(pattern="^([0-9a-fA-F]{2})*$")] | None = None
    value_contains: str | None = None


class _Silence(Input, frozen=True):
    topic: str
    count: Natural = 0
    within_ms: TimeoutMs = 1000


@routes.get("/api/wait/records")
@answers(count=int, records=list[RecordView])
async def wait_for_records(request: web.Request) -> web.Response:
    """Until the topic has at least `count` committed records. Like every wait, it answers 412 on a timeout."""
    console, wanted = request.app[CONSOLE], query_of(request, _RecordsWait)
    _note_wait(console, wanted.topic)
    wait = partial(waits.wait_for_records, console.cluster, wanted.topic, wanted.count, limit=_MAX_RECORDS_RETURNED)
    views = (record_view(record, record.partition) for record in await _wait(console, wanted, wait))
    count = await count_topic(console.cluster, wanted.topic)
    return await reply_with_list(Pace(console.cluster), views, lambda records: {"count": count, "records": records})


@routes.get("/api/wait/group")
@answers()
async def wait_for_group(request: web.Request) -> web.Response:
    """Until the group has exactly so many members, and is not rebalancing."""
    console, wanted = request.app[CONSOLE], query_of(request, _GroupWait)
    await _wait(
        console,
        wanted,
        lambda timeout_s: waits.wait_for_group(console.cluster, wanted.group, wanted.members, timeout_s),
    )
    return reply({})


@routes.get("/api/wait/caught-up")
@answers()
async def wait_until_caught_up(request: web.Request) -> web.Response:
    """Until the group reads some topic, and has committed past every record."""
    console, wanted = request.app[CONSOLE], query_of(request, _CaughtUpWait)
    await _wait(console, wanted, lambda timeout_s: waits.wait_until_caught_up(console.cluster, wanted.group, timeout_s))
    return reply({})


@routes.get("/api/wait/in-sync")
@answers()
async def wait_until_in_sync(request: web.Request) -> web.Response:
    """Until every partition has a leader, and every replica has caught up."""
    console, wanted = request.app[CONSOLE], query_of(request, _Wait)
    await _wait(console, wanted, partial(waits.wait_until_in_sync, console.cluster))
    return reply({})


@routes.get("/api/wait/consuming")
@answers()
async def wait_until_consuming(request: web.Request) -> web.Response:
    """Until the group has its position in every partition of its topics, and so misses no later record."""
    console, wanted = request.app[CONSOLE], query_of(request, _ConsumingWait)
    with console.watching_fetches() as fetches:
        wait = partial(waits.wait_until_consuming, console.cluster, fetches, wanted.group, wanted.members)
        await _wait(console, wanted, wait)
    return reply({})


@routes.get("/api/wait/record")
@answers(RecordView)
async def wait_for_record(request: web.Request) -> web.Response:
    """Until the topic has a committed record with that key, that text in its value, or both."""
    console, wanted = request.app[CONSOLE], query_of(request, _RecordWait)
    key, part = _key_of(wanted), None if wanted.value_contains is None else wanted.value_contains.encode()
    phrases = [f"with {what} {quoted(data)}" for what, data in (("key", key), ("the text", part)) if data is not None]
    if not phrases:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Give key, key_hex or value_contains, or use /api/wait/records.")

    def matches(record: Record) -> bool:
        return key in (None, record.key) and (part is None or (record.value is not None and part in record.value))

    async def choose(records: list[Record]) -> Record | None:
        return next(filter(matches, records), None)

    _note_wait(console, wanted.topic)
    wait = partial(waits.wait_for_record, console.cluster, wanted.topic, choose, " and ".join(phrases))
    record = await _wait(console, wanted, wait)
    return reply(record_view(record, record.partition))


@routes.get("/api/wait/no-more-records")
@answers()
async def assert_no_more_records(request: web.Request) -> web.Response:
    """For `within_ms`, and answers 412 as soon as the topic has more than `count` committed records."""
    console, wanted = request.app[CONSOLE], query_of(request, _Silence)
    try:
        async with console.watching_appends():
            await waits.assert_no_more_records(console.cluster, wanted.topic, wanted.count, wanted.within_ms / 1000)
    except waits.TooManyRecords as too_many:
        raise Refusal(HTTPStatus.PRECONDITION_FAILED, str(too_many)) from None
    return reply({})


def _key_of(wanted: _RecordWait) -> bytes | None:
    if wanted.key_hex is None:
        return None if wanted.key is None else wanted.key.encode()
    if wanted.key is not None:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Give key or key_hex, and not both.")
    return bytes.fromhex(wanted.key_hex)


def _note_wait(console: Console, topic: str) -> None:
    console.trial.causes.last_read = None
    console.hints.note_reader(topic, "a test waits for")


async def _wait(console: Console, wanted: _Wait, wait: Callable[[float], Awaitable[ResultT]]) -> ResultT:
    try:
        async with console.watching_appends():
            return await wait(wanted.timeout_ms / 1000)
    except waits.WaitTimedOut as timed_out:
        console.trial.has_waited_in_vain, console.trial.causes.last_read = True, None
        causes = [f"Likely cause: {hint.text}" for hint in await console.hints.gather()]
        # Not 408, which some HTTP clients answer by asking again.
        raise Refusal(HTTPStatus.PRECONDITION_FAILED, "\n".join([str(timed_out), *causes])) from None
