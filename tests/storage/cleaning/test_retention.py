import os

import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_protocol.markers import Marker
from kbroker_storage.cleaning.retention import expire_producers
from tests.storage.chores import InlinePacer, retain
from tests.storage.disks import NOW_MS, ORDERS

BATCH_BYTES = 170


@pytest.fixture
def disk(new_disk):
    """Ten records a millisecond apart, in segments of three."""
    disk = new_disk(segment_bytes=3 * BATCH_BYTES)
    disk.fill(10)
    return disk


def base_offsets(disk, suffix=".log"):
    return [int(path.stem) for path in disk.files(suffix)]


@pytest.mark.parametrize(("elapsed_ms", "start_offset"), [(102, 0), (103, 3), (109, 9)])
def test_a_segment_goes_once_its_newest_record_is_too_old(disk, elapsed_ms, start_offset):
    retain(disk.log, NOW_MS + elapsed_ms, retention_ms=100)
    assert disk.log.log_start_offset == base_offsets(disk)[0] == base_offsets(disk, ".index")[0] == start_offset
    assert disk.records_at(start_offset)[0].offset == start_offset
    with pytest.raises(KafkaError, match="OFFSET_OUT_OF_RANGE"):
        disk.records_at(start_offset - 1)


@pytest.mark.parametrize(("kept_bytes", "start_offset"), [(7 * BATCH_BYTES + 1, 0), (7 * BATCH_BYTES, 3), (1, 9)])
def test_a_segment_goes_once_the_others_reach_the_size_limit(disk, kept_bytes, start_offset):
    retain(disk.log, retention_bytes=kept_bytes)
    assert disk.log.log_start_offset == start_offset


@pytest.mark.parametrize("stop", ["close", "abandon"])
def test_an_emptied_log_keeps_its_end_offset_and_its_producers(disk, stop):
    disk.append(b"a", producer_id=1, producer_epoch=0, base_sequence=0)
    for _ in range(2):
        retain(disk.log, NOW_MS + 1000, retention_ms=100)
        getattr(disk.manager, stop)()
        disk.start()
    assert (disk.log.log_start_offset, disk.log.size_bytes, base_offsets(disk)) == (11, 0, [11])
    assert disk.append(b"a", producer_id=1, producer_epoch=0, base_sequence=0).duplicate


def test_a_jump_in_time_ages_only_the_segments_before_it(disk):
    retain(disk.log, time_at=lambda offset: NOW_MS + (1000 if offset < 6 else 0), retention_ms=100)
    assert disk.log.log_start_offset == 6


def test_a_segment_with_no_timestamps_ages_from_its_last_write(new_disk):
    disk = new_disk()
    disk.append(b"a", timestamp_ms=-1)
    os.utime(disk.files(".log")[0], (0, NOW_MS // 1000))
    retain(disk.log, NOW_MS + 100, retention_ms=100)
    assert disk.log.log_start_offset == 0
    retain(disk.log, NOW_MS + 101, retention_ms=100)
    assert disk.log.log_start_offset == 1


def test_a_log_start_inside_a_segment_survives_a_crash_once_synced(disk):
    disk.log.raise_start_offset(4)
    disk.sync()
    disk.manager.abandon()
    disk.start()
    assert disk.log.log_start_offset == disk.log.offset_for_time(0).offset == 4
    retain(disk.log)
    assert base_offsets(disk) == [3, 6, 9]


def test_retention_makes_room_on_a_full_disk(disk):
    disk.filesystem.free_bytes = 0
    retain(disk.log, retention_bytes=1)
    assert base_offsets(disk) == [9]


def test_a_clean_stop_syncs_a_log_start_that_a_killed_process_may_have_left_unsynced(disk):
    disk.log.roll(NOW_MS)
    disk.log.raise_start_offset(1)
    disk.sync()
    disk.manager.abandon()
    disk.start()
    assert disk.log.begin_closing_sync() is not None


def test_a_sync_under_way_does_not_miss_deleted_segments(disk):
    sync = disk.log.begin_sync()
    disk.filesystem.free_bytes = 0
    retain(disk.log, retention_bytes=1)
    disk.filesystem.synced.clear()
    sync.run()
    assert disk.files(".log")[-1] in disk.filesystem.synced


def test_retention_of_a_deleted_log_spares_a_new_one_of_the_same_name(disk):
    class ReplacingPacer(InlinePacer):
        async def off_loop(self, work):
            if len(old.segments) == 1:
                disk.manager.delete_log(old)()
                disk.log = disk.manager.create_log(ORDERS, disk.spec, NOW_MS)
                disk.append(b"new")
            return work()

    old = disk.log
    with pytest.raises(OSError, match="closed"):
        retain(old, pacer=ReplacingPacer(), retention_bytes=1)
    assert base_offsets(disk) == [0]


def test_an_idle_producer_is_forgotten_unless_its_transaction_is_open(new_disk):
    disk = new_disk()
    for producer_id in (1, 2, 3):
        disk.append(b"a", producer_id=producer_id, producer_epoch=0, base_sequence=0, transactional=producer_id > 1)
    disk.log.append_marker(3, 0, Marker(True, 0), 0, NOW_MS)
    disk.manager.close()
    disk.start()
    list(expire_producers(disk.log, 100, lambda offset: NOW_MS + (100 if offset < 3 else 99)))
    disk.manager.close()
    disk.start()
    assert list(disk.log.producers.by_id) == [2, 3]
