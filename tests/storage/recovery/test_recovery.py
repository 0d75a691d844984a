import os
import random

import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_storage.errors import DataFolderError
from tests.storage.disks import NOW_MS, overwrite

BATCH_BYTES = 170


@pytest.mark.parametrize("stop", ["close", "abandon"])
@pytest.mark.parametrize("kept_bytes", [1, 12, 60, 61, 100, BATCH_BYTES - 1])
def test_a_torn_tail_is_dropped_unless_it_had_been_synced(new_disk, stop, kept_bytes, caplog):
    disk = new_disk()
    values = disk.fill(4)
    getattr(disk.manager, stop)()
    os.truncate(disk.files(".log")[0], 3 * BATCH_BYTES + kept_bytes)
    disk.start()
    assert disk.append(b"next").base_offset == 3
    assert disk.values() == [*values[:3], b"next"]
    assert [path.stat().st_size for path in disk.files(".cut")] == ([kept_bytes] if stop == "close" else [])
    assert bool(caplog.records) == (stop == "close"), "only after a crash is it to be expected"


@pytest.mark.parametrize("batch_number", [1, 3], ids=["middle", "last"])
@pytest.mark.parametrize("at", [3, 9, 16, 100], ids=["offset", "length", "magic", "record"])
def test_what_follows_damage_is_kept_beside_the_log_and_reported(new_disk, batch_number, at, caplog):
    disk = new_disk(segment_bytes=4 * BATCH_BYTES)
    values = disk.fill(6)
    disk.manager.abandon()
    first, second = disk.files(".log")
    position = batch_number * BATCH_BYTES
    overwrite(first, position + at, b"\x55")
    cut_off = [first.read_bytes()[position:], second.read_bytes()]
    disk.start()
    assert disk.values() == values[:batch_number]
    assert [path.read_bytes() for path in disk.files(".cut")] == cut_off
    assert f"{first.as_posix()} is damaged at byte {position}" in caplog.text


def test_a_segment_after_lost_records_is_set_aside_rather_than_leave_a_hole(new_disk):
    disk = new_disk(segment_bytes=4 * BATCH_BYTES)
    values = disk.fill(6)
    disk.manager.abandon()
    os.truncate(disk.files(".log")[0], 2 * BATCH_BYTES)
    disk.start()
    assert disk.values() == values[:2]
    assert len(disk.files(".cut")) == 1


def test_a_start_after_a_clean_stop_reads_no_segment_or_index(new_disk):
    disk = new_disk(segment_bytes=1000)
    disk.fill(50)
    for _ in range(2):
        disk.manager.close()
        disk.start()
    assert (disk.filesystem.read_bytes, disk.log.log_end_offset) == (0, 50)


def test_a_journal_is_read_once_for_its_check_and_its_replay(new_disk):
    disk = new_disk()
    disk.fill(50)
    disk.manager.close()
    disk.filesystem.read_bytes = 0
    disk.start(is_journal=True)
    assert len(list(disk.log.replay())) == 50
    assert disk.filesystem.read_bytes == disk.log.size_bytes
    disk.manager.close()
    disk.start(is_journal=True)
    disk.fill(1)
    assert len(list(disk.log.replay())) == 51


def test_a_start_after_a_crash_checks_only_the_segments_since_the_last_sync(new_disk):
    disk = new_disk(segment_bytes=1000)
    disk.fill(101)
    disk.sync()
    disk.manager.abandon()
    disk.start()
    assert disk.log.log_end_offset == 101
    assert 0 < disk.filesystem.read_bytes < 1000


@pytest.mark.parametrize("suffix", [".index", ".timeindex"])
@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda path: path.unlink(), id="missing"),
        pytest.param(lambda path: os.truncate(path, 0), id="empty"),
        pytest.param(lambda path: os.truncate(path, 24), id="short"),
        pytest.param(lambda path: os.truncate(path, 29), id="torn"),
        pytest.param(lambda path: os.truncate(path, 2400), id="padded"),
        pytest.param(lambda path: overwrite(path, 24, random.Random(1).randbytes(48)), id="garbled"),
        pytest.param(lambda path: path.write_bytes(random.Random(2).randbytes(240)), id="garbage"),
    ],
)
def test_a_damaged_index_never_gives_a_wrong_answer(new_disk, suffix, damage):
    disk = new_disk(segment_bytes=30 * BATCH_BYTES, index_interval_bytes=200)
    disk.fill(55)
    disk.manager.close()
    for path in disk.files(suffix):
        damage(path)
    disk.start()
    disk.fill(2)
    for offset in reversed(range(57)):
        assert disk.records_at(offset, 1)[0].offset == offset
        assert disk.log.offset_for_time(NOW_MS + offset).offset == offset


def test_damage_in_a_synced_segment_is_reported_by_whoever_meets_it(new_disk):
    disk = new_disk(segment_bytes=4 * BATCH_BYTES)
    disk.fill(6)
    disk.manager.close()
    overwrite(disk.files(".log")[0], 2 * BATCH_BYTES + 16, b"\x55")
    disk.start()
    place = f"0.log is damaged at byte {2 * BATCH_BYTES}"
    with pytest.raises(KafkaError, match=f"KAFKA_STORAGE_ERROR.*{place}"):
        disk.records_at(3)
    with pytest.raises(DataFolderError, match=place):
        disk.values()
    assert [record.offset for record in disk.records_at(4)] == [4, 5]
