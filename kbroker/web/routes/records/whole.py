"""One record, or one part of it, with nothing cut."""

from http import HTTPStatus

import msgspec
from aiohttp import web

from kbroker.broker.topics.topic import Partition, Topic
from kbroker.control.pacing import Pace
from kbroker.control.schemas.decoding import TopicDecoder
from kbroker.control.topics.partitions import partition_of
from kbroker.web.http.exchange import (
    AboutTopic,
    Refusal,
    query_of,
    reply,
    topic_of,
)
from kbroker.web.http.openapi import answers
from kbroker.web.routes.record_views import WHOLE, HeaderView, RecordView, decoded_view, payload
from kbroker.web.state.console import CONSOLE
from kbroker_protocol.batch import read_header
from kbroker_protocol.records import Record

routes = web.RouteTableDef()

RECORD_PATH = "/api/topics/{topic}/records/{partition:[0-9]{1,10}}/{offset:[0-9]{1,19}}"


@routes.get(RECORD_PATH)
@answers(RecordView)
async def read_record(request: web.Request) -> web.Response:
    """As on a page, but with nothing cut, and without the outcome of its transaction."""
    topic = topic_of(request, query_of(request, AboutTopic).topic_id)
    index, record = await record_in_path(request, topic)
    return reply(await decoded_view(TopicDecoder(request.app[CONSOLE].coding, topic.name), record, index, limits=WHOLE))


@routes.get(RECORD_PATH + "/{part:key|value|headers}")
@answers(bytes, HTTPStatus.OK, "application/octet-stream")
async def download(request: web.Request) -> web.Response:
    """A record's whole key, value or headers."""
    topic, part = topic_of(request), request.match_info["part"]
    index, record = await record_in_path(request, topic)
    if part == "headers":
        data: bytes | None = msgspec.json.encode([HeaderView(name, payload(value)) for name, value in record.headers])
    else:
        data = record.key if part == "key" else record.value
    if data is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"The record's {part} is null.")
    # A topic's name holds nothing that a header would need quoted.
    disposition = f'attachment; filename="{topic.name}-{index}-{record.offset}.{part}"'
    return web.Response(
        body=data, content_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


async def record_in_path(request: web.Request, topic: Topic) -> tuple[int, Record]:
    """With its partition."""
    index, offset = int(request.match_info["partition"]), int(request.match_info["offset"])
    return index, await _record_at(Pace(request.app[CONSOLE].cluster), partition_of(topic, index), offset)


async def _record_at(pace: Pace, partition: Partition, offset: int) -> Record:
    def read_batch() -> bytes:
        if not partition.log.log_start_offset <= offset < partition.high_watermark:
            return b""
        return bytes(
            partition.leader.log.read(offset, 0, at_least_one=True, end_offset=partition.high_watermark) or b""
        )

    batch = await pace.once_indexed(read_batch)
    if batch and not read_header(batch).is_control:
        async for record in pace.each(await pace.records_of(batch)):
            if record.offset == offset:
                return record
    raise Refusal(HTTPStatus.NOT_FOUND, f"There is no record at offset {offset}.")
