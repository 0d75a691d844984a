"""Pages of a topic's records. A cursor is an offset for each partition, joined by dots."""

import enum
from functools import partial
from http import HTTPStatus
from typing import Annotated

import msgspec
from aiohttp import web

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.control.pacing import Pace
from kbroker.control.schemas.decoding import TopicDecoder
from kbroker.control.topics.partitions import offset_for_time, partition_of
from kbroker.web.http.exchange import (
    Input,
    Natural,
    Refusal,
    id_of,
    query_of,
    topic_of,
)
from kbroker.web.http.long_replies import reply_with_list
from kbroker.web.http.openapi import answers
from kbroker.web.routes.record_views import RecordView
from kbroker.web.routes.records.browsing import PartitionReader, Search
from kbroker.web.routes.records.filters import Filter, keys_shown_as
from kbroker.web.state.console import CONSOLE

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
    shown_key: str | None = None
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
    start: str
    """Where each partition's log starts."""
    rewrites: str
    """For each partition, a number that changes whenever compaction may have removed records."""
    topic_id: str


@routes.get("/api/topics/{topic}/records")
@answers(Page)
async def read_page(request: web.Request) -> web.Response:
    """A page may be short or empty though more records match. Pass `next` as `cursor` until it is null."""
    request.app[CONSOLE].trial.causes.last_read = request.match_info["topic"]
    topic, query = topic_of(request), query_of(request, _PageQuery)
    is_backward = query.order is Order.NEWEST
    wanted = Filter(_keys(query), query.text)
    ends = [partition.high_watermark for partition in topic.partitions]
    rewrites = [partition.log.durability.removal_count for partition in topic.partitions]
    cluster = request.app[CONSOLE].cluster
    pace = Pace(cluster)
    readers = await _readers(cluster, pace, topic, query)
    decoder = TopicDecoder(request.app[CONSOLE].coding, topic.name)
    search = Search(cluster.clock, pace, decoder, wanted, query.limit, is_backward=is_backward)
    records = await search.page(readers)
    remaining = sum(max(0, reader.high - reader.low) for reader in readers)
    positions = {reader.index: reader.high if is_backward else reader.low for reader in readers}
    cursor = _cursor([positions.get(index, 0) for index in range(len(ends))])
    start = _cursor([partition.log.log_start_offset for partition in topic.partitions])
    page = partial(
        Page,
        next=cursor if remaining else None,
        remaining=remaining,
        end=_cursor(ends),
        start=start,
        rewrites=_cursor(rewrites),
        topic_id=id_of(topic),
    )
    return await reply_with_list(pace, records, page)


def _keys(query: _PageQuery) -> set[bytes]:
    if query.shown_key is None:
        return set() if query.key is None else {query.key.encode()}
    if query.key is not None:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Give either key or shown_key, and not both.")
    return keys_shown_as(query.shown_key)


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
        return await offset_for_time(cluster, partition, query.time_ms + past)
    return partition.high_watermark if past else 0


def _cursor(offsets: list[int]) -> str:
    return ".".join(map(str, offsets))


def _offsets(cursor: str | None) -> dict[int, int]:
    return dict(enumerate(map(int, cursor.split(".")))) if cursor else {}
