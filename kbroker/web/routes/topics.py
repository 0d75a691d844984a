"""Topics: listing and describing them."""

from aiohttp import web
from msgspec import Struct

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.config.descriptions import ConfigSource, describe_topic, describe_topic_defaults
from kbroker.control.consumers.lag import offsets_beyond
from kbroker.control.pacing import Pace
from kbroker.control.topics.replicas import ReplicaOffsets, replicas_of
from kbroker.web.http.exchange import (
    id_of,
    reply,
    topic_of,
)
from kbroker.web.http.long_replies import reply_listing
from kbroker.web.http.openapi import answers
from kbroker.web.state.console import CONSOLE, Console
from kbroker.web.state.trends import Rate

routes = web.RouteTableDef()


class TopicSummary(Struct, kw_only=True):
    name: str
    id: str
    is_internal: bool
    partition_count: int
    replication_factor: int
    under_replicated_count: int
    leaderless_count: int
    message_count: int
    size_bytes: int
    records_per_s: float
    bytes_per_s: float
    rate_history: list[float]


class SegmentView(Struct):
    base_offset: int
    end_offset: int
    size_bytes: int


class PartitionView(Struct, kw_only=True):
    partition: int
    start_offset: int
    stable_offset: int
    end_offset: int
    size_bytes: int
    segments: list[SegmentView]
    leader: int | None
    leader_epoch: int
    in_sync: tuple[int, ...]
    replicas: list[ReplicaOffsets]


class SettingView(Struct):
    name: str
    value: str | None
    is_overridden: bool
    help: str | None


@routes.get("/api/topics")
@answers(topics=list[TopicSummary])
async def list_topics(request: web.Request) -> web.Response:
    console = request.app[CONSOLE]
    pace = Pace(console.cluster)
    ordered = await pace.in_order(list(console.cluster.topics), lambda topic: (topic.is_internal, topic.name))
    return await reply_listing(pace, "topics", [await summary_of(console, pace, topic) for topic in ordered])


@routes.get("/api/topics/{topic}")
@answers(TopicSummary)
async def summarize_topic(request: web.Request) -> web.Response:
    console = request.app[CONSOLE]
    return reply(await summary_of(console, Pace(console.cluster), topic_of(request)))


@routes.get("/api/topics/{topic}/partitions")
@answers(partitions=list[PartitionView])
async def list_partitions(request: web.Request) -> web.Response:
    cluster = request.app[CONSOLE].cluster
    views = (partition_view(cluster, each) for each in topic_of(request).partitions)
    return await reply_listing(Pace(cluster), "partitions", views)


@routes.get("/api/topics/{topic}/settings")
@answers(settings=list[SettingView])
async def list_settings(request: web.Request) -> web.Response:
    return reply_with_settings(request.app[CONSOLE].cluster, topic_of(request))


def reply_with_settings(cluster: Cluster, topic: Topic) -> web.Response:
    described = describe_topic(describe_topic_defaults(cluster.config), topic.config)
    views = [SettingView(row.name, row.value, row.source is ConfigSource.TOPIC, row.documentation) for row in described]
    return reply({"settings": sorted(views, key=lambda view: (not view.is_overridden, view.name))})


async def summary_of(console: Console, pace: Pace, topic: Topic) -> TopicSummary:
    message_count = size_bytes = under_replicated_count = leaderless_count = 0
    async for partition in pace.each(topic.partitions):
        message_count += offsets_beyond(partition, 0)
        size_bytes += partition.log.size_bytes
        under_replicated_count += len(partition.state.in_sync) < len(partition.state.replicas)
        leaderless_count += not partition.has_leader
    rates = console.trends.rates(topic)
    latest = rates[-1] if rates else Rate(0, 0)
    return TopicSummary(
        name=topic.name,
        id=id_of(topic),
        is_internal=topic.is_internal,
        partition_count=topic.partition_count,
        replication_factor=topic.replication_factor,
        under_replicated_count=under_replicated_count,
        leaderless_count=leaderless_count,
        message_count=message_count,
        size_bytes=size_bytes,
        records_per_s=latest.records_per_s,
        bytes_per_s=latest.bytes_per_s,
        rate_history=[rate.records_per_s for rate in rates],
    )


def partition_view(cluster: Cluster, partition: Partition) -> PartitionView:
    log = partition.log
    return PartitionView(
        partition=partition.name.partition,
        start_offset=log.log_start_offset,
        stable_offset=partition.last_stable_offset,
        end_offset=partition.high_watermark,
        size_bytes=log.size_bytes,
        segments=[SegmentView(each.base_offset, end, each.size_bytes) for each, end in log.segment_ranges()],
        leader=partition.state.leader if partition.has_leader else None,
        leader_epoch=partition.state.leader_epoch,
        in_sync=partition.state.in_sync,
        replicas=replicas_of(cluster, partition),
    )
