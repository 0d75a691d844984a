import os

import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_protocol.records import Record, build_batch
from kbroker_storage.errors import DataFolderError
from tests.storage.chores import compact, retain
from tests.storage.disks import NOW_MS, overwrite

BATCH_BYTES = 170


@pytest.fixture
def disk(new_disk):
    """Stopped cleanly, with segments that begin at 0, 4 and 8."""
    disk = new_disk(segment_bytes=4 * BATCH_BYTES)
    disk.fill(10)
    disk.manager.close()
    return disk


def consume(disk, offset, max_bytes):
    """Returns the offsets that a consumer gets, and the error that stops it."""
    offsets = []
    try:
        while records := disk.records_at(offsets[-1] + 1 if offsets else offset, max_bytes):
            offsets += [record.offset for record in records]
    except KafkaError as error:
        return offsets, str(error)
    return offsets, None


@pytest.mark.parametrize("max_bytes", [1, 3 * BATCH_BYTES + 1, 10**6])
@pytest.mark.parametrize("at", [0, 7, 9, 16, 26, 100], ids=["far", "offset", "length", "magic", "count", "record"])
def test_a_consumer_gets_what_precedes_damage_and_then_its_place(disk, at, max_bytes, caplog):
    path = disk.files(".log")[0]
    overwrite(path, 2 * BATCH_BYTES + at, b"\x03")
    damaged = path.read_bytes()
    disk.start()
    place = f"{path.as_posix()} is damaged at byte {2 * BATCH_BYTES}"
    for _ in range(2):
        offsets, error = consume(disk, 0, max_bytes)
        assert offsets == [0, 1]
        assert "KAFKA_STORAGE_ERROR" in error
        assert place in error
    assert place in caplog.text
    assert consume(disk, 4, max_bytes) == (list(range(4, 10)), None)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    "lose",
    [
        pytest.param(lambda paths: os.truncate(paths[0], 3 * BATCH_BYTES), id="a tail"),
        pytest.param(lambda paths: os.truncate(paths[1], 0), id="a segment's content"),
        pytest.param(lambda paths: paths[1].unlink(), id="a segment"),
    ],
)
@pytest.mark.parametrize("max_bytes", [1, 10**6])
def test_lost_batches_are_not_passed_over_as_if_compacted(disk, lose, max_bytes):
    lose(disk.files(".log"))
    disk.start()
    offsets, error = consume(disk, 0, max_bytes)
    assert offsets in ([0, 1, 2], [0, 1, 2, 3])
    assert "is damaged at byte" in error
    with pytest.raises(DataFolderError, match="is damaged at byte"):
        disk.values()


def test_old_bytes_are_checked_once_and_new_ones_never(disk):
    disk.start()
    disk.fill(4)

    def bytes_read_to_find(offset):
        disk.filesystem.read_bytes = 0
        disk.log.read(offset, 10**6, at_least_one=True, end_offset=14)
        return disk.filesystem.read_bytes

    assert bytes_read_to_find(0) >= 4 * BATCH_BYTES
    assert bytes_read_to_find(0) == 0
    assert bytes_read_to_find(12) == 0


def test_damage_that_hides_timestamps_does_not_hasten_retention(disk):
    path = disk.files(".log")[0]
    overwrite(path, BATCH_BYTES + 16, b"\x03")
    os.utime(path, (0, NOW_MS // 1000 + 1))
    disk.files(".timeindex")[0].unlink()
    disk.start()
    retain(disk.log, NOW_MS + 102, retention_ms=100)
    assert path.exists()


def test_damaged_progress_stops_the_start_rather_than_bring_records_back(disk):
    (disk.folder / "kbroker.progress").write_text("{")
    with pytest.raises(DataFolderError, match=r"kbroker\.progress is damaged"):
        disk.start()


@pytest.mark.parametrize(
    ("which", "warning"), [(0, "has no segment before offset 4"), (-1, "ended at offset 10 when the broker stopped")]
)
def test_a_lost_first_or_last_segment_is_reported_once(disk, which, warning, caplog):
    disk.files(".log")[which].unlink()
    for _ in range(2):
        disk.start()
        disk.manager.close()
    assert caplog.text.count(warning) == 1


def test_compaction_keeps_off_a_clean_segment_that_recovery_has_made_the_active_one(new_disk):
    disk = new_disk(compact=True)
    for key, value in [(b"a", None), (b"b", b"b"), (b"c", b"c")]:
        disk.log.append(build_batch([Record(key, value, timestamp_ms=NOW_MS)]), 0, NOW_MS)
    disk.log.roll(NOW_MS)
    compact(disk.log, delete_retention_ms=1)
    disk.manager.abandon()
    for path in disk.files(".snapshot"):
        path.unlink()
    first = disk.files(".log")[0]
    overwrite(first, first.stat().st_size - 2, b"\x55")
    disk.start()
    compact(disk.log, NOW_MS + 1)
    disk.log.append(build_batch([Record(b"d", b"d", timestamp_ms=NOW_MS)]), 0, NOW_MS)
    assert disk.values()[-2:] == [b"b", b"d"]


@pytest.mark.parametrize(("position", "is_fetched"), [(16, False), (BATCH_BYTES + 100, True)], ids=["header", "record"])
def test_new_records_are_not_put_behind_known_damage(disk, position, is_fetched):
    overwrite(disk.files(".log")[-1], position, b"\x55")
    disk.start()
    if is_fetched:
        assert "is damaged" in consume(disk, 8, 10**6)[1]
    disk.fill(2)
    disk.sync()
    disk.manager.abandon()
    disk.start()
    assert consume(disk, 10, 10**6) == ([10, 11], None)
