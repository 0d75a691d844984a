"""Writing a new record, or a copy of a stored one."""

from functools import partial
from http import HTTPStatus

from aiohttp import web
from msgspec.structs import asdict

from kbroker.control.schemas.decoding import TopicDecoder
from kbroker.control.waits import WaitTimedOut
from kbroker.control.writes import overdue_warning, write_safely
from kbroker.web.http.exchange import (
    AboutTopic,
    Natural,
    Refusal,
    TimeoutMs,
    acknowledge,
    body_of,
    named_topic,
    reply,
    require_running_broker,
    topic_of,
)
from kbroker.web.http.openapi import answers
from kbroker.web.routes.record_views import RecordView, decoded_view
from kbroker.web.routes.records.new_records import NewRecord, record_of
from kbroker.web.routes.records.whole import RECORD_PATH, record_in_path
from kbroker.web.state.console import CONSOLE, Console
from kbroker_protocol.records import Record

routes = web.RouteTableDef()


class _Copy(AboutTopic, frozen=True):
    to: str
    to_topic_id: str | None = None
    partition: Natural | None = None
    timeout_ms: TimeoutMs = 30_000


class WrittenRecordView(RecordView, kw_only=True):
    warning: str | None


@routes.post("/api/topics/{topic}/records")
@answers(WrittenRecordView, HTTPStatus.CREATED)
async def send_record(request: web.Request) -> web.Response:
    """Answers once every in-sync replica has the record. Without `topic_id`, it may create the topic."""
    console, sent = request.app[CONSOLE], await body_of(request, NewRecord)
    new = await record_of(sent, console.coding, console.cluster.clock.wall_ms())
    name = request.match_info["topic"] if sent.topic_id is None else topic_of(request, sent.topic_id).name
    return await _write(console, name, new, sent.partition, sent.timeout_ms)


@routes.post(RECORD_PATH + "/copies")
@answers(WrittenRecordView, HTTPStatus.CREATED)
async def send_record_again(request: web.Request) -> web.Response:
    """Writes its key, value and headers to a topic that exists, with the present time."""
    console, wanted = request.app[CONSOLE], await body_of(request, _Copy)
    source = topic_of(request, wanted.topic_id)
    index, record = await record_in_path(request, source)
    target = named_topic(console, wanted.to, wanted.to_topic_id)
    # In its own topic it stays with its key's other records, whichever partitioner placed them.
    partition = index if wanted.partition is None and target is source else wanted.partition
    copy = Record(record.key, record.value, record.headers, console.cluster.clock.wall_ms())
    return await _write(console, target.name, copy, partition, wanted.timeout_ms)


async def _write(console: Console, name: str, new: Record, index: int | None, timeout_ms: int) -> web.Response:
    require_running_broker(console)
    write = partial(write_safely, key=new.key, value=new.value, headers=new.headers, timestamp_ms=new.timestamp_ms)
    try:
        record = await write(console.cluster, name, timeout_ms / 1000, index=index)
    except WaitTimedOut as timed_out:
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(timed_out)) from None
    await acknowledge(console.cluster.metadata.when_safe())
    view = await decoded_view(TopicDecoder(console.coding, name), record, record.partition)
    warning = overdue_warning(console.cluster, name, record.timestamp_ms)
    return reply(WrittenRecordView(**asdict(view), warning=warning), HTTPStatus.CREATED)
