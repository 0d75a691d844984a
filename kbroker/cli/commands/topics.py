"""`kbroker topics`. A command that takes several names looks them all up before it changes any."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from kbroker.cli.commands.completion import complete_topic
from kbroker.cli.commands.remote import (
    bootstrap_option,
    confirm,
    connected,
    json_option,
    key_and_value,
    protocol_string,
    remark_on_leaderless,
    whole_number,
    yes_option,
)
from kbroker.cli.rendering.output import Cell, counted, print_fields, print_json, print_table, remark, report, say
from kbroker.cli.rendering.terminal import BadInput, Failure
from kbroker.client.admin import configs
from kbroker.client.admin import topics as client
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import Refused, after, did_you_mean
from kbroker_protocol.errors import ErrorCode

_name_argument = click.argument("name", type=protocol_string, metavar="TOPIC", shell_complete=complete_topic)
_names_argument = click.argument(
    "names", type=protocol_string, nargs=-1, required=True, metavar="TOPIC...", shell_complete=complete_topic
)
_config_option = click.option(
    "-c",
    "--config",
    "settings",
    type=key_and_value,
    multiple=True,
    metavar="KEY=VALUE",
    help="A topic setting, such as retention.ms=60000. May be repeated.",
)


@click.group()
def topics() -> None:
    """List, describe, create, delete, alter or purge topics."""


@topics.command("list")
@click.option("-a", "--all", "with_internal", is_flag=True, help="Include the broker's internal topics.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the names.")
@bootstrap_option
@json_option
def list_topics(with_internal: bool, quiet: bool, address: str, as_json: bool) -> None:
    """List the topics, with their sizes."""
    with connected(address) as connection:
        found = [topic for topic in client.find(connection) if with_internal or not topic.is_internal]
    if as_json or not quiet:
        remark_on_leaderless(found)
    if as_json:
        print_json([_summary(topic) for topic in found])
    elif quiet:
        for topic in found:
            say(topic.name)
    elif found:
        rows = [(topic.name, len(topic.partitions), topic.offset_count) for topic in found]
        print_table(["TOPIC", "PARTITIONS", "RECORDS"], rows)
    else:
        remark("There are no topics. Create one with `kbroker topics create NAME`.")


@topics.command()
@_name_argument
@click.option("-a", "--all", "with_defaults", is_flag=True, help="Show every setting, not only those set on the topic.")
@bootstrap_option
@json_option
def describe(name: str, with_defaults: bool, address: str, as_json: bool) -> None:
    """Show a topic's partitions, offsets and settings.

    In a cluster, it also shows each partition's leader, replicas and in-sync replicas.
    """
    with connected(address) as connection:
        topic = client.get(connection, name)
        settings = configs.describe(connection, name)
    shown = settings.effective if with_defaults else settings.overrides
    topic_id = base64.urlsafe_b64encode(topic.topic_id).decode().rstrip("=")
    # All the other brokers may be down.
    holders = {replica for partition in topic.partitions for replica in partition.replicas}
    in_cluster = connection.has_several_brokers or len(holders) > 1 or bool(topic.leaderless)
    remark_on_leaderless([topic])
    if as_json:
        offsets = [_partition_facts(partition, in_cluster) for partition in topic.partitions]
        print_json(_summary(topic) | {"id": topic_id, "offsets": offsets, "config": shown})
        return
    print_fields([("Topic", name), ("Id", topic_id), ("Records", topic.offset_count)])
    click.echo()
    print_table(
        ["PARTITION", "START", "END", "RECORDS", *(["LEADER", "REPLICAS", "IN-SYNC"] if in_cluster else [])],
        [_partition_row(partition, in_cluster) for partition in topic.partitions],
    )
    if shown:
        click.echo()
        rows = [(key, "topic" if key in settings.overrides else "broker", value) for key, value in shown.items()]
        print_table(["SETTING", "FROM", "VALUE"], rows)


def _partition_facts(partition: client.Partition, in_cluster: bool) -> dict[str, object]:
    start, end = (None, None) if partition.leader is None else (partition.start_offset, partition.end_offset)
    facts: dict[str, object] = {"partition": partition.partition, "start_offset": start, "end_offset": end}
    if in_cluster:
        facts.update(leader=partition.leader, replicas=partition.replicas, in_sync_replicas=partition.in_sync_replicas)
    return facts


def _partition_row(partition: client.Partition, in_cluster: bool) -> list[Cell]:
    start, end = partition.start_offset, partition.end_offset
    offsets = (None, None, None) if partition.leader is None else (start, end, end - start)
    row: list[Cell] = [partition.partition, *offsets]
    if in_cluster:
        sets = partition.replicas, partition.in_sync_replicas
        row += [partition.leader, *(",".join(map(str, brokers)) or None for brokers in sets)]
    return row


@topics.command()
@_names_argument
@click.option("-p", "--partitions", type=whole_number(1), metavar="N", help="The broker's num.partitions by default.")
@click.option(
    "--replication-factor",
    type=whole_number(1, bits=15),
    metavar="N",
    help="How many brokers hold each partition. The broker's default.replication.factor by default.",
)
@_config_option
@click.option("--if-not-exists", is_flag=True, help="Leave a topic that exists as it is, and do not fail.")
@bootstrap_option
@json_option
def create(
    names: Sequence[str],
    partitions: int | None,
    replication_factor: int | None,
    settings: Sequence[tuple[str, str]],
    if_not_exists: bool,
    address: str,
    as_json: bool,
) -> None:
    """Create topics."""
    partition_count = partitions or client.BROKER_DEFAULT
    replica_count = replication_factor or client.BROKER_DEFAULT
    results = []
    done: list[str] = []
    with connected(address) as connection, after(done):
        if not if_not_exists and (existing := client.find(connection, names)):
            raise Failure(f"topic '{existing[0].name}' already exists; pass --if-not-exists to accept that")
        for name in names:
            with _ignoring_existing(if_not_exists):
                client.check_creatable(connection, name, partition_count, dict(settings), replica_count)
        for name in dict.fromkeys(names):
            created = None
            with _ignoring_existing(if_not_exists):
                created = client.create(connection, name, partition_count, dict(settings), replica_count)
                done.append(f"created '{name}'")
            topic = created or client.get(connection, name)
            results.append(_summary(topic) | {"created": bool(created)})
            if not as_json:
                size = counted(len(topic.partitions), "partition")
                say(f"Created topic '{name}' with {size}." if created else f"Topic '{name}' already exists.")
    if as_json:
        print_json(results)


@contextmanager
def _ignoring_existing(accepted: bool) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.code != ErrorCode.TOPIC_ALREADY_EXISTS or not accepted:
            raise


@topics.command()
@_names_argument
@click.option("--if-exists", is_flag=True, help="Skip a topic that does not exist, and do not fail.")
@yes_option
@bootstrap_option
@json_option
def delete(names: Sequence[str], if_exists: bool, yes: bool, address: str, as_json: bool) -> None:
    """Delete topics, with their records and committed offsets."""
    done: list[str] = []
    with connected(address) as connection, after(done):
        doomed = client.find(connection, names) if if_exists else _get_all(connection, names)
        if doomed:
            confirm(f"Delete {_listed(doomed)}?", yes=yes)
        for topic in doomed:
            client.delete(connection, topic)
            done.append(f"deleted '{topic.name}'")
            if not as_json:
                say(f"Deleted topic '{topic.name}'.")
    if as_json:
        print_json([_summary(topic) for topic in doomed])


@topics.command()
@_name_argument
@click.option("-p", "--partitions", type=whole_number(1), metavar="N", help="Add partitions until there are this many.")
@_config_option
@click.option(
    "--unset",
    type=protocol_string,
    multiple=True,
    metavar="KEY",
    help="Reset a setting to the broker's value. May be repeated.",
)
@bootstrap_option
@json_option
def alter(
    name: str,
    partitions: int | None,
    settings: Sequence[tuple[str, str]],
    unset: Sequence[str],
    address: str,
    as_json: bool,
) -> None:
    """Add partitions to a topic, or change its settings."""
    changes: dict[str, str | None] = {**dict(settings), **dict.fromkeys(unset)}
    if not changes and partitions is None:
        raise BadInput("nothing to change; pass --partitions, --config or --unset")
    if both := dict(settings).keys() & set(unset):
        raise BadInput(f"{min(both)} is given to both --config and --unset; pass only one of them")
    done = [f"{key} is {'unset' if value is None else repr(value)}" for key, value in changes.items()]
    with connected(address) as connection:
        count = len(client.get(connection, name).partitions)
        if partitions is not None and partitions < count:
            raise Failure(f"topic '{name}' has {count} partitions, and partitions can only be added")
        known = configs.describe(connection, name).effective
        # Apache Kafka would report success.
        if unknown := [key for key in unset if key not in known]:
            way_out = did_you_mean(unknown[0], known) or "`kbroker topics describe --all` lists them"
            raise Failure(f"there is no topic setting {unknown[0]}; {way_out}")
        if changes:
            configs.alter(connection, name, changes)
        if partitions is not None:
            if partitions > count:
                with after(done):
                    client.add_partitions(connection, name, partitions)
            done.append(f"it has {counted(partitions, 'partition')}")
        result = _summary(client.get(connection, name)) | {"config": configs.describe(connection, name).overrides}
    report(f"Altered topic '{name}': {', '.join(done)}.", result, as_json=as_json)


@topics.command()
@_names_argument
@yes_option
@bootstrap_option
@json_option
def purge(names: Sequence[str], yes: bool, address: str, as_json: bool) -> None:
    """Delete the records of topics, and keep the topics."""
    done: list[str] = []
    with connected(address) as connection, after(done):
        doomed = [client.get_with_leaders(connection, name) for name in dict.fromkeys(names)]
        confirm(f"Purge {_listed(doomed)}?", yes=yes)
        for topic in doomed:
            client.purge(connection, topic)
            done.append(f"purged '{topic.name}'")
            if not as_json:
                say(f"Purged {counted(topic.offset_count, 'record')} from '{topic.name}'.")
    if as_json:
        print_json([_summary(topic) for topic in doomed])


def _get_all(connection: ClusterConnection, names: Sequence[str]) -> list[client.Topic]:
    return [client.get(connection, name) for name in dict.fromkeys(names)]


def _listed(found: Sequence[client.Topic]) -> str:
    return ", ".join(f"'{topic.name}' ({counted(topic.offset_count, 'record')})" for topic in found)


def _summary(topic: client.Topic) -> dict[str, object]:
    return {
        "name": topic.name,
        "partitions": len(topic.partitions),
        "records": topic.offset_count,
        "internal": topic.is_internal,
    }
