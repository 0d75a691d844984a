"""A clean stop syncs all that was written, and waits for the drive as few times as it can."""

import errno
import os

import pytest

from kbroker_protocol.records import Record, build_batch
from kbroker_storage.disk import filesystem, system
from kbroker_storage.folders.log_manager import LogManager, LogSpec, TopicPartition
from kbroker_storage.log_config import LogConfig
from tests.storage.disks import NOW_MS, TOPIC_ID

PARTITIONS = 100


class Stop:
    """Notes each request to the system to sync something, by the file's number, and makes none."""

    def __init__(self, root, monkeypatch):
        self.root = root
        self.calls = []
        self.failing = None
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(system, "fsync", self.noting("fsync"))
        self.use(flush_drive=None, sync_whole_disk=lambda _: False)
        self._manager = LogManager([root], filesystem.FileSystem(), max_open_files=8)
        self._manager.open_metadata_log(LogConfig(), NOW_MS)
        for index in range(PARTITIONS):
            log = self._manager.create_log(TopicPartition("orders", index), LogSpec(TOPIC_ID, LogConfig()), NOW_MS)
            log.append(build_batch([Record(value=b"a", timestamp_ms=NOW_MS)]), 0, NOW_MS)
        self.needed = [root, *root.glob("orders-*"), *root.glob("orders-*/0*")]

    def use(self, **calls):
        for name, call in calls.items():
            self._monkeypatch.setattr(system, name, call)

    def noting(self, name):
        def call(descriptor):
            self.calls.append((name, system.fstat(descriptor).st_ino))
            if self.calls[-1] == self.failing:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return True

        return call

    def run(self):
        """Returns how many partitions stopped cleanly."""
        self.calls.clear()
        self._manager.close()
        return (self.root / "kbroker.clean-stop").read_text().count("orders-")

    def each_file_once(self):
        return sorted(("fsync", path.stat().st_ino) for path in self.needed)


@pytest.fixture
def stop(tmp_path, monkeypatch):
    return Stop(tmp_path, monkeypatch)


def test_each_file_and_folder_is_synced_once(stop):
    assert stop.run() == PARTITIONS
    assert sorted(stop.calls) == stop.each_file_once()
    assert len(stop.calls) == 4 * PARTITIONS + 1


def test_where_a_whole_disk_can_be_synced_that_is_the_only_sync(stop):
    stop.use(sync_whole_disk=stop.noting("syncfs"))
    assert stop.run() == PARTITIONS
    assert stop.calls == [("syncfs", stop.root.stat().st_ino)]


def test_as_on_macos_the_drive_is_flushed_once_after_every_file(stop):
    stop.use(flush_drive=stop.noting("flush"))
    assert stop.run() == PARTITIONS
    assert sorted(stop.calls[:-1]) == stop.each_file_once()
    assert stop.calls[-1][0] == "flush"


@pytest.mark.parametrize(
    ("call", "name", "clean_count"),
    [("fsync", f"orders-7/{0:020d}.log", PARTITIONS - 1), ("fsync", "", 0), ("flush", "", 0)],
)
def test_a_failed_sync_leaves_every_log_that_needed_it_to_be_checked(stop, call, name, clean_count):
    stop.use(flush_drive=stop.noting("flush"))
    stop.failing = (call, (stop.root / name).stat().st_ino)
    assert stop.run() == clean_count
