"""Writes one topic's records to the target, a batch at a time, each after its entry in the journal."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from kbroker.client.admin import topics
from kbroker.client.admin.configs import TopicSettings
from kbroker.client.admin.topics import Topic
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError, check
from kbroker.client.records.consumer import Consumer, Received
from kbroker.client.records.placement import TARGET_BATCH_BYTES, size_at_most
from kbroker.client.records.producer import produce_batch
from kbroker.copying.journal import Claim, Entry, Journal
from kbroker.copying.plan import Plan, Remark
from kbroker.copying.schemas import schema_ids_of
from kbroker.copying.settings import CopiedSettings
from kbroker_protocol.batch import SEQUENCE_MASK
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.records import Record, build_batch
from kbroker_protocol.topic_partition import TopicPartition

Advance = Callable[[int], None]
"""Is told how many more of the source's offsets have been dealt with."""

_OVERTAKEN = (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode.DUPLICATE_SEQUENCE_NUMBER)


class Transfer:
    def __init__(
        self, target: ClusterConnection, plan: Plan, selection: str, original: TopicSettings, remark: Remark
    ) -> None:
        """Makes the target's topic ready, and claims it."""
        self._target = target
        self._plan = plan
        self._remark = remark
        self._journal = Journal(target)
        self.topic = self._with_all_partitions()
        self._settings = CopiedSettings(target, self.topic, original, remark)
        # From before the checks, so that a record which someone has written since is noticed.
        self.ends = dict.fromkeys(plan.spans, 0)
        self.ends |= {p.partition: p.end_offset for p in plan.target.partitions} if plan.target else {}
        self.claim = plan.claim or self._begin(selection)
        self.record_count = 0
        self.keyless_count = 0
        """Of the records that were left out, because a compacted topic refuses them."""
        self.has_seen_schema_ids = False

    def run(self, source: ClusterConnection, advance: Advance) -> None:
        if any(self._plan.spans.values()):
            self._settings.open()
        reader = Consumer(source, self._plan.source, committed=True)
        for partition, span in self._plan.spans.items():
            last = self._plan.last_entries.get(partition)
            position, total_bytes = span.start, last.total_bytes if last else 0
            for records in _in_batches(self._acceptable(reader.read({partition: span}))):
                total_bytes = self._write(partition, records, total_bytes)
                advance(records[-1].offset + 1 - position)
                position = records[-1].offset + 1
            advance(len(range(position, span.stop)))
            if lost := reader.overtaken.get(partition):
                self._remark(
                    f"The source deleted offsets {lost[0]} to {lost[-1]} of '{self.topic.name}', "
                    f"partition {partition}, before they were copied."
                )
        self._settings.close()

    def _with_all_partitions(self) -> Topic:
        name, count = self._plan.name, len(self._plan.source.partitions)
        if self._plan.target is None:
            topics.create(self._target, name, count)
        elif len(self._plan.target.partitions) < count:
            topics.add_partitions(self._target, name, count)
        return topics.get_with_leaders(self._target, name)

    def _begin(self, selection: str) -> Claim:
        # Only now, since a later run must keep a retention that was lifted.
        self._settings.adopt()
        starts = {partition: span.start for partition, span in self._plan.spans.items()}
        claim = Claim(self._plan.origin, selection, starts, dict(self.ends), self._target.retrying(self._producer_id))
        self._journal.add(self.topic, claim)
        return claim

    def _producer_id(self) -> int:
        answer = self._target.ask(InitProducerIdRequest(transactional_id=None))
        check(answer.error_code, f"get a producer id to write to topic '{self.topic.name}'")
        return answer.producer_id

    def _acceptable(self, received: Iterable[Received]) -> Iterator[Record]:
        needs_key = self._settings.is_compacted
        for _, record in received:
            if needs_key and record.key is None:
                self.keyless_count += 1
            else:
                self.has_seen_schema_ids = self.has_seen_schema_ids or any(schema_ids_of(record))
                yield record

    def _write(self, partition: int, records: Sequence[Record], bytes_before: int) -> int:
        """Returns the bytes that the partition has been given in all."""
        base_offset = self.ends[partition]
        # Since the sequence follows from the offset, the target takes only one batch for each place.
        sequence = (base_offset - self.claim.target_starts.get(partition, 0)) & SEQUENCE_MASK
        batch = build_batch(records, producer_id=self.claim.producer_id, producer_epoch=0, base_sequence=sequence)
        entry = Entry.of(records, self.claim, partition, base_offset, bytes_before + len(batch))
        self._settings.make_room((record.timestamp_ms for record in records), entry.total_bytes)
        self._journal.add(self.topic, entry)
        self._target.retrying(lambda: self._send(entry, batch))
        self.ends[partition] = entry.end_offset
        self.record_count += len(records)
        return entry.total_bytes

    def _send(self, entry: Entry, batch: bytearray) -> None:
        place = TopicPartition(self.topic.name, entry.partition)
        answer = produce_batch(self._target.leader(place), place, batch, self._target.timeout_ms)
        where = f"partition {place.partition} of the target's topic '{place.topic}'"
        if answer.error_code in _OVERTAKEN:
            raise ClientError(f"another copy has just written to {where}; when that has ended, copy again")
        check(answer.error_code, f"write to {where}", answer.error_message)
        if answer.base_offset != entry.base_offset:
            raise ClientError(f"something else writes to {where}; stop that, delete the topic there, and copy again")


def _in_batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    used_bytes = 0
    for record in records:
        size_bytes = size_at_most(record)
        if batch and used_bytes + size_bytes > TARGET_BATCH_BYTES:
            yield batch
            batch, used_bytes = [], 0
        batch.append(record)
        used_bytes += size_bytes
    if batch:
        yield batch
