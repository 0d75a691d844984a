"""Topics: listing and describing them, and creating, purging and deleting one."""

from contextlib import closing
from http import HTTPStatus
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct, field

from kbroker.broker.cluster import Cluster
from kbroker.broker.runtime.safe_writes import Pending, wait_until_safe
from kbroker.broker.topics.assignments import check_replication_factor
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.config.descriptions import ConfigSource, describe_topic, describe_topic_defaults
from kbroker.config.entry import as_text
from kbroker.control.lag import offsets_beyond
from kbroker.control.pacing import Pace
from kbroker.control.replicas import ReplicaOffsets, replicas_of
from kbroker.control.wording import counted, joined
from kbroker.web.http.exchange import Input, Refusal, acknowledge, body_of, reply, require_running_broker, topic_of
from kbroker.web.http.long_replies import reply_listing
from kbroker.web.http.openapi import answers
from kbroker.web.state.console import CONSOLE, Console
from kbroker.web.state.trends import Rate
from kbroker_protocol.errors import KafkaError

routes = web.RouteTableDef()


class _NewTopic(Input, frozen=True):
    name: str
    partitions: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    replication_factor: Annotated[int, Meta(ge=1, le=2**15 - 1)] | None = None
    settings: dict[str, str | int | float | bool] = field(default_factory=dict)


class TopicSummary(Struct, kw_only=True):
    name: str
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
    return await reply_listing(pace, "topics", [await _summary(console, pace, topic) for topic in ordered])


@routes.post("/api/topics")
@answers(TopicSummary, HTTPStatus.CREATED)
async def create_topic(request: web.Request) -> web.Response:
    console, wanted = request.app[CONSOLE], await body_of(request, _NewTopic)
    cluster = console.cluster
    _require_users_topic(console, wanted.name)
    require_running_broker(console)
    if factor := wanted.replication_factor:
        check_replication_factor(cluster.config, factor)
    configs = {name: as_text(value) for name, value in wanted.settings.items()}
    count = wanted.partitions or cluster.config.num_partitions
    reason = "it was asked for over HTTP"
    with closing(cluster.topics.create_in_steps(wanted.name, count, configs, reason=reason, replicas=factor)) as steps:
        await Pace(cluster).collect(steps)
    await acknowledge(cluster.metadata.when_safe())
    return reply(await _summary(console, Pace(cluster), cluster.topics.get(wanted.name)), HTTPStatus.CREATED)


@routes.get("/api/topics/{topic}")
@answers(TopicSummary)
async def summarize_topic(request: web.Request) -> web.Response:
    console = request.app[CONSOLE]
    return reply(await _summary(console, Pace(console.cluster), topic_of(request)))


@routes.get("/api/topics/{topic}/partitions")
@answers(partitions=list[PartitionView])
async def list_partitions(request: web.Request) -> web.Response:
    cluster = request.app[CONSOLE].cluster
    views = (partition_view(cluster, each) for each in topic_of(request).partitions)
    return await reply_listing(Pace(cluster), "partitions", views)


@routes.get("/api/topics/{topic}/settings")
@answers(settings=list[SettingView])
async def list_settings(request: web.Request) -> web.Response:
    described = describe_topic(describe_topic_defaults(request.app[CONSOLE].cluster.config), topic_of(request).config)
    views = [SettingView(row.name, row.value, row.source is ConfigSource.TOPIC, row.documentation) for row in described]
    return reply({"settings": sorted(views, key=lambda view: (not view.is_overridden, view.name))})


@routes.delete("/api/topics/{topic}")
@answers()
async def delete_topic(request: web.Request) -> web.Response:
    await body_of(request, Input)
    console, topic = request.app[CONSOLE], topic_of(request)
    _require_users_topic(console, topic.name)
    if not console.cluster.config.delete_topic_enable:
        raise Refusal(HTTPStatus.FORBIDDEN, "Topics cannot be deleted, as the broker has delete.topic.enable=false.")
    await console.run_shielded(_delete(console.cluster, topic))
    await acknowledge(console.cluster.metadata.when_safe())
    return reply({})


@routes.delete("/api/topics/{topic}/records")
@answers(start_offsets=list[int])
async def purge_topic(request: web.Request) -> web.Response:
    """Deletes all of the topic's records."""
    await body_of(request, Input)
    console, topic = request.app[CONSOLE], topic_of(request)
    _require_users_topic(console, topic.name)
    return reply({"start_offsets": await console.run_shielded(_purge(topic, Pace(console.cluster)))})


async def _delete(cluster: Cluster, topic: Topic) -> None:
    if cluster.topics.find(topic.topic_id):  # another request may have come first
        await Pace(cluster).collect(cluster.topics.delete_in_steps(topic))


async def _purge(topic: Topic, pace: Pace) -> list[int]:
    """A partition that fails does not stop the others."""
    syncs, failures = [], {}
    async for index, partition in pace.each(enumerate(topic.partitions)):
        try:
            if not partition.is_deleted:
                syncs.append(partition.leader.delete_records_before(partition.high_watermark))
        except KafkaError as error:
            failures[index] = error
    if failures:
        raise await _partly_purged(failures, syncs)
    await acknowledge(*syncs)
    return [each.log.log_start_offset for each in topic.partitions]


async def _partly_purged(failures: dict[int, KafkaError], syncs: list[Pending]) -> KafkaError:
    first = next(iter(failures.values()))
    if not syncs:
        return first
    which = f"partition{'s' * (len(failures) > 1)} {joined([str(index) for index in failures])}"
    cause = (first.message or first.code.name).rstrip(".")
    message = f"Cannot purge {which}: {cause}. Already done: purged {counted(len(syncs), 'partition')}."
    try:
        await wait_until_safe(*syncs)
    except KafkaError as error:
        message += f" {error.message}"
    return KafkaError(first.code, message)


def _require_users_topic(console: Console, name: str) -> None:
    if name in console.cluster.internal_topics:
        raise Refusal(HTTPStatus.FORBIDDEN, f"{name} holds the broker's own state, and only the broker changes it.")


async def _summary(console: Console, pace: Pace, topic: Topic) -> TopicSummary:
    message_count = size_bytes = under_replicated_count = leaderless_count = 0
    async for partition in pace.each(topic.partitions):
        message_count += offsets_beyond(partition, 0)
        size_bytes += partition.log.size_bytes
        under_replicated_count += len(partition.state.in_sync) < len(partition.state.replicas)
        leaderless_count += not partition.has_leader
    first = topic.partitions[0].state
    rates = console.trends.rates(topic)
    latest = rates[-1] if rates else Rate(0, 0)
    return TopicSummary(
        name=topic.name,
        is_internal=topic.is_internal,
        partition_count=topic.partition_count,
        replication_factor=len(first.replicas) - len(first.adding),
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
