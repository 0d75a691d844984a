"""The log machine on a cluster's node: the log also changes epoch, follows a leader through gaps, and is truncated."""

from kbroker_protocol.batch import read_header, write_header
from kbroker_protocol.markers import Marker, build_marker
from kbroker_storage.folders.log_manager import Identity, LogManager, LogSpec
from tests.storage.chores import cut
from tests.storage.disks import ORDERS, TOPIC_ID
from tests.storage.log_machine import FOLDERS, PLAIN, LogMachine


class ReplicaMachine(LogMachine):
    """With producers, it keeps the batches by which retention or compaction went, as a high watermark would.

    Without them, it truncates anywhere.
    """

    epoch = 0
    cleaned_end_offset = 0
    afresh_offset = None
    """Where the log may start afresh during this step."""

    def kinds_of_step(self):
        return [*super().kinds_of_step(), self.truncate, self.truncate, self.start_afresh]

    def log_agrees_with_model(self):
        super().log_agrees_with_model()
        self.epochs_agree_with_model()
        self.note_cleaning()

    def truncate(self):
        with self._step(operations=25):
            log, model = self.log, self.model
            lowest = self.cleaned_end_offset if len(self.producer_ids) > 1 else 0
            lowest = max(lowest, model.start_offset + 1)
            if lowest >= model.end_offset:
                return
            offset = self.random.randint(self.random.randint(lowest, model.end_offset - 1), model.end_offset - 1)
            ends = [header.last_offset + 1 for header, _ in log.batches(0)]
            ends += [segment.base_offset for segment in log.segments]
            end_offset = max(end for end in ends if end <= offset)
            if end_offset < model.start_offset:
                self._start_afresh(offset, end_offset)
                return
            model.allow_cut(end_offset, {record.offset for record in self._read()[0]})
            cut(log, offset)
            model.cut(end_offset)

    def start_afresh(self):
        with self._step(operations=30):
            if self.random.random() < 0.4:
                start_offset, end_offset = self.model.start_offset, self.model.end_offset
                offset = self.random.choice([start_offset, start_offset // 2, end_offset + 1, end_offset + 9])
                self._start_afresh(offset, offset)

    def epochs_agree_with_model(self):
        epochs, model = self.log.epochs, self.model
        assert epochs.latest == (model.batches[-1].epoch if model.batches else -1)
        for batch in model.batches:
            if batch.base_offset >= model.start_offset:
                assert epochs.epoch_at(batch.base_offset) == batch.epoch
        for epoch in range(max(0, self.epoch - 8), self.epoch + 2):
            assert epochs.end_of(epoch, model.end_offset) == model.epoch_end(epoch)

    def note_cleaning(self):
        if (cleaned := (self.log.segments[0].base_offset, self.log.progress.gaps_until_offset)) != self.cleaned:
            self.cleaned, self.cleaned_end_offset = cleaned, self.model.end_offset

    def _start_afresh(self, asked_offset, offset):
        self.afresh_offset = offset
        cut(self.log, asked_offset)
        self._note_afresh()

    def _note_afresh(self):
        self.model.start_afresh(self.afresh_offset)
        self.afresh_offset, self.cleaned_end_offset = None, 0

    def _accept_recovery(self):
        log = self.log
        if self.afresh_offset == log.log_start_offset == log.log_end_offset and log.epochs.latest == -1:
            self._note_afresh()
        self.afresh_offset = None
        assert not (self.logs.created_anew and self.model.synced_end), "a synced replica is lost"
        super()._accept_recovery()

    def _open_folders(self, topic_ids):
        self.logs = LogManager(FOLDERS, self.disk, max_open_files=4, replicated=True, with_metadata=False)
        self.logs.check_logs(topic_ids, self.journals)
        self.logs.set_identity(Identity("cluster", 1))
        self.log = self.logs.open_logs(dict.fromkeys(topic_ids, LogSpec(TOPIC_ID, self.config)), self.now_ms).get(
            ORDERS
        )

    def _record_topic(self):
        self.cleaned = (0, 0)
        if self.random.random() < 0.4:
            self.producer_ids = (PLAIN,)

    def _open_log(self):
        self._open_folders({ORDERS: TOPIC_ID})

    def _invent_batch(self, end_offset):
        batch = super()._invent_batch(end_offset + self.random.choice([0, 0, 0, 0, 1, 4]))
        self.is_following = batch.base_offset > end_offset or self.random.random() < 0.5
        self.epoch += self.random.choice([0, 0, 0, 0, 0, 1, 2])
        batch.epoch = self.epoch
        return batch

    def _store(self, batch):
        if not self.is_following:
            super()._store(batch)
            return
        if batch.committed is None:
            data = self._encode(batch)
        else:
            data = build_marker(batch.producer_id, 0, Marker(batch.committed, 0), self.now_ms)
        header = read_header(data)
        header.base_offset, header.leader_epoch = batch.base_offset, batch.epoch
        write_header(data, header)
        self.log.append_replicated(header, bytes(data), self.now_ms)
