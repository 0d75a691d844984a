"""A pinned slice reads the same whatever becomes of its segment, or its reader is told."""

import contextlib

import pytest

from kbroker_protocol.records import Record, build_batch
from kbroker_storage.folders.log_manager import LogManager, LogSpec, TopicPartition
from kbroker_storage.folders.log_move import LogMove
from kbroker_storage.log_config import LogConfig
from tests.storage.chores import InlinePacer, compact, retain, run
from tests.storage.disks import NOW_MS, TOPIC_ID, WatchedFileSystem

MAX_OPEN_FILES = 4


class CountingFileSystem(WatchedFileSystem):
    def __init__(self):
        super().__init__()
        self.descriptors = set()

    def open(self, path, **options):
        self.descriptors.add(descriptor := super().open(path, **options))
        return descriptor

    def close(self, descriptor):
        self.descriptors.discard(descriptor)
        super().close(descriptor)


class Threads(InlinePacer):
    def holding_syncs(self, log):
        return contextlib.nullcontext()


class Reader:
    def __init__(self, log, max_bytes=10**6):
        self.slice = log.read(0, max_bytes, at_least_one=True, end_offset=log.log_end_offset)
        self.expected = bytes(self.slice)
        self.cuts = []
        self.slice.pin(self.cuts.append)

    def reads_on(self):
        return not self.cuts and bytes(self.slice) == self.expected


@pytest.fixture
def filesystem():
    return CountingFileSystem()


@pytest.fixture
def logs(tmp_path, filesystem):
    logs = LogManager([tmp_path / "a", tmp_path / "b"], filesystem, max_open_files=MAX_OPEN_FILES)
    logs.open_metadata_log(LogConfig(), NOW_MS)
    logs.open_logs({}, NOW_MS)
    yield logs
    logs.abandon()
    assert not filesystem.descriptors


def new_log(logs, partition=0, value=b"value"):
    log = logs.create_log(TopicPartition("orders", partition), LogSpec(TOPIC_ID, LogConfig()), NOW_MS)
    for _ in range(3):
        log.append(build_batch([Record(b"key", value, timestamp_ms=NOW_MS)]), 0, NOW_MS)
    return log


def expire(logs, log):
    retain(log, NOW_MS + 10, retention_ms=1)
    assert log.log_start_offset == 3


def clean(logs, log):
    size_bytes = log.size_bytes
    log.roll(NOW_MS)
    compact(log, min_dirty_ratio=0)
    assert log.size_bytes < size_bytes


def delete_and_create_again(logs, log):
    logs.delete_log(log)()
    new_log(logs, value=b"other")


def move(logs, log):
    [elsewhere] = set(logs.folders) - {logs.homes[log].data_folder}
    run(LogMove(logs, log, elsewhere).run(Threads()))
    assert log.folder.startswith(elsewhere.path)


@pytest.mark.parametrize("change", [expire, clean, delete_and_create_again, move])
def test_a_pinned_slice_outlasts_a_change_to_its_log(logs, change):
    log = new_log(logs)
    reader = Reader(log)
    new_log(logs, 1), new_log(logs, 2)  # they take its descriptor
    change(logs, log)
    new_log(logs, 3), new_log(logs, 4)
    assert reader.reads_on()


def test_pins_keep_within_the_bound_and_the_longest_deleted_file_goes_first(logs, filesystem):
    pinned = {log: Reader(log) for log in [new_log(logs, partition) for partition in range(10)]}
    readers = list(pinned.values())
    for log in list(pinned)[:2]:
        logs.delete_log(log)()
    assert all(reader.reads_on() for reader in readers)
    assert len(filesystem.descriptors) <= MAX_OPEN_FILES
    logs.delete_log(list(pinned)[2])()
    assert "raise ulimit -n" in readers[0].cuts[0]
    assert all(reader.reads_on() for reader in readers[1:])


def test_truncation_cuts_only_the_readers_of_what_it_takes(logs):
    log = new_log(logs)
    of_first, of_all, finished = Reader(log, max_bytes=1), Reader(log), Reader(log)
    finished.slice.unpin()
    log.segments[0].file.truncate(len(of_first.slice))
    assert of_first.reads_on()
    assert (len(of_all.cuts), len(finished.cuts)) == (1, 0)
