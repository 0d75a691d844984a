"""`kbroker groups reset`: where a group's offsets would go, and moving them there."""

import re
from collections.abc import Mapping, Sequence

import click
from msgspec import Struct

from kbroker.cli.commands.completion import complete_group, complete_topic
from kbroker.cli.commands.remote import (
    bootstrap_option,
    connected,
    json_option,
    partitions_of,
    partitions_option,
    protocol_string,
)
from kbroker.cli.rendering.output import counted, print_json, print_table, remark
from kbroker.cli.rendering.terminal import BadInput, Failure, argument_type
from kbroker.client.admin import groups as client
from kbroker.client.admin import share_offsets, topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.records.consumer import Consumer
from kbroker.client.records.positions import FORMS, Position, parse_position, resolve, shifted
from kbroker_protocol.topic_partition import TopicPartition


class _Move(Struct):
    topic: str
    partition: int
    old_offset: int | None
    new_offset: int
    lag: int


@argument_type
def _signed_count(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise ValueError(f"expected a number of records, such as 1 or -10, and got {text!r}")
    return int(text)


@click.command()
@click.argument("name", type=protocol_string, metavar="GROUP", shell_complete=complete_group)
@click.option("--to", "position", type=argument_type(parse_position), metavar="WHERE", help=f"One of: {FORMS}.")
@click.option("--shift", type=_signed_count, metavar="N", help="Skip N records in each partition, or go back with -N.")
@click.option(
    "-t",
    "--topic",
    "topic_names",
    shell_complete=complete_topic,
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
    position: Position | None,
    shift: int | None,
    topic_names: Sequence[str],
    partitions: Sequence[int],
    dry_run: bool,
    address: str,
    as_json: bool,
) -> None:
    """Move a group's offsets, so that it reads again or skips ahead.

    Stop its consumers first. With --topic, the group need not exist yet.

    \b
      kbroker groups reset billing --to 10m
      kbroker groups reset billing --shift 1 --topic orders --partition 2
    """
    target = position if shift is None else shift
    if target is None or None not in (position, shift):
        raise BadInput("say where to with either --to or --shift")
    with connected(address) as connection:
        group = client.find(connection, name) if topic_names else client.get(connection, name)
        if not group and not name:
            raise BadInput("the group's name is empty")
        if group and not dry_run:
            check_is_stopped(group, "reset")
        old = group.offsets if group else {}
        if topic_names:
            chosen = [topics.get(connection, topic) for topic in dict.fromkeys(topic_names)]
        elif not (chosen := topics.find(connection, [place.topic for place in old])):
            raise BadInput(f"group '{name}' has no offsets yet; name a topic with --topic")
        moves = [move for topic in chosen for move in _plan(connection, topic, partitions, target, old)]
        if not moves:
            raise Failure(f"group '{name}' has no offsets there to shift; set them with --to")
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


def check_is_stopped(group: client.Group, verb: str) -> None:
    if group.members:
        clients = ", ".join(sorted({f"{member.client_id} on {member.host}" for member in group.members}))
        members = counted(len(group.members), "member")
        raise Failure(f"cannot {verb} group '{group.name}' while it has {members} ({clients}); stop them first")


def _plan(
    connection: ClusterConnection,
    topic: topics.Topic,
    partitions: Sequence[int],
    target: Position | int,
    offsets: Mapping[TopicPartition, int],
) -> list[_Move]:
    """A number is a shift, which leaves out the partitions that have no offset."""
    if topic.leaderless:
        topic = topics.get_with_leaders(connection, topic.name, partitions)
    spans = {p.partition: range(p.start_offset, p.end_offset) for p in partitions_of(topic, partitions)}
    old = {place.partition: offset for place, offset in offsets.items() if place.topic == topic.name}
    consumer = Consumer(connection, topic, committed=True)
    if isinstance(target, int):
        new = {p: shifted(old[p], target, consumer, p, span) for p, span in spans.items() if p in old}
    else:
        new = resolve(target, consumer, spans)
    return [_Move(topic.name, p, old.get(p), offset, spans[p].stop - offset) for p, offset in new.items()]
