"""`kafka-topics`."""

import re
from collections.abc import Sequence

from kbroker.cli.kafka_tools.connecting import CONNECTION_OPTIONS, connect
from kbroker.cli.kafka_tools.options import Finished, Options, ToolError, topic_pattern, whole_number
from kbroker.cli.kafka_tools.output import remark, say, uuid_text
from kbroker.client.admin import configs, topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError, Refused
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.metadata import MetadataResponsePartition, MetadataResponseTopic

_FILTERS = "under-replicated-partitions unavailable-partitions under-min-isr-partitions at-min-isr-partitions"
_OPTIONS = f"""{CONNECTION_OPTIONS} zookeeper= list create describe alter delete topic= topic-id= partitions=
    replication-factor= replica-assignment= config= delete-config= if-exists if-not-exists exclude-internal
    topics-with-overrides {_FILTERS} partition-size-limit-per-response=? force disable-rack-aware"""
# Kafka's tool refuses these. kbroker 0.1.0 took them.
_FOR_CREATING = ("replication-factor", "if-not-exists")
_FOR_CHANGING = (*_FOR_CREATING, "partitions", "config", "replica-assignment")
_WITHOUT_EFFECT = {
    "list": _FOR_CHANGING,
    "describe": _FOR_CHANGING,
    "create": (),
    "alter": _FOR_CREATING,
    "delete": _FOR_CREATING,
}
_COLLISION_WARNING = (
    "WARNING: Due to limitations in metric names, topics with a period ('.') or underscore ('_') could collide. "
    "To avoid issues it is best to use either, but not both."
)


def main(arguments: Sequence[str]) -> None:
    options = Options(_OPTIONS, arguments, last_wins=True)
    actions = {"list": _list, "describe": _describe, "create": _create, "alter": _alter, "delete": _delete}
    given = [name for name, _ in options.in_order if name in actions]
    action = given[-1] if given else options.one_of(" ".join(actions))
    if action not in ("list", "describe") and not any(options.all("topic")):
        raise ToolError('Missing required argument "[topic]"')
    if action == "delete":  # which could be taken to delete only those
        options.refuse("partitions config replica-assignment", action)
    for name in (*given, *_WITHOUT_EFFECT[action]):
        if name in options and name != action:
            remark(f"--{name} is ignored with --{action}")
    try:
        with connect(options) as connection:
            actions[action](connection, options)
    except (ClientError, ToolError) as error:
        reason = error.reason if isinstance(error, Refused) else error
        say(f"Error while executing topic command : {reason}")
        remark(f"kafka-topics: {reason}")  # Kafka's tool logs it there too
        raise Finished(1) from None


def _matching(connection: ClusterConnection, options: Options, *, must_exist: bool) -> list[MetadataResponseTopic]:
    text, topic_id = options.one("topic"), options.one("topic-id")
    # Or to delete `a.b` would delete `a-b` too.
    is_name = must_exist and re.fullmatch(r"[\w.-]+", text or "")
    pattern = topic_pattern(re.escape(text) if text and is_name else text or ".*")
    found = [
        topic
        for topic in connection.look_up(None).topics
        if (uuid_text(topic.topic_id) == topic_id if topic_id else pattern.fullmatch(topic.name or ""))
        and not (topic.is_internal and "exclude-internal" in options)
    ]
    if must_exist and (text or topic_id) and not found and "if-exists" not in options:
        raise ToolError(f"{f'TopicId {topic_id!r}' if topic_id else f'Topic {text!r}'} does not exist as expected")
    return sorted(found, key=lambda topic: topic.name or "")


def _list(connection: ClusterConnection, options: Options) -> None:
    say("\n".join(topic.name or "" for topic in _matching(connection, options, must_exist=False)))


def _create(connection: ClusterConnection, options: Options) -> None:
    name, assignment = options.required("topic"), _assignment(options)
    partitions = options.number("partitions", topics.BROKER_DEFAULT)
    if (replicas := options.number("replication-factor", 0, bits=15)) < 1:
        replicas = topics.BROKER_DEFAULT
    if "partitions" in options and partitions < 1:
        raise ToolError("The partitions must be greater than 0")
    if re.search("[._]", name):
        say(_COLLISION_WARNING)
    try:
        topics.create(connection, name, partitions, _settings(options), replicas, assignment)
    except Refused as error:
        if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
            raise
        if "if-not-exists" not in options:
            raise ToolError(f"Topic '{name}' already exists.") from None
    else:
        say(f"Created topic {name}.")


def _alter(connection: ClusterConnection, options: Options) -> None:
    """Before Kafka 3 it changed settings too."""
    changes = _settings(options) | dict.fromkeys(options.all("delete-config"))
    total = options.number("partitions", 0)
    if not changes:
        options.required("partitions")
    for topic in _matching(connection, options, must_exist=True):
        name = topic.name or ""
        if changes:
            configs.alter(connection, name, changes)
            say(f"Updated config for topic {name}.")
        if "partitions" in options and total != len(topic.partitions):
            topics.add_partitions(connection, name, total, _assignment(options)[len(topic.partitions) :])


def _delete(connection: ClusterConnection, options: Options) -> None:
    for topic in _matching(connection, options, must_exist=True):
        topics.delete(connection, topics.get(connection, topic.name or ""))


def _describe(connection: ClusterConnection, options: Options) -> None:
    filters = [name for name in _FILTERS.split() if name in options]
    wants_overrides = "topics-with-overrides" in options
    for topic in _matching(connection, options, must_exist=True):
        rows = configs.read(connection, configs.Owner(configs.Kind.TOPIC, topic.name or ""))
        changed = [f"{row.name}={row.value}" for row in rows if row.config_source != configs.Source.DEFAULT_CONFIG]
        partitions = sorted(topic.partitions, key=lambda partition: partition.partition_index)
        if not filters and (changed or not wants_overrides):
            say(
                f"Topic: {topic.name}\tTopicId: {uuid_text(topic.topic_id)}\tPartitionCount: {len(partitions)}"
                f"\tReplicationFactor: {len(partitions[0].replica_nodes)}\tConfigs: {','.join(changed)}"
            )
        [min_isr] = (int(row.value or 1) for row in rows if row.name == "min.insync.replicas")
        for each in () if wants_overrides else partitions:
            if not filters or any(_is_picked(each, name, min_isr) for name in filters):
                say(
                    f"\tTopic: {topic.name}\tPartition: {each.partition_index}"
                    f"\tLeader: {'none' if each.leader_id < 0 else each.leader_id}"
                    f"\tReplicas: {','.join(map(str, each.replica_nodes))}\tIsr: {','.join(map(str, each.isr_nodes))}"
                    "\tElr: \tLastKnownElr: "
                )


def _is_picked(partition: MetadataResponsePartition, filter_name: str, min_isr: int) -> bool:
    in_sync, is_leaderless = len(partition.isr_nodes), partition.leader_id < 0
    return {
        "under-replicated-partitions": in_sync < len(partition.replica_nodes),
        "unavailable-partitions": is_leaderless,
        "under-min-isr-partitions": is_leaderless or in_sync < min_isr,
        "at-min-isr-partitions": in_sync == min_isr,
    }[filter_name]


def _settings(options: Options) -> dict[str, str]:
    pairs = [text.partition("=") for text in options.all("config")]
    if not all(equals for _, equals, _ in pairs):
        raise ToolError('Invalid topic config: all configs to be added must be in the format "key=val".')
    return {name.strip(): value.strip() for name, _, value in pairs}


def _assignment(options: Options) -> list[list[int]]:
    """`1:2,2:3` has the brokers of two partitions."""
    partitions = filter(None, (options.one("replica-assignment") or "").split(","))
    return [[whole_number(broker, "A broker's id") for broker in brokers.split(":")] for brokers in partitions]
