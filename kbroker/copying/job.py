"""One run of a copy. All that can refuse it comes before the first write, and the source is only ever read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from kbroker.client.admin.groups import Group
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.records.consumer import Consumer
from kbroker.client.schemas.registry import RegistryClient
from kbroker.copying import offsets
from kbroker.copying.journal import Commit, Journal
from kbroker.copying.plan import Plan, Selection, make_plan
from kbroker.copying.schemas import SchemaImport, UsedSchemas
from kbroker.copying.settings import read_settings
from kbroker.copying.transfer import Advance, Transfer
from kbroker_protocol.records import Record


class Registries(NamedTuple):
    source: RegistryClient
    open_target: Callable[[], RegistryClient]
    """The target needs one only if the records use schemas."""


class Observer(Protocol):
    def remark(self, text: str) -> None: ...
    def progress(self, description: str, offset_count: int) -> AbstractContextManager[Advance]: ...
    def copied_schemas(self, version_count: int) -> None: ...
    def copied_topic(self, transfer: Transfer) -> None: ...
    def copied_group(self, name: str, topic: str) -> None: ...


class Job:
    def __init__(self, source: ClusterConnection, target: ClusterConnection, observer: Observer) -> None:
        self._source = source
        self._target = target
        self._observer = observer

    def run(
        self, names: Sequence[str], selection: Selection, groups: Sequence[Group], registries: Registries | None
    ) -> None:
        """`groups` are read before this, so that none is ahead of the records. Raises ClientError."""
        remark = self._observer.remark
        plans = [make_plan(self._source, self._target, name, selection, remark) for name in names]
        settings = {name: read_settings(self._source, name, remark) for name in names}
        offsets.check_idle(self._target, groups)
        if registries:
            self._copy_schemas(plans, registries)
        for plan in plans:
            transfer = Transfer(self._target, plan, selection.wording, settings[plan.name], remark)
            with self._observer.progress(f"Copying {plan.name}", sum(map(len, plan.spans.values()))) as advance:
                transfer.run(self._source, advance)
            self._observer.copied_topic(transfer)
            self._copy_offsets(transfer, groups, is_first_run=plan.claim is None)

    def _copy_schemas(self, plans: Sequence[Plan], registries: Registries) -> None:
        used = UsedSchemas(registries.source, self._observer.remark)
        for plan in plans:
            used.gather(plan.name, self._records_of(plan))
        if used.versions:
            self._observer.copied_schemas(SchemaImport(registries.open_target(), used).run(self._observer.remark))

    def _records_of(self, plan: Plan) -> Iterator[Record]:
        """Also those that are in the target already, since they may have been copied without their schemas."""
        stretches = [(self._source, plan.source, partition, span) for partition, span in plan.spans.items()]
        if copy := plan.target:
            stretches += [
                (self._target, copy, p.partition, range(p.start_offset, p.end_offset)) for p in copy.partitions
            ]
        offset_count = sum(len(span) for *_, span in stretches)
        with self._observer.progress(f"Finding the schemas of {plan.name}", offset_count) as advance:
            for connection, topic, partition, span in stretches:
                position = span.start
                for _, record in Consumer(connection, topic, committed=True).read({partition: span}):
                    advance(record.offset - position)
                    position = record.offset
                    yield record

    def _copy_offsets(self, transfer: Transfer, groups: Sequence[Group], *, is_first_run: bool) -> None:
        journal, topic = Journal(self._target), transfer.topic
        entries = journal.written(topic, transfer.claim, transfer.ends)
        translated = offsets.translate(groups, topic.name, entries, transfer.ends)
        # Offsets from before the first run are about records that have gone.
        moved = offsets.moved_in_target(self._target, topic, translated) if translated and not is_first_run else ()
        for group in groups:
            if group.name in moved:
                self._observer.remark(
                    f"Kept the offsets of group '{group.name}' in '{topic.name}', since it has moved in the target. "
                    "To get the source's, delete the group there and copy again."
                )
            elif wanted := translated.get(group.name):
                journal.add(topic, Commit(group.name, {place.partition: offset for place, offset in wanted.items()}))
                offsets.store(self._target, group, wanted)
                self._observer.copied_group(group.name, topic.name)
