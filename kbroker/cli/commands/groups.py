"""`kbroker groups`. Lag is how many offsets lie between a group's committed offset and the partition's end."""

from collections.abc import Mapping, Sequence

import click
from msgspec import Struct

from kbroker.cli.commands.remote import (
    bootstrap_option,
    confirm,
    connected,
    json_option,
    partitions_of,
    partitions_option,
    protocol_string,
    remark_on_leaderless,
    yes_option,
)
from kbroker.cli.rendering.output import counted, print_fields, print_json, print_table, remark, say
from kbroker.cli.rendering.terminal import BadInput, Failure, argument_type
from kbroker.client import groups as client
from kbroker.client import share_offsets, topics
from kbroker.client.cluster import ClusterConnection
from kbroker.client.consumer import Consumer
from kbroker.client.errors import after
from kbroker.client.groups import Group
from kbroker.client.positions import FORMS, Position, parse_position, resolve
from kbroker_protocol.topic_partition import TopicPartition

_name_argument = click.argument("name", type=protocol_string, metavar="GROUP")


class _PartitionLag(Struct):
    topic: str
    partition: int
    committed_offset: int | None
    end_offset: int | None
    lag: int | None
    client_id: str | None
    member_id: str | None


class _Move(Struct):
    topic: str
    partition: int
    old_offset: int | None
    new_offset: int
    lag: int


@click.group()
def groups() -> None:
    """List, describe, reset or delete consumer and share groups."""


@groups.command("list")
@click.option("-q", "--quiet", is_flag=True, help="Print only the names.")
@bootstrap_option
@json_option
def list_groups(quiet: bool, address: str, as_json: bool) -> None:
    """List the groups, with their lag."""
    with connected(address) as connection:
        found = client.find_all(connection)
        ends = _end_offsets(connection, found)
        if not client.are_all_listed(connection):
            remark("Some groups may be missing, because a partition of __consumer_offsets has no leader.")
    lags = [_partition_lags(group, ends) for group in found]
    rows = [
        (group.name, group.protocol, group.state, len(group.members), _total_lag(its), sorted({s.topic for s in its}))
        for group, its in zip(found, lags, strict=True)
    ]
    if as_json:
        fields = "name", "protocol", "state", "members", "lag", "topics"
        print_json([dict(zip(fields, row, strict=True)) for row in rows])
    elif quiet:
        for group in found:
            say(group.name)
    elif found:
        headings = ["GROUP", "PROTOCOL", "STATE", "MEMBERS", "LAG", "TOPICS"]
        print_table(
            headings,
            [(g.name, _protocol_of(g), *r[2:-1], ", ".join(r[-1]) or None) for g, r in zip(found, rows, strict=True)],
        )
    else:
        remark("There are no groups. One appears when a consumer joins it.")


@groups.command()
@_name_argument
@bootstrap_option
@json_option
def describe(name: str, address: str, as_json: bool) -> None:
    """Show a group's members, assignments, offsets and lag."""
    with connected(address) as connection:
        group = client.get(connection, name)
        lags = _partition_lags(group, _end_offsets(connection, [group]))
    members = sorted(group.members, key=lambda member: (member.client_id, member.member_id))
    lag = _total_lag(lags)
    if as_json:
        facts = {"name": name, "state": group.state, "protocol": group.protocol, "assignor": group.assignor or None}
        print_json(facts | {"lag": lag, "members": members, "offsets": lags})
        return
    protocol = _protocol_of(group) + (f", {group.assignor} assignor" if group.assignor else "")
    print_fields([("Group", name), ("State", group.state), ("Protocol", protocol), ("Lag", lag)])
    if lags:
        click.echo()
        print_table(
            ["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "CLIENT"],
            [(s.topic, s.partition, s.committed_offset, s.end_offset, s.lag, s.client_id) for s in lags],
        )
    if members:
        click.echo()
        headings = ["CLIENT", "HOST", "ASSIGNMENT", "MEMBER", "PROTOCOL"][: None if _count_migrating(group) else -1]
        rows = [(m.client_id, m.host, _in_brief(m.assignment), m.member_id, m.protocol) for m in members]
        print_table(headings, [row[: len(headings)] for row in rows])


@groups.command()
@_name_argument
@click.option(
    "--to", "position", type=argument_type(parse_position), required=True, metavar="WHERE", help=f"One of: {FORMS}."
)
@click.option(
    "-t",
    "--topic",
    "topic_names",
    type=protocol_string,
    multiple=True,
    metavar="TOPIC",
    help="By default, every topic that the group has offsets for. May be repeated.",
)
@partitions_option
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@bootstrap_option
@json_option
def reset(
    name: str,
    position: Position,
    topic_names: Sequence[str],
    partitions: Sequence[int],
    dry_run: bool,
    address: str,
    as_json: bool,
) -> None:
    """Move a group's offsets, so that it reads again or skips ahead.

    Stop its consumers first. With --topic, the group need not exist yet.
    """
    with connected(address) as connection:
        group = client.find(connection, name) if topic_names else client.get(connection, name)
        if not group and not name:
            raise BadInput("the group's name is empty")
        if group and not dry_run:
            _check_is_stopped(group, "reset")
        old = group.offsets if group else {}
        if topic_names:
            chosen = [topics.get(connection, topic) for topic in dict.fromkeys(topic_names)]
        elif not (chosen := topics.find(connection, [place.topic for place in old])):
            raise BadInput(f"group '{name}' has no offsets yet; name a topic with --topic")
        moves = [move for topic in chosen for move in _plan(connection, topic, partitions, position, old)]
        if not dry_run:
            store = share_offsets.alter if group and group.protocol == "share" else client.commit
            store(connection, name, {TopicPartition(m.topic, m.partition): m.new_offset for m in moves})
    if as_json:
        print_json(moves)
        return
    print_table(
        ["TOPIC", "PARTITION", "OLD", "NEW", "LAG"],
        [(move.topic, move.partition, move.old_offset, move.new_offset, move.lag) for move in moves],
    )
    remark("Nothing was changed." if dry_run else f"{'Reset' if group else 'Created'} group '{name}'.")


@groups.command()
@click.argument("names", type=protocol_string, nargs=-1, required=True, metavar="GROUP...")
@yes_option
@bootstrap_option
@json_option
def delete(names: Sequence[str], yes: bool, address: str, as_json: bool) -> None:
    """Delete groups and their offsets. Stop their consumers first."""
    done: list[str] = []
    with connected(address) as connection, after(done):
        doomed = [client.get(connection, name) for name in dict.fromkeys(names)]
        for group in doomed:
            _check_is_stopped(group, "delete")
        listed = ", ".join(f"'{group.name}' ({counted(len(group.offsets), 'committed offset')})" for group in doomed)
        confirm(f"Delete {listed}?", yes=yes)
        for group in doomed:
            client.delete(connection, group.name)
            done.append(f"deleted '{group.name}'")
            if not as_json:
                say(f"Deleted group '{group.name}'.")
    if as_json:
        print_json([{"name": group.name} for group in doomed])


def _check_is_stopped(group: Group, verb: str) -> None:
    if group.members:
        clients = ", ".join(sorted({f"{member.client_id} on {member.host}" for member in group.members}))
        members = counted(len(group.members), "member")
        raise Failure(f"cannot {verb} group '{group.name}' while it has {members} ({clients}); stop them first")


def _plan(
    connection: ClusterConnection,
    topic: topics.Topic,
    partitions: Sequence[int],
    position: Position,
    old: Mapping[TopicPartition, int],
) -> list[_Move]:
    if topic.leaderless:
        topic = topics.get_with_leaders(connection, topic.name, partitions)
    spans = {p.partition: range(p.start_offset, p.end_offset) for p in partitions_of(topic, partitions)}
    new = resolve(position, Consumer(connection, topic, committed=True), spans)
    return [
        _Move(
            topic.name,
            partition,
            old.get(TopicPartition(topic.name, partition)),
            offset,
            spans[partition].stop - offset,
        )
        for partition, offset in new.items()
    ]


def _owners(group: Group) -> dict[TopicPartition, client.Member]:
    return {
        TopicPartition(topic, partition): member
        for member in group.members
        for topic, partitions in member.assignment.items()
        for partition in partitions
    }


def _end_offsets(connection: ClusterConnection, found: Sequence[Group]) -> dict[TopicPartition, int | None]:
    """None for a partition without a leader."""
    names = {place.topic for group in found for place in (*group.offsets, *_owners(group))}
    read = topics.find(connection, names)
    remark_on_leaderless(read)
    return {
        TopicPartition(topic.name, partition.partition): None if partition.leader is None else partition.end_offset
        for topic in read
        for partition in topic.partitions
    }


def _partition_lags(group: Group, ends: Mapping[TopicPartition, int | None]) -> list[_PartitionLag]:
    owners = _owners(group)
    lags = []
    for place in sorted((group.offsets.keys() | owners.keys()) & ends.keys()):
        committed, owner, end = group.offsets.get(place), owners.get(place), ends[place]
        lag = None if committed is None or end is None else group.lags.get(place, end - committed)
        client_id, member_id = (owner.client_id, owner.member_id) if owner else (None, None)
        lags.append(_PartitionLag(*place, committed, end, lag, client_id, member_id))
    return lags


def _total_lag(lags: Sequence[_PartitionLag]) -> int | None:
    known = [each.lag for each in lags if each.lag is not None]
    return sum(known) if known else None


def _count_migrating(group: Group) -> int:
    """The classic members of a consumer group."""
    return sum(member.protocol != group.protocol for member in group.members)


def _protocol_of(group: Group) -> str:
    count = _count_migrating(group)
    return f"{group.protocol} ({count} classic)" if count else group.protocol


def _in_brief(assignment: Mapping[str, Sequence[int]]) -> str | None:
    return " ".join(f"{topic}:{','.join(map(str, owned))}" for topic, owned in sorted(assignment.items())) or None
