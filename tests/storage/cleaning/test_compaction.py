import random
import shutil
from itertools import count

import pytest

from kbroker_protocol.batch import split_batches
from kbroker_protocol.compression import Compression
from kbroker_protocol.markers import Marker, read_marker
from kbroker_protocol.records import Record, build_batch, read_records
from kbroker_storage.errors import DamagedSegment
from tests.storage.chores import InlinePacer, compact, retain
from tests.storage.disks import NOW_MS, overwrite
from tests.storage.memory_disk import Stopped

DAY_MS = 24 * 60 * 60 * 1000


def put(disk, *pairs, timestamp_ms=NOW_MS, **options):
    """Each pair is text such as `a=1`, or `a` alone for a tombstone."""
    split = (pair.encode().partition(b"=") for pair in pairs)
    records = [
        Record(key, value if equals else None, [("h", key)], timestamp_ms + index)
        for index, (key, equals, value) in enumerate(split)
    ]
    return disk.log.append(build_batch(records, **options), 0, timestamp_ms)


def transact(disk, producer_id, sequence, *pairs, committed=None):
    put(disk, *pairs, producer_id=producer_id, producer_epoch=0, base_sequence=sequence, transactional=True)
    if committed is not None:
        disk.log.append_marker(producer_id, 0, Marker(committed, 0), 0, NOW_MS)


def records(disk):
    batches = disk.log.batches(disk.log.log_start_offset)
    return [record for header, batch in batches if not header.is_control for record in read_records(batch)]


def pairs(disk):
    return [(record.key + (b"" if record.value is None else b"=" + record.value)).decode() for record in records(disk)]


def marker_offsets(disk):
    return [header.base_offset for header, _ in disk.log.batches(0) if header.is_control]


def roll_and_compact(disk, now_ms=NOW_MS, **settings):
    disk.log.roll(now_ms)
    compact(disk.log, now_ms, **{"min_dirty_ratio": 0, **settings})


@pytest.mark.parametrize("compression", Compression)
@pytest.mark.parametrize("key_memory_bytes", [1500, 10**6], ids=["many passes", "one pass"])
def test_each_keys_latest_record_stays_exactly_as_it_was(new_disk, compression, key_memory_bytes):
    rng = random.Random(0)
    disk = new_disk(segment_bytes=3000, index_interval_bytes=200)
    keys = [f"{number}" * rng.choice([1, 40]) for number in range(30)]
    for number in range(50):
        chosen = [rng.choice(keys) + rng.choice(["", f"={number}", "=" + "v" * 200]) for _ in range(rng.randint(1, 5))]
        put(disk, *chosen, compression=compression, timestamp_ms=NOW_MS + 10 * number)
    latest = sorted({record.key: record for record in records(disk)}.values(), key=lambda record: record.offset)
    roll_and_compact(disk, key_memory_bytes=key_memory_bytes)
    for stop in ("abandon", "close"):
        assert records(disk) == latest
        assert {header.compression for header, _ in disk.log.batches(0)} == {compression}
        for record in latest:
            assert record in disk.records_at(record.offset, 1)
            assert disk.log.offset_for_time(record.timestamp_ms).offset == record.offset
        getattr(disk.manager, stop)()
        disk.start()


@pytest.mark.parametrize("compression", [Compression.NONE, Compression.GZIP])
def test_a_large_batch_is_cleaned_in_many_slices(new_disk, compression):
    disk = new_disk()
    put(disk, *(f"{number % 4000}={number}" for number in range(5000)), compression=compression)
    disk.log.roll(NOW_MS)
    pauses = count()
    compact(disk.log, pacer=InlinePacer(lambda: next(pauses)))
    assert [record.offset for record in records(disk)] == list(range(1000, 5000))
    assert next(pauses) > 50


def test_the_active_segment_is_left_alone_and_wins_no_key(new_disk):
    disk = new_disk()
    put(disk, "a=1", "a=2")
    disk.log.roll(NOW_MS)
    put(disk, "a=3", "a=4")
    compact(disk.log)
    assert pairs(disk) == ["a=2", "a=3", "a=4"]


def test_a_tombstone_stays_for_its_retention_and_then_goes_with_no_new_records(new_disk):
    disk = new_disk()
    put(disk, "b=1", "a=1")
    put(disk, "a")
    roll_and_compact(disk, NOW_MS + DAY_MS)
    disk.manager.abandon()
    disk.start()
    compact(disk.log, NOW_MS + 2 * DAY_MS - 1)
    assert pairs(disk) == ["b=1", "a"]
    compact(disk.log, NOW_MS + 2 * DAY_MS)
    assert pairs(disk) == ["b=1"]
    # An empty batch takes a consumer to the end.
    assert [(header.last_offset, header.record_count) for header, _ in disk.log.batches(2)] == [(2, 0)]


def test_a_jump_in_time_ages_only_the_tombstones_before_it(new_disk):
    disk = new_disk()
    put(disk, "a")
    put(disk, "b")
    roll_and_compact(disk)
    compact(disk.log, time_at=lambda offset: NOW_MS + (DAY_MS if offset < 1 else 0))
    assert pairs(disk) == ["b"]


def test_compaction_waits_for_the_dirty_ratio_unless_the_maximum_lag_has_passed(new_disk):
    disk = new_disk()
    put(disk, *(f"{number}=1" for number in range(50)))
    roll_and_compact(disk)
    put(disk, "0=2")
    roll_and_compact(disk, NOW_MS + 1000, min_dirty_ratio=0.5, max_compaction_lag_ms=1000)
    assert "0=1" in pairs(disk)
    roll_and_compact(disk, NOW_MS + 1001, min_dirty_ratio=0.5, max_compaction_lag_ms=1000)
    assert "0=1" not in pairs(disk)


def test_records_within_the_minimum_lag_are_not_compacted(new_disk):
    disk = new_disk()
    for age_ms, value in ((2000, 1), (1000, 2), (999, 3)):
        put(disk, f"a={value}", timestamp_ms=NOW_MS - age_ms)
        disk.log.roll(NOW_MS)
    compact(disk.log, min_compaction_lag_ms=1000)
    assert pairs(disk) == ["a=2", "a=3"]


def test_aborted_records_win_no_key_and_an_open_transaction_stops_compaction(new_disk):
    disk = new_disk()
    put(disk, "a=1", "b=1", "c=1")
    transact(disk, 1, 0, "a=aborted", committed=False)
    transact(disk, 2, 0, "b=committed", committed=True)
    transact(disk, 3, 0, "c=open")
    put(disk, "a=later")
    roll_and_compact(disk)
    assert pairs(disk) == ["a=1", "c=1", "b=committed", "c=open", "a=later"]
    assert disk.log.aborted_transactions(0, 9) == [(1, 3)]
    disk.log.append_marker(3, 0, Marker(True, 0), 0, NOW_MS)
    roll_and_compact(disk)
    assert pairs(disk) == ["b=committed", "c=open", "a=later"]


def test_a_marker_goes_only_after_its_transactions_records_and_its_retention(new_disk):
    disk = new_disk()
    transact(disk, 1, 0, "a=1", committed=False)
    transact(disk, 1, 1, "b=1", committed=True)
    transact(disk, 1, 2, "c=1", committed=True)
    transact(disk, 1, 3, "c=2", committed=True)
    roll_and_compact(disk)
    assert marker_offsets(disk) == [1, 3, 5, 7]
    compact(disk.log, NOW_MS + DAY_MS)
    assert (marker_offsets(disk), pairs(disk)) == ([3, 7], ["b=1", "c=2"])
    assert disk.log.aborted_transactions(0, 8) == disk.files(".txnindex") == []


def test_the_compacted_log_alone_still_gives_each_producers_next_sequence(new_disk):
    disk = new_disk()
    put(disk, "a=1", "a=2", producer_id=1, producer_epoch=0, base_sequence=0)
    transact(disk, 2, 0, "a=3", committed=False)
    put(disk, "a=4")
    roll_and_compact(disk, delete_retention_ms=0)
    disk.manager.abandon()
    for path in disk.files(".snapshot"):
        path.unlink()
    disk.start()
    assert pairs(disk) == ["a=4"]
    assert [producer.last_sequence for producer in disk.log.producers.by_id.values()] == [1, 0]
    assert disk.log.stable_offset == 5


def test_a_producers_last_synced_batch_stays_when_it_writes_more_meanwhile(new_disk):
    """A power loss could take the newer ones."""
    disk, sequences = new_disk(), count()

    def produce():
        put(disk, "a=1", producer_id=1, producer_epoch=0, base_sequence=next(sequences))

    produce()
    put(disk, "a=2")
    disk.log.roll(NOW_MS)
    compact(disk.log, pacer=InlinePacer(lambda: disk.log.progress.gaps_until_offset and produce()))
    [(first, _), *_] = disk.log.batches(0)
    assert (first.base_sequence, first.record_count) == (0, 0)


def read_committed(disk, max_bytes):
    """Each key's value, as a consumer that filters by the listed aborts finds it."""
    table, offset, log = {}, 0, disk.log
    while found := log.read(offset, max_bytes, at_least_one=True, end_offset=log.stable_offset):
        listed, aborting = set(log.aborted_transactions(offset, found.end_offset)), set()
        for header, batch in split_batches(bytes(found)):
            begun = {abort for abort in listed if abort.first_offset <= header.last_offset}
            listed -= begun
            aborting |= {abort.producer_id for abort in begun}
            if header.is_control and not read_marker(batch).committed:
                aborting.discard(header.producer_id)
            if not header.is_control and header.producer_id not in aborting:
                table |= {record.key: record.value for record in read_records(batch)}
            offset = header.last_offset + 1
    return {key.decode(): value.decode() for key, value in table.items() if value is not None}


@pytest.mark.parametrize("seed", range(2))
def test_a_read_committed_consumer_finds_the_same_table_whatever_compaction_has_done(new_disk, seed):
    rng = random.Random(seed)
    disk = new_disk(segment_bytes=rng.choice([300, 2000]))
    written, pending, sequences = {}, {1: [], 2: [], 3: []}, {1: count(), 2: count(), 3: count()}
    for step in range(300):
        producer_id, choice, offset = rng.choice(list(pending)), rng.random(), disk.log.log_end_offset
        key, value = rng.choice("abcdefgh"), rng.choice([None, str(step), str(step)])
        pair = key if value is None else f"{key}={value}"
        if choice < 0.15:
            put(disk, pair)
            written[offset] = key, value
        elif choice < 0.5:
            transact(disk, producer_id, next(sequences[producer_id]), pair)
            written[offset] = key, value
            pending[producer_id].append(offset)
        elif choice < 0.85:
            committed = rng.random() < 0.5
            disk.log.append_marker(producer_id, 0, Marker(committed, 0), 0, NOW_MS)
            written = {at: found for at, found in written.items() if committed or at not in pending[producer_id]}
            pending[producer_id] = []
        elif choice < 0.95:
            memory_bytes = rng.choice([600, 10**6])
            roll_and_compact(disk, NOW_MS + step, delete_retention_ms=20, key_memory_bytes=memory_bytes)
        else:
            rng.choice([disk.manager.close, disk.manager.abandon])()
            for path in disk.files(".snapshot")[rng.randrange(3) :]:
                path.unlink()
            disk.start()
        if choice < 0.85:
            continue
        stable_offset = min((offsets[0] for offsets in pending.values() if offsets), default=disk.log.log_end_offset)
        table = dict(found for at, found in written.items() if at < stable_offset)
        assert disk.log.stable_offset == stable_offset
        assert read_committed(disk, rng.choice([1, 10**6])) == {key: value for key, value in table.items() if value}


def test_a_crash_at_any_file_operation_leaves_old_segments_or_new_ones(new_disk, tmp_path, monkeypatch):
    disk = new_disk(segment_bytes=400)
    transact(disk, 1, 0, "k0=aborted", committed=False)
    for number in range(14):
        put(disk, f"k{number % 9}={number}")
    disk.log.roll(NOW_MS)
    before = records(disk)
    copies = []
    for name in ("write", "rename", "remove"):

        def copy_first(*arguments, operation=getattr(disk.filesystem, name)):  # noqa: B008
            copies.append(shutil.copytree(disk.root, tmp_path / f"crash{len(copies)}"))
            operation(*arguments)

        monkeypatch.setattr(disk.filesystem, name, copy_first)
    compact(disk.log, delete_retention_ms=0)
    monkeypatch.undo()
    after = records(disk)
    assert len(after) == 9 < len(copies)
    for disk.root in copies:
        disk.manager.abandon()
        disk.start()
        found = records(disk)
        assert found == [record for record in before if record in after or record.offset >= found[0].offset]
        assert (found[0].offset > 0) or disk.log.aborted_transactions(0, 1) == [(1, 0)]
        leftovers = (".cleaned", ".swap", ".deleted", ".tmp", ".cut")
        assert not [path for path in disk.root.glob("orders-0/*") if set(path.suffixes).intersection(leftovers)]
        compact(disk.log, min_dirty_ratio=0)
        assert records(disk) == after


@pytest.mark.parametrize("has_new_records", [True, False], ids=["a pass for new records", "a pass for a horizon"])
def test_a_crash_after_compaction_has_dropped_an_abort_forgets_no_producer(new_disk, caplog, has_new_records):
    disk = new_disk()
    producer = {"producer_id": 7, "producer_epoch": 0}
    put(disk, "gone=1", base_sequence=0, **producer)
    disk.log.roll(NOW_MS)
    disk.log.raise_start_offset(1)
    retain(disk.log)
    transact(disk, 1, 0, "a=aborted", committed=False)
    transact(disk, 1, 1, "a=committed", committed=True)
    put(disk, "b=1")
    roll_and_compact(disk)
    if has_new_records:
        put(disk, "c=1")
        disk.log.roll(NOW_MS)
    assert disk.files(".txnindex")

    def crash_once_the_abort_is_gone():
        if not disk.files(".txnindex"):
            raise Stopped

    with pytest.raises(Stopped):
        compact(disk.log, NOW_MS + 2 * DAY_MS, pacer=InlinePacer(crash_once_the_abort_is_gone), min_dirty_ratio=0)
    disk.manager.abandon()
    disk.start()
    assert put(disk, "gone=1", base_sequence=0, **producer).duplicate
    assert "Rebuilding" not in caplog.text


def test_a_consumer_and_a_producer_carry_on_throughout(new_disk):
    disk = new_disk(segment_bytes=1000)
    for number in range(200):
        put(disk, f"{number % 100}={number}")
    seen = [-1]

    def meanwhile():
        seen.append(disk.records_at(seen[-1] + 1, 1)[0].offset)
        put(disk, f"new{len(seen)}=1")

    disk.log.roll(NOW_MS)
    compact(disk.log, pacer=InlinePacer(meanwhile))
    assert seen == sorted(set(seen))
    assert [record.offset for record in records(disk)] == list(range(100, disk.log.log_end_offset))


@pytest.mark.parametrize("at", [7, 65], ids=["offset", "record"])
def test_damage_stops_compaction_and_stays_as_it_is(new_disk, at):
    disk = new_disk()
    put(disk, "a=1", "a=2")
    disk.log.roll(NOW_MS)
    path = disk.files(".log")[0]
    overwrite(path, at, b"\x55")
    damaged = path.read_bytes()
    with pytest.raises(DamagedSegment, match=f"{path.as_posix()} is damaged at byte 0"):
        compact(disk.log)
    assert path.read_bytes() == damaged


def test_a_full_disk_leaves_the_old_segments_and_no_draft(new_disk):
    disk = new_disk()
    put(disk, "a=1", "a=" + "v" * 500)
    disk.log.roll(NOW_MS)
    disk.filesystem.free_bytes = 200
    with pytest.raises(OSError, match="No space"):
        compact(disk.log)
    assert len(records(disk)) == 2
    assert not list(disk.folder.glob("*.cleaned.*"))
