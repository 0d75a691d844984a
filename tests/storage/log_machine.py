"""A state machine that does to one log all that a broker does, and stops it at any file operation.

After every step the log is read back and compared with the model. Wherever a broker would serve requests, as in the
middle of a sync, a compaction or a move, more is appended.
"""

from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import PurePath
from random import Random

from kbroker_protocol.batch import split_batches
from kbroker_protocol.compression import Compression
from kbroker_protocol.markers import Marker, read_marker
from kbroker_protocol.records import Record, build_batch, read_records
from kbroker_storage.folders.log_manager import Identity, LogManager, LogSpec
from kbroker_storage.folders.log_move import LogMove
from kbroker_storage.log_config import LogConfig
from tests.storage.chores import InlinePacer, compact, retain, run
from tests.storage.disks import NOW_MS, ORDERS, TOPIC_ID
from tests.storage.log_model import Batch, LogModel
from tests.storage.memory_disk import MemoryDisk, Stopped

FOLDERS = [PurePath("/in-memory/a"), PurePath("/in-memory/b")]
PLAIN, IDEMPOTENT, TRANSACTIONAL = -1, 1, (2, 3)
DELETE_RETENTION_MS = 20
# A pass with room for three keys gains a few offsets. On a longer log, more than that would be appended during each.
BUSY_UNTIL_OFFSET = 400
STEPS_PER_HISTORY = 40


class BusyPacer(InlinePacer):
    def __init__(self, machine):
        super().__init__(machine.perhaps_append)
        self._model = machine.model
        self._random = machine.random

    async def sync(self, log):
        covered = log.log_start_offset, log.log_end_offset
        assert await super().sync(log)
        self._model.note_sync(*covered)
        return True

    @asynccontextmanager
    async def holding_syncs(self, log):
        if self._random.random() < 0.5:
            await self.sync(log)
        yield


class LogMachine:
    """A seed decides the whole history.

    Hypothesis does not drive it: the steps that its state machines take depend on which modules have been imported.
    """

    new_disk = MemoryDisk
    journals = ()
    producer_ids = (PLAIN, PLAIN, IDEMPOTENT, *TRANSACTIONAL)

    def __init__(self, seed):
        self.random = Random(seed)

    def run_history(self):
        """Each history leaves out some kinds of step, so that the others come in longer runs."""
        self.create(is_compacted=self.random.random() < 0.5)
        steps = self.kinds_of_step()
        steps = [self.append, *self.random.sample(steps, self.random.randint(2, len(steps)))]
        for step in self.random.choices(steps, k=STEPS_PER_HISTORY):
            step()
            self.log_agrees_with_model()

    def kinds_of_step(self):
        steps = [self.roll, self.sync, self.delete_records, self.apply_retention, self.move]
        return [*steps, self.stop_cleanly, self.crash, *[self.compact] * self.config.compact]

    def create(self, is_compacted):
        self.disk = self.new_disk()
        self.model = LogModel()
        self.now_ms = NOW_MS
        segment_bytes = self.random.choice([200, 400, 1000])
        self.config = LogConfig(compact=is_compacted, segment_bytes=segment_bytes, index_interval_bytes=100)
        self._keep_trying(partial(self._open_folders, {}))
        self.log = self.logs.create_log(ORDERS, LogSpec(TOPIC_ID, self.config), self.now_ms)
        self._record_topic()

    def append(self):
        with self._step(operations=20):
            for _ in range(self.random.randint(1, 8)):
                self._append_one()

    def roll(self):
        with self._step(operations=3):
            self.log.roll(self.now_ms)

    def sync(self):
        with self._step(operations=20):
            run(BusyPacer(self).sync(self.log))

    def delete_records(self):
        with self._step(operations=20):
            start = self.model.start_offset
            self.model.start_offset = self.random.randint(start, self.random.randint(start, self.model.end_offset))
            self.log.raise_start_offset(self.model.start_offset)
            run(BusyPacer(self).sync(self.log))

    def apply_retention(self):
        with self._step(operations=40):
            cutoff_ms = self.now_ms - self.random.randrange(100)
            young = [record.offset for record in self._read()[0] if record.timestamp_ms >= cutoff_ms]
            try:
                retain(self.log, self.now_ms, pacer=BusyPacer(self), retention_ms=self.now_ms - cutoff_ms)
            finally:
                self.model.start_offset = self.log.log_start_offset
                assert all(offset >= self.model.start_offset for offset in young), "retention took a young record"

    def compact(self):
        with self._step(operations=20 + 25 * len(self.log.segments)):
            for _ in range(self.random.randrange(6)):
                self._append_one()
            self.now_ms += self.random.choice([0, DELETE_RETENTION_MS])
            now_ms = self.now_ms
            try:
                settings = {"min_dirty_ratio": 0, "delete_retention_ms": DELETE_RETENTION_MS}
                settings["key_memory_bytes"] = self.random.choice([600, 10**6])
                compact(self.log, now_ms, pacer=BusyPacer(self), **settings)
            finally:
                self.model.note_compaction(now_ms)

    def move(self):
        with self._step(operations=40 + 4 * len(self.log.files.names())):
            [elsewhere] = set(self.logs.folders) - {self.logs.homes[self.log].data_folder}
            run(LogMove(self.logs, self.log, elsewhere, caught_up_bytes=100).run(BusyPacer(self)))
            assert self.log.folder == f"{elsewhere.path}/{ORDERS}"

    def stop_cleanly(self):
        with self._step(operations=30):
            self.logs.close()
            self.model.note_sync(self.model.start_offset, self.model.end_offset)
            raise Stopped

    def crash(self):
        with self._step(operations=1):
            raise Stopped

    def log_agrees_with_model(self):
        log, model = self.log, self.model
        assert (log.log_start_offset, log.log_end_offset) == (model.start_offset, model.end_offset)
        assert log.stable_offset == model.transactions()[0]
        stored, committed = self._read()
        model.check_records(stored, committed, self.now_ms, DELETE_RETENTION_MS)
        if stored:
            timestamp_ms = self.random.choice(stored).timestamp_ms
            first = next(record for record in stored if record.timestamp_ms >= timestamp_ms)
            assert log.offset_for_time(timestamp_ms).offset <= first.offset  # a marker may come before it
        for producer_id in (IDEMPOTENT, *TRANSACTIONAL):
            if (last := model.last_batch_of(producer_id)) and last.base_offset >= model.start_offset:
                retry = log.append(self._encode(last), 0, self.now_ms)
                assert (retry.duplicate, retry.base_offset) == (True, last.base_offset), "a retry was stored again"

    def perhaps_append(self):
        if self.random.random() < 0.15 and self.model.end_offset < BUSY_UNTIL_OFFSET:
            self._append_one()

    @contextmanager
    def _step(self, operations):
        """Often the process stops part of the way through. The step takes about this many file `operations`."""
        self._perhaps_stop_within(operations)
        try:
            yield
        except Stopped:
            self.has_lost_power = False
            self._reboot()
            self._keep_trying(self._open_log)
            self._accept_recovery()
        self.disk.operations_left = None

    def _accept_recovery(self):
        offsets = self.log.log_start_offset, self.log.log_end_offset, self.log.segments[0].base_offset
        self.model.accept_recovery(*offsets, lost_power=self.has_lost_power)

    def _keep_trying(self, start):
        """Start-up is no safer from a crash than anything else."""
        while True:
            self._perhaps_stop_within(20)
            try:
                start()
                self.disk.operations_left = None
                return
            except Stopped:
                self._reboot()

    def _perhaps_stop_within(self, operations):
        disk = self.disk
        disk.counts_only_syncs = self.random.random() < 0.5
        limit = operations // 3 + 1 if disk.counts_only_syncs else operations
        disk.operations_left = self.random.randrange(limit) if self.random.random() < 0.6 else None

    def _reboot(self):
        if self.random.random() < 0.6:
            self.disk.lose_power(self.random)
            self.has_lost_power = True
        else:
            self.disk.restart_process()

    def _open_folders(self, topic_ids):
        self.logs = LogManager(FOLDERS, self.disk, max_open_files=4)
        self.logs.check_logs(topic_ids, self.journals)
        self.logs.set_identity(Identity("cluster", 1))
        self.metadata = self.logs.open_metadata_log(LogConfig(), self.now_ms)

    def _record_topic(self):
        self.metadata.append_own(build_batch([Record()]), 0, self.now_ms)
        run(InlinePacer().sync(self.metadata))

    def _open_log(self):
        self._open_folders({ORDERS: TOPIC_ID})
        assert self.metadata.log_end_offset == 1, "the topic's record is lost"
        self.log = self.logs.open_logs({ORDERS: LogSpec(TOPIC_ID, self.config)}, self.now_ms)[ORDERS]

    def _append_one(self):
        self.now_ms += 1
        batch = self._invent_batch(self.model.end_offset)
        self.model.batches.append(batch)
        self._store(batch)
        self.model.acknowledged_end = batch.end_offset

    def _store(self, batch):
        if batch.committed is None:
            result = self.log.append(self._encode(batch), batch.epoch, self.now_ms)
        else:
            result = self.log.append_marker(batch.producer_id, 0, Marker(batch.committed, 0), batch.epoch, self.now_ms)
        assert (result.duplicate, result.base_offset) == (False, batch.base_offset)

    def _invent_batch(self, end_offset):
        random = self.random
        producer_id = random.choice(self.producer_ids)
        if producer_id in TRANSACTIONAL and random.random() < 0.6:
            return Batch([Record(offset=end_offset)], producer_id, committed=random.random() < 0.5)
        records = [
            Record(b"%d" % random.randrange(6), random.choice([None, *[random.randbytes(8)] * 3]), (), stamp_ms, offset)
            for offset in range(end_offset, end_offset + random.randint(1, 3))
            for stamp_ms in [self.now_ms - random.randrange(5)]
        ]
        if producer_id == PLAIN:
            return Batch(records)
        last = self.model.last_batch_of(producer_id)
        sequence = last.base_sequence + len(last.records) if last else 0
        return Batch(records, producer_id, sequence, producer_id in TRANSACTIONAL)

    def _encode(self, batch):
        return build_batch(
            batch.records,
            compression=self.random.choice([Compression.NONE, Compression.GZIP]),
            producer_id=batch.producer_id,
            producer_epoch=-1 if batch.producer_id == PLAIN else 0,
            base_sequence=batch.base_sequence,
            transactional=batch.transactional,
        )

    def _read(self):
        """Fetches as a consumer does. Returns all the records, and those that read_committed lets through."""
        log, stored, committed = self.log, [], []
        offset = log.log_start_offset
        fetch = partial(log.read, at_least_one=True, end_offset=log.log_end_offset)
        while found := fetch(offset, self.random.choice([1, 300, 10**6])):
            batches = list(split_batches(bytes(found)))
            aborts = sorted(log.aborted_transactions(offset, batches[-1][0].last_offset + 1), key=lambda it: -it[1])
            aborting = set()
            for header, data in batches:
                while aborts and aborts[-1].first_offset <= header.last_offset:
                    aborting.add(aborts.pop().producer_id)
                if not header.is_control:
                    records = [record for record in read_records(data) if record.offset >= offset]
                    stored += records
                    if header.base_offset < log.stable_offset and header.producer_id not in aborting:
                        committed += [record for record in records if record.offset < log.stable_offset]
                elif header.record_count and not read_marker(data).committed:
                    aborting.discard(header.producer_id)
            offset = batches[-1][0].last_offset + 1
        return stored, committed
