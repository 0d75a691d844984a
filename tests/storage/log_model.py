"""What a partition must hold, kept as a list of everything that was written to it."""

import msgspec

from kbroker_protocol.records import Record


class Batch(msgspec.Struct):
    """A marker has one record, which is never shown, and says in `committed` how it ends its transaction."""

    records: list[Record]
    producer_id: int = -1
    base_sequence: int = -1
    transactional: bool = False
    committed: bool | None = None
    epoch: int = 0

    @property
    def base_offset(self):
        return self.records[0].offset

    @property
    def end_offset(self):
        return self.records[-1].offset + 1


class LogModel:
    def __init__(self):
        self.batches = []
        self.start_offset = 0
        self.acknowledged_end = 0
        self.synced_start = 0
        self.synced_end = 0
        self.first_compacted_ms = {}
        """By offset, when compaction first had the chance to see each record."""
        self.compacted_before_cut = set()
        """The offsets that compaction dropped for the sake of records that a truncation may then have taken."""

    @property
    def end_offset(self):
        return self.batches[-1].end_offset if self.batches else self.start_offset

    def records(self):
        data = (batch for batch in self.batches if batch.committed is None)
        return {record.offset: record for batch in data for record in batch.records}

    def last_batch_of(self, producer_id):
        own = (batch for batch in reversed(self.batches) if batch.producer_id == producer_id)
        return next((batch for batch in own if batch.committed is None), None)

    def transactions(self):
        """The last stable offset, and the offsets of the records that were aborted."""
        pending, aborted = {}, set()
        for batch in self.batches:
            if batch.committed is not None:
                offsets = pending.pop(batch.producer_id, [])
                aborted.update([] if batch.committed else offsets)
            elif batch.transactional:
                pending.setdefault(batch.producer_id, []).extend(record.offset for record in batch.records)
        first_open = min((offsets[0] for offsets in pending.values()), default=self.end_offset)
        return max(first_open, self.start_offset), aborted

    def note_sync(self, start_offset, end_offset):
        self.synced_start = max(self.synced_start, start_offset)
        self.synced_end = max(self.synced_end, end_offset)

    def note_compaction(self, now_ms):
        self.first_compacted_ms = dict.fromkeys(range(self.end_offset), now_ms) | self.first_compacted_ms

    def allow_cut(self, end_offset, stored_offsets):
        """From now on the log may end there."""
        self.acknowledged_end = min(self.acknowledged_end, end_offset)
        self.synced_end = min(self.synced_end, end_offset)
        self.compacted_before_cut = set(self.records()) - stored_offsets

    def cut(self, end_offset):
        self.batches = [batch for batch in self.batches if batch.end_offset <= end_offset]
        self.compacted_before_cut = {offset for offset in self.compacted_before_cut if offset < end_offset}

    def start_afresh(self, offset):
        self.cut(0)
        self.first_compacted_ms = {}
        self.start_offset = self.acknowledged_end = offset
        self.synced_start = self.synced_end = offset if self.synced_end else 0

    def epoch_end(self, epoch):
        live = [batch for batch in self.batches if batch.base_offset > self.start_offset]
        live[:0] = [batch for batch in self.batches if batch.base_offset <= self.start_offset][-1:]
        end_offset = next((batch.base_offset for batch in live if batch.epoch > epoch), self.end_offset)
        found = max((batch.epoch for batch in live if batch.epoch <= epoch), default=epoch)
        return found, max(end_offset, self.start_offset)

    def accept_recovery(self, start_offset, end_offset, first_stored_offset, *, lost_power):
        """Checks that the log came back no shorter than it had to, and goes on from where it is."""
        assert (self.synced_end if lost_power else self.acknowledged_end) <= end_offset, "the log's end went back"
        assert self.synced_start <= start_offset, "deleted records came back"
        if lost_power and not self.synced_end:
            # Until a log's first sync, a power loss can take its first segment and spare a later one.
            self.batches = [batch for batch in self.batches if batch.base_offset >= first_stored_offset]
        else:
            assert start_offset <= self.start_offset, "the log lost its oldest records"
        self.cut(end_offset)
        self.start_offset, self.acknowledged_end = start_offset, end_offset
        assert end_offset == self.end_offset, "the log ends where no batch did"

    def check_records(self, stored, committed, now_ms, delete_retention_ms):
        """`stored` and `committed` are what the two isolation levels read from the log's start."""
        written = self.records()
        stable_offset, aborted = self.transactions()
        offsets = [record.offset for record in stored]
        assert offsets == sorted(set(offsets)), "records are repeated or out of order"
        assert stored == [written.get(offset) for offset in offsets], "a record is not the one that was written"
        settled = [offset for offset in written if self.start_offset <= offset < stable_offset]
        assert committed == [written[offset] for offset in settled if offset in offsets and offset not in aborted]

        newest = {written[offset].key: offset for offset in settled if offset not in aborted}
        for offset in set(written) - set(offsets) - set(range(self.start_offset)) - self.compacted_before_cut:
            record = written[offset]
            assert offset in self.first_compacted_ms, f"{record} is lost"
            assert offset < stable_offset, f"{record} was compacted behind an open transaction"
            if offset not in aborted and newest[record.key] == offset:
                assert record.value is None, f"{record}, the newest of its key, is lost"
                assert now_ms >= self.first_compacted_ms[offset] + delete_retention_ms, f"{record} went too soon"
                assert all(other.key != record.key for other in committed), f"{record} went, and its key is back"
