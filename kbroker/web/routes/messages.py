"""A topic's records: pages of them, one part of one in full, and writing one.

A cursor is an offset for each partition, joined by dots.
"""

import enum
from functools import partial
from http import HTTPStatus
from typing import Annotated

import msgspec
from aiohttp import web

from kbroker.broker.cluster import Cluster
from kbroker.broker.runtime.batch_work import BatchWork
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.control.decoding import TopicDecoder
from kbroker.control.pacing import Pace
from kbroker.control.partitions import partition_of
from kbroker.control.waits import WaitTimedOut
from kbroker.control.writes import write_safely
from kbroker.web.http.exchange import (
    Input,
    Natural,
    Refusal,
    acknowledge,
    body_of,
    query_of,
    reply,
    require_running_broker,
    topic_of,
)
from kbroker.web.http.long_replies import reply_with_list
from kbroker.web.http.openapi import answers
from kbroker.web.routes.browsing import Filter, PartitionReader, Search
from kbroker.web.routes.new_records import NewRecord, record_of
from kbroker.web.routes.record_views import HeaderView, RecordView, decoded_view, payload
from kbroker.web.state.console import CONSOLE
from kbroker_protocol.batch import read_header
from kbroker_protocol.errors import NeedsTime
from kbroker_protocol.records import Record
from kbroker_storage.log.log_reader import TimestampOffset

routes = web.RouteTableDef()

Cursor = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,19}(\.[0-9]{1,19})*$")]


class Order(enum.Enum):
    NEWEST = "newest"
    OLDEST = "oldest"


class _PageQuery(Input, frozen=True):
    order: Order = Order.NEWEST
    partition: Natural | None = None
    offset: Natural | None = None
    time_ms: Natural | None = None
    key: str | None = None
    text: str | None = None
    cursor: Cursor | None = None
    since: Cursor | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=500)] = 50


class Page(msgspec.Struct):
    records: list[RecordView]
    next: str | None
    """None when nothing is left."""
    remaining: int
    """How many offsets the later pages cover."""
    end: str
    """As `since`, it asks for what has arrived after this page was begun."""


@routes.get("/api/topics/{topic}/records")
@answers(Page)
async def read_page(request: web.Request) -> web.Response:
    """A page may be short or empty though more records match. Pass `next` as `cursor` until it is null."""
    topic, query = topic_of(request), query_of(request, _PageQuery)
    is_backward = query.order is Order.NEWEST
    wanted = Filter(
        None if query.key is None else query.key.encode(), query.text.encode().lower() if query.text else None
    )
    ends = [partition.high_watermark for partition in topic.partitions]
    cluster = request.app[CONSOLE].cluster
    pace = Pace(cluster)
    readers = await _readers(cluster, pace, topic, query)
    decoder = TopicDecoder(request.app[CONSOLE].coding, topic.name)
    search = Search(cluster.clock, pace, decoder, wanted, query.limit, is_backward=is_backward)
    records = await search.page(readers)
    remaining = sum(max(0, reader.high - reader.low) for reader in readers)
    positions = {reader.index: reader.high if is_backward else reader.low for reader in readers}
    cursor = _cursor([positions.get(index, 0) for index in range(len(ends))])
    page = partial(Page, next=cursor if remaining else None, remaining=remaining, end=_cursor(ends))
    return await reply_with_list(pace, records, page)


@routes.post("/api/topics/{topic}/records")
@answers(RecordView, HTTPStatus.CREATED)
async def send_record(request: web.Request) -> web.Response:
    """Answers once every in-sync replica has the record."""
    cluster, sent = request.app[CONSOLE].cluster, await body_of(request, NewRecord)
    coding = request.app[CONSOLE].coding
    new = await record_of(sent, coding, cluster.clock.wall_ms())
    name = request.match_info["topic"]
    require_running_broker(request.app[CONSOLE])
    write = partial(
        write_safely,
        key=new.key,
        value=new.value,
        headers=new.headers,
        index=sent.partition,
        timestamp_ms=new.timestamp_ms,
    )
    try:
        record = await write(cluster, name, sent.timeout_ms / 1000)
    except WaitTimedOut as timed_out:
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(timed_out)) from None
    await acknowledge(cluster.metadata.when_safe())
    return reply(await decoded_view(TopicDecoder(coding, name), record, record.partition), HTTPStatus.CREATED)


@routes.get("/api/topics/{topic}/records/{partition:[0-9]{1,10}}/{offset:[0-9]{1,19}}/{part:key|value|headers}")
@answers(bytes, HTTPStatus.OK, "application/octet-stream")
async def download(request: web.Request) -> web.Response:
    """A record's whole key, value or headers."""
    topic, part = topic_of(request), request.match_info["part"]
    index, offset = int(request.match_info["partition"]), int(request.match_info["offset"])
    record = await _record_at(Pace(request.app[CONSOLE].cluster), partition_of(topic, index), offset)
    if part == "headers":
        data: bytes | None = msgspec.json.encode([HeaderView(name, payload(value)) for name, value in record.headers])
    else:
        data = record.key if part == "key" else record.value
    if data is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"The record's {part} is null.")
    # A topic's name holds nothing that a header would need quoted.
    disposition = f'attachment; filename="{topic.name}-{index}-{offset}.{part}"'
    return web.Response(
        body=data, content_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


async def _readers(cluster: Cluster, pace: Pace, topic: Topic, query: _PageQuery) -> list[PartitionReader]:
    if query.offset is not None and query.time_ms is not None:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Give either offset or time_ms, and not both.")
    cursor, since = _offsets(query.cursor), _offsets(query.since)
    is_backward = query.order is Order.NEWEST
    readers = []
    async for index in pace.each(range(topic.partition_count) if query.partition is None else [query.partition]):
        partition = partition_of(topic, index)
        start = cursor.get(index, 0) if cursor else await _start(cluster, partition, query)
        low, high = (0, start) if is_backward else (start, partition.high_watermark)
        readers.append(PartitionReader(index, partition, max(low, since.get(index, 0)), high))
    return readers


async def _start(cluster: Cluster, partition: Partition, query: _PageQuery) -> int:
    """In either order, the record at the offset or time that was asked for is included."""
    past = int(query.order is Order.NEWEST)
    if query.offset is not None:
        return query.offset + past
    if query.time_ms is not None:
        found = await _offset_for_time(cluster, partition, query.time_ms + past)
        return found.offset if found else partition.high_watermark
    return partition.high_watermark if past else 0


async def _offset_for_time(cluster: Cluster, partition: Partition, time_ms: int) -> TimestampOffset | None:
    pace, work = Pace(cluster), BatchWork[TimestampOffset | None](cluster.batch_thread)

    def look_up() -> TimestampOffset | None:
        return partition.leader.log.offset_for_time(time_ms, partial(work.result_of, key=partition))

    while True:
        try:
            return await pace.once_indexed(look_up)
        except NeedsTime:
            await work.pending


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


def _cursor(offsets: list[int]) -> str:
    return ".".join(map(str, offsets))


def _offsets(cursor: str | None) -> dict[int, int]:
    return dict(enumerate(map(int, cursor.split(".")))) if cursor else {}
