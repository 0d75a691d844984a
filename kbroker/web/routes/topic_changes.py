"""Creating a topic, changing its settings or partitions, and purging or deleting it."""

from contextlib import closing
from http import HTTPStatus
from typing import Annotated

from aiohttp import web
from msgspec import Meta, field

from kbroker.broker.cluster import Cluster
from kbroker.broker.runtime.safe_writes import Pending, wait_until_safe
from kbroker.broker.topics.assignments import check_replication_factor
from kbroker.broker.topics.topic import Topic
from kbroker.config import ConfigError
from kbroker.config.edits import Edit, EditOperation, edited
from kbroker.config.entry import as_text
from kbroker.config.topic import TOPIC_SETTINGS
from kbroker.control.pacing import Pace
from kbroker.control.wording import counted, joined, listed_in_order
from kbroker.topics.names import SCHEMAS
from kbroker.web.http.exchange import (
    AboutTopic,
    Input,
    Refusal,
    acknowledge,
    body_of,
    reply,
    require_running_broker,
    topic_of,
)
from kbroker.web.http.openapi import answers
from kbroker.web.routes.topics import SettingView, TopicSummary, reply_with_settings, summary_of
from kbroker.web.state.console import CONSOLE, Console
from kbroker_protocol.errors import KafkaError

routes = web.RouteTableDef()

_PartitionCount = Annotated[int, Meta(ge=1, le=2**31 - 1)]
_SettingValue = str | int | float | bool


class _NewTopic(Input, frozen=True):
    name: str
    partitions: _PartitionCount | None = None
    replication_factor: Annotated[int, Meta(ge=1, le=2**15 - 1)] | None = None
    settings: dict[str, _SettingValue] = field(default_factory=dict)


class _NewSettings(AboutTopic, frozen=True):
    settings: dict[str, _SettingValue | None]


class _Growth(AboutTopic, frozen=True):
    partitions: _PartitionCount


class _Purge(AboutTopic, frozen=True):
    force: bool = False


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
    return reply(await summary_of(console, Pace(cluster), cluster.topics.get(wanted.name)), HTTPStatus.CREATED)


@routes.patch("/api/topics/{topic}/settings")
@answers(settings=list[SettingView])
async def change_settings(request: web.Request) -> web.Response:
    """Changes only the settings that it names. Null is the broker's default."""
    wanted = await body_of(request, _NewSettings)
    cluster, topic = request.app[CONSOLE].cluster, _users_topic(request, wanted)
    require_running_broker(request.app[CONSOLE])
    if unknown := wanted.settings.keys() - TOPIC_SETTINGS.keys() - topic.record.configs.keys():
        raise Refusal(HTTPStatus.BAD_REQUEST, f"A topic has no setting named {listed_in_order(unknown)}.")
    edits = (
        Edit(name, EditOperation.DELETE, "") if value is None else Edit(name, EditOperation.SET, as_text(value))
        for name, value in wanted.settings.items()
    )
    try:
        cluster.topics.reconfigure(topic, edited(topic.record.configs, edits, TOPIC_SETTINGS))
    except ConfigError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
    await acknowledge(cluster.metadata.when_safe())
    return reply_with_settings(cluster, topic)


@routes.post("/api/topics/{topic}/partitions")
@answers(TopicSummary)
async def add_partitions(request: web.Request) -> web.Response:
    """Grows the topic to this many partitions in all."""
    console, wanted = request.app[CONSOLE], await body_of(request, _Growth)
    cluster, topic = console.cluster, _users_topic(request, wanted)
    require_running_broker(console)
    with closing(cluster.topics.grow_in_steps(topic, wanted.partitions, topic.replication_factor)) as steps:
        await Pace(cluster).collect(steps)
    await acknowledge(cluster.metadata.when_safe())
    return reply(await summary_of(console, Pace(cluster), topic))


@routes.delete("/api/topics/{topic}")
@answers()
async def delete_topic(request: web.Request) -> web.Response:
    console, topic = request.app[CONSOLE], _users_topic(request, await body_of(request, AboutTopic))
    if not console.cluster.config.delete_topic_enable:
        raise Refusal(HTTPStatus.FORBIDDEN, "Topics cannot be deleted, as the broker has delete.topic.enable=false.")
    await console.run_shielded(_delete(console.cluster, topic))
    await acknowledge(console.cluster.metadata.when_safe())
    return reply({})


@routes.delete("/api/topics/{topic}/records")
@answers(start_offsets=list[int])
async def purge_topic(request: web.Request) -> web.Response:
    """Deletes all of the topic's records. With `force`, even if its cleanup.policy lacks delete."""
    console, wanted = request.app[CONSOLE], await body_of(request, _Purge)
    topic = _users_topic(request, wanted)
    if wanted.force and topic.name == SCHEMAS and console.coding.registry:
        # It would answer from memory until its next start, and then have lost every schema.
        raise Refusal(HTTPStatus.FORBIDDEN, f"The Schema Registry uses {SCHEMAS}. To empty it, delete the topic.")
    return reply({"start_offsets": await console.run_shielded(_purge(topic, Pace(console.cluster), wanted.force))})


async def _delete(cluster: Cluster, topic: Topic) -> None:
    if cluster.topics.find(topic.topic_id):  # another request may have come first
        await Pace(cluster).collect(cluster.topics.delete_in_steps(topic))


async def _purge(topic: Topic, pace: Pace, force: bool) -> list[int]:
    """A partition that fails does not stop the others."""
    syncs, failures = [], {}
    async for index, partition in pace.each(enumerate(topic.partitions)):
        try:
            if not partition.is_deleted:
                purge = partition.leader.raise_log_start if force else partition.leader.delete_records_before
                syncs.append(purge(partition.high_watermark))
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


def _users_topic(request: web.Request, about: AboutTopic) -> Topic:
    topic = topic_of(request, about.topic_id)
    _require_users_topic(request.app[CONSOLE], topic.name)
    return topic


def _require_users_topic(console: Console, name: str) -> None:
    if name in console.cluster.internal_topics:
        raise Refusal(HTTPStatus.FORBIDDEN, f"{name} holds the broker's own state, and only the broker changes it.")
