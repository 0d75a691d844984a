import random
import socket

import pytest
from msgspec.structs import replace

from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.records import Record, build_batch
from tests.storage.disks import NOW_MS
from tests.support.systems import needs_posix


def base_offsets(disk):
    return [int(path.stem) for path in disk.files(".log")]


@pytest.mark.parametrize("seed", range(3))
def test_reads_agree_with_a_list_of_batches_through_rolls_stops_and_crashes(new_disk, seed):
    rng = random.Random(seed)
    disk = new_disk(segment_bytes=rng.choice([3000, 60_000]), index_interval_bytes=rng.choice([0, 300]))
    batches, stamps = [], []
    for _ in range(250):
        records = [
            Record(value=bytes(rng.randrange(200)), timestamp_ms=NOW_MS + len(stamps) + rng.randrange(-50, 50))
            for _ in range(rng.randint(1, 4))
        ]
        batch = build_batch(records, compression=rng.choice([Compression.NONE, Compression.LZ4]))
        assert disk.log.append(batch, 0, NOW_MS).base_offset == len(stamps)
        stamps += [record.timestamp_ms for record in records]
        batches.append((len(stamps) - len(records), len(stamps) - 1, bytes(batch)))
        if rng.random() < 0.05:
            disk.sync()
        if rng.random() < 0.03:
            rng.choice([disk.manager.close, disk.manager.abandon])()
            disk.start()

        offset = rng.choice([rng.randrange(len(stamps)), batches[-1][0]])
        max_bytes, end_offset = rng.randrange(3000), rng.choice([len(stamps), rng.randint(0, len(stamps))])
        at_least_one = rng.random() < 0.5
        onward = [entry for entry in batches if entry[1] >= offset]
        segment_end = min((base for base in base_offsets(disk) if base > offset), default=len(stamps))
        expected = b""
        for _, last_offset, data in onward:
            fits = len(expected + data) <= max_bytes or (at_least_one and not expected)
            if last_offset >= min(end_offset, segment_end) or not fits:
                break
            expected += data
        found = disk.log.read(offset, max_bytes, at_least_one=at_least_one, end_offset=end_offset)
        assert (found if found is None else bytes(found)) == (expected or None)
        assert disk.log.bytes_after(offset) == sum(len(data) for _, _, data in onward)

        wanted_ms = NOW_MS + rng.randrange(-60, len(stamps) + 60)
        first = disk.log.offset_for_time(wanted_ms)
        assert (first and first.offset) == next((i for i, stamp in enumerate(stamps) if stamp >= wanted_ms), None)
        assert disk.log.offset_of_max_timestamp().offset == stamps.index(max(stamps))


def test_reading_at_the_end_finds_nothing_and_beyond_it_is_out_of_range(new_disk):
    disk = new_disk()
    assert disk.log.offset_of_max_timestamp() is None
    disk.fill(2)
    assert disk.records_at(2) == []
    for offset in (-1, 3):
        with pytest.raises(KafkaError, match="OFFSET_OUT_OF_RANGE"):
            disk.records_at(offset)


def test_a_look_up_reads_little_of_a_long_segment(new_disk):
    disk = new_disk()
    disk.fill(5000)
    for offset in (17, 2500, 4990):
        disk.filesystem.read_bytes = 0
        assert disk.records_at(offset, 1)[0].offset == offset
        assert disk.log.offset_for_time(NOW_MS + offset).offset == offset
        assert disk.filesystem.read_bytes < disk.log.size_bytes / 20


@needs_posix("partial send: a socket takes all or nothing")
def test_a_slice_sends_what_the_socket_takes_and_reads_the_rest(new_disk):
    disk = new_disk()
    disk.append(random.Random(0).randbytes(900_000))
    found = disk.log.read(0, 10**6, at_least_one=True, end_offset=1)
    sender, receiver = socket.socketpair()
    with sender, receiver, receiver.makefile("rb") as stream:
        sender.setblocking(False)
        sent_bytes = found.send_to(sender.fileno())
        assert 0 < sent_bytes < len(found)
        assert found.send_to(sender.fileno()) == 0
        assert stream.read(sent_bytes) + found.read_from(sent_bytes) == bytes(found)


def test_a_segment_rolls_by_the_age_of_its_first_record_even_across_a_restart(new_disk):
    disk = new_disk(segment_ms=1000)
    disk.append(b"a", timestamp_ms=5000)
    disk.manager.close()
    disk.start()
    for timestamp_ms in (6000, 6001, 7001):
        disk.append(b"b", timestamp_ms=timestamp_ms)
    assert base_offsets(disk) == [0, 2]


def test_a_segment_without_timestamps_rolls_by_the_clock(new_disk):
    disk = new_disk(segment_ms=1000)
    for elapsed_ms in (0, 1000, 1001):
        disk.append(b"a", timestamp_ms=-1, now_ms=NOW_MS + elapsed_ms)
    assert base_offsets(disk) == [0, 2]


def test_a_segment_rolls_before_its_indexes_outgrow_their_limit(new_disk):
    disk = new_disk(segment_index_bytes=48, index_interval_bytes=0)
    disk.fill(20)
    disk.manager.close()
    assert max(path.stat().st_size for path in disk.files("index")) in range(1, 49)


def test_new_settings_apply_to_the_next_append(new_disk):
    disk = new_disk()
    disk.fill(3)
    disk.log.config = replace(disk.log.config, segment_bytes=200, log_append_time=True)
    assert disk.append(b"a", now_ms=NOW_MS + 5).log_append_time_ms == NOW_MS + 5
    assert base_offsets(disk) == [0, 3]
    with pytest.raises(KafkaError, match="RECORD_LIST_TOO_LARGE"):
        disk.append(bytes(200))


@pytest.mark.parametrize("segment_bytes", [600, 10**6], ids=["at a roll", "within a segment"])
def test_a_full_disk_stores_nothing_and_service_resumes(new_disk, segment_bytes, caplog):
    disk = new_disk(segment_bytes=segment_bytes)
    values = disk.fill(3)
    disk.filesystem.free_bytes = 100
    for _ in range(2):
        with pytest.raises(KafkaError, match="KAFKA_STORAGE_ERROR"):
            disk.append(bytes(400), producer_id=1, producer_epoch=0, base_sequence=0)
    assert len(caplog.records) == 1
    assert sum(path.stat().st_size for path in disk.files(".log")) == disk.log.size_bytes
    disk.filesystem.free_bytes = None
    assert not disk.append(b"again", producer_id=1, producer_epoch=0, base_sequence=0).duplicate
    disk.manager.abandon()
    disk.start()
    assert disk.values() == [*values, b"again"]


def test_a_sync_covers_what_was_there_when_it_began_and_rolling_syncs_nothing(new_disk):
    disk = new_disk(segment_bytes=400)
    disk.filesystem.synced.clear()
    disk.fill(3)
    assert disk.filesystem.synced == []
    assert disk.log.has_unsynced_segments
    sync = disk.log.begin_sync()
    disk.fill(1)
    sync.run()
    assert {disk.root, disk.folder, *disk.files(".log"), disk.files(".index")[0]} <= set(disk.filesystem.synced)
    sync.finish(True)
    assert (disk.log.unsynced_messages, disk.log.has_unsynced_segments) == (1, False)


def test_after_a_failed_sync_even_a_clean_stop_leaves_the_log_to_be_checked(new_disk):
    disk = new_disk(segment_bytes=400)
    disk.fill(5)
    disk.filesystem.can_sync = False
    sync = disk.log.begin_sync()
    with pytest.raises(OSError, match="Input/output"):
        sync.run()
    sync.finish(False)
    assert disk.log.unsynced_messages == 5
    disk.filesystem.can_sync = True
    disk.manager.close()
    disk.start()
    assert disk.filesystem.read_bytes >= disk.log.size_bytes
