"""`kbroker groups`. Lag is how many offsets lie between a group's committed offset and the partition's end."""

from collections.abc import Mapping, Sequence

import click
from msgspec import Struct

from kbroker.cli.commands.completion import complete_group
from kbroker.cli.commands.group_reset import check_is_stopped, reset
from kbroker.cli.commands.remote import (
    bootstrap_option,
    confirm,
    connected,
    json_option,
    protocol_string,
    remark_on_leaderless,
    yes_option,
)
from kbroker.cli.rendering.output import counted, print_fields, print_json, print_table, remark, say
from kbroker.client.admin import groups as client
from kbroker.client.admin import topics
from kbroker.client.admin.groups import Group
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import after
from kbroker_protocol.topic_partition import TopicPartition


class _PartitionLag(Struct):
    topic: str
    partition: int
    committed_offset: int | None
    end_offset: int | None
    lag: int | None
    client_id: str | None
    member_id: str | None


@click.group(commands=[reset])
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
@click.argument("name", type=protocol_string, metavar="GROUP", shell_complete=complete_group)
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
    if members and group.protocol == "streams":
        click.echo()
        print_table(
            ["CLIENT", "ACTIVE TASKS", "STANDBY TASKS"],
            [
                (m.client_id, *(",".join(each or ()) or None for each in (m.active_tasks, m.standby_tasks)))
                for m in members
            ],
        )


@groups.command()
@click.argument(
    "names", type=protocol_string, nargs=-1, required=True, metavar="GROUP...", shell_complete=complete_group
)
@yes_option
@bootstrap_option
@json_option
def delete(names: Sequence[str], yes: bool, address: str, as_json: bool) -> None:
    """Delete groups and their offsets. Stop their consumers first."""
    done: list[str] = []
    with connected(address) as connection, after(done):
        doomed = [client.get(connection, name) for name in dict.fromkeys(names)]
        for group in doomed:
            check_is_stopped(group, "delete")
        listed = ", ".join(f"'{group.name}' ({counted(len(group.offsets), 'committed offset')})" for group in doomed)
        confirm(f"Delete {listed}?", yes=yes)
        for group in doomed:
            client.delete(connection, group.name)
            done.append(f"deleted '{group.name}'")
            if not as_json:
                say(f"Deleted group '{group.name}'.")
    if as_json:
        print_json([{"name": group.name} for group in doomed])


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
