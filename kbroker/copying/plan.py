"""What is left to copy of one topic, or why it must not be copied. Nothing here writes."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from kbroker.client.admin import topics
from kbroker.client.admin.topics import Topic
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError, Refused
from kbroker.client.records.consumer import Consumer
from kbroker.client.records.positions import Position, resolve
from kbroker.copying.journal import JOURNAL_TOPIC, Claim, Entry, Journal, fingerprint

Remark = Callable[[str], None]


class Selection(NamedTuple):
    position: Position
    wording: str
    """As it was asked for, since "an hour ago" is another position at each run."""


class Plan(Struct):
    source: Topic
    origin: str
    spans: dict[int, range]
    """The source's offsets that are still to be read."""
    target: Topic | None
    claim: Claim | None = None
    """That of the copy which this one continues."""
    last_entries: dict[int, Entry] = {}

    @property
    def name(self) -> str:
        return self.source.name


def make_plan(
    source: ClusterConnection, target: ClusterConnection, name: str, selection: Selection, remark: Remark
) -> Plan:
    original = topics.get_with_leaders(source, name)
    if original.is_internal or name == JOURNAL_TOPIC:
        raise ClientError(f"topic '{name}' is internal, and means nothing to another cluster; leave it out")
    reader = Consumer(source, original, committed=True)
    ends = reader.offsets_at(range(len(original.partitions)), topics.LATEST)
    held = {p.partition: range(p.start_offset, max(p.start_offset, ends[p.partition])) for p in original.partitions}
    existing = topics.get_with_leaders(target, name) if topics.find(target, [name]) else None
    plan = Plan(original, _origin(source, original), {}, existing)
    if existing:
        _check_direction(source, plan, _origin(target, existing))
        _take_over(plan, target, existing, selection)
    starts = _where_it_stopped(plan, plan.claim) if plan.claim else resolve(selection.position, reader, held)
    plan.spans = {partition: range(start, held[partition].stop) for partition, start in starts.items()}
    if any(ends[p.partition] < p.end_offset for p in original.partitions):
        remark(f"An open transaction holds back later records of '{name}'. Copy again when it has ended.")
    return plan


def _origin(connection: ClusterConnection, topic: Topic) -> str:
    return f"{connection.metadata.cluster_id}/{topic.topic_id.hex()}"


def _check_direction(source: ClusterConnection, plan: Plan, destination: str) -> None:
    """Comes first, since the other refusals advise deleting the target's topic."""
    if destination == plan.origin:
        raise ClientError("the source and the target are the same cluster")
    with suppress(Refused):  # the source's user may have rights to the chosen topics alone
        if (claim := Journal(source).claim_on(plan.source)) and claim.origin == destination:
            raise ClientError(f"the source's topic '{plan.name}' is a copy of the target's; swap --from and --to")


def _take_over(plan: Plan, target: ClusterConnection, existing: Topic, selection: Selection) -> None:
    """Finds the earlier copy in the target's topic, if there is one to continue."""
    if len(existing.partitions) > len(plan.source.partitions):
        counts = f"{len(existing.partitions)} partitions, and the source's has {len(plan.source.partitions)}"
        raise _refusal(plan, f"has {counts}")
    journal = Journal(target)
    claim = journal.claim_on(existing)
    ends = {p.partition: p.end_offset for p in existing.partitions}
    if not existing.offset_count:
        # An emptied topic is filled afresh. But if nothing has arrived yet, the first batch may be on its way.
        if claim and (claim.origin, claim.selection, claim.target_starts) == (plan.origin, selection.wording, ends):
            plan.claim = claim
        return
    if claim is None:
        raise _refusal(plan, "holds records that were not copied there")
    if claim.origin != plan.origin:
        raise _refusal(plan, "was copied from another cluster, or from an earlier topic of that name")
    if claim.selection != selection.wording:
        raise _refusal(plan, f"was copied with {claim.selection}", "ask for that again, or delete it there")
    plan.claim = claim
    plan.last_entries = {entry.partition: entry for entry in journal.written(existing, claim, ends)}
    for partition, end in ends.items():
        last = plan.last_entries.get(partition)
        expected = last.end_offset if last else claim.target_starts.get(partition, 0)
        if end < expected:
            raise _refusal(plan, f"has lost records that were copied to partition {partition}")
        if end > expected or (last and not _is_in_place(last, target, existing)):
            raise _refusal(plan, f"holds records that were not copied there, in partition {partition}")


def _is_in_place(entry: Entry, target: ClusterConnection, topic: Topic) -> bool:
    """Someone else may have written just as many records as a batch that never arrived."""
    found = Consumer(target, topic, committed=False).read({entry.partition: range(entry.base_offset, entry.end_offset)})
    expected = entry.fingerprints
    return all(fingerprint(record) == expected[record.offset] for _, record in found if record.offset in expected)


def _where_it_stopped(plan: Plan, claim: Claim) -> dict[int, int]:
    starts = {}
    for each in plan.source.partitions:
        last = plan.last_entries.get(each.partition)
        position = last.source_end_offset if last else claim.source_starts.get(each.partition, 0)
        if position > each.end_offset:
            raise _refusal(plan, f"holds records that partition {each.partition} of the source has since lost")
        starts[each.partition] = position
    return starts


def _refusal(plan: Plan, fault: str, way_out: str = "if --to is right, delete it there and copy again") -> ClientError:
    return ClientError(f"the target's topic '{plan.name}' {fault}; {way_out}")
