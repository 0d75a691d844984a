import os

import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_protocol.markers import Marker, read_marker
from kbroker_protocol.records import Record, build_batch
from tests.storage.disks import NOW_MS, overwrite


def write(disk, producer_id, sequence, epoch=0, transactional=True):
    return disk.append(
        bytes(100), producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence, transactional=transactional
    )


def end(disk, producer_id, committed, epoch=0):
    disk.log.append_marker(producer_id, epoch, Marker(committed, 5), 0, NOW_MS + 1)


def fields_of(value):
    return {name: getattr(value, name) for name in value.__slots__}


def remembered_producers(disk):
    return {
        producer_id: fields_of(producer) | {"batches": list(map(fields_of, producer.batches))}
        for producer_id, producer in disk.log.producers.by_id.items()
    }


@pytest.mark.parametrize("stop", ["close", "abandon"])
@pytest.mark.parametrize("segment_bytes", [200, 600, 10**6])
@pytest.mark.parametrize("synced", [True, False])
def test_open_and_aborted_transactions_are_known_after_any_stop(new_disk, stop, segment_bytes, synced):
    disk = new_disk(segment_bytes=segment_bytes)
    write(disk, 1, 0)  # 0
    write(disk, 2, 0)
    end(disk, 2, committed=False)  # 2
    write(disk, 2, 1)
    end(disk, 2, committed=True)  # 4
    assert disk.log.stable_offset == 0
    write(disk, 3, 0)
    end(disk, 1, committed=False, epoch=1)  # 6
    write(disk, 2, 2)
    end(disk, 4, committed=False)  # 8
    producers = remembered_producers(disk)
    if synced:
        disk.sync()
    for _ in range(2):
        getattr(disk.manager, stop)()
        disk.start()
    assert remembered_producers(disk) == producers
    assert disk.log.stable_offset == 5
    assert disk.log.aborted_transactions(0, 9) == [(2, 1), (1, 0)]
    assert disk.log.aborted_transactions(0, 1) == disk.log.aborted_transactions(3, 5) == [(1, 0)]
    assert disk.log.aborted_transactions(7, 9) == []
    end(disk, 3, committed=False)
    assert disk.log.stable_offset == 7
    assert disk.log.aborted_transactions(6, 7) == [(1, 0), (3, 5)]


def test_a_marker_tells_its_outcome(new_disk):
    disk = new_disk()
    end(disk, 1, committed=True)
    end(disk, 1, committed=False)
    assert [read_marker(batch) for _, batch in disk.log.batches(0)] == [(True, 5), (False, 5)]


def test_a_marker_that_raises_the_epoch_fences_the_old_one_and_restarts_the_sequence(new_disk):
    disk = new_disk()
    write(disk, 1, 0)
    end(disk, 1, committed=True, epoch=1)
    end(disk, 1, committed=True, epoch=0)
    with pytest.raises(KafkaError, match="INVALID_PRODUCER_EPOCH"):
        write(disk, 1, 1)
    with pytest.raises(KafkaError, match="OUT_OF_ORDER"):
        write(disk, 1, 1, epoch=1)
    assert not write(disk, 1, 0, epoch=1).duplicate


def test_a_plain_batch_is_refused_inside_a_transaction(new_disk):
    disk = new_disk()
    write(disk, 1, 0)
    with pytest.raises(KafkaError, match="INVALID_TXN_STATE"):
        write(disk, 1, 1, transactional=False)
    end(disk, 1, committed=True)
    assert write(disk, 1, 1, transactional=False).base_offset == 2


def test_an_unknown_producer_can_be_made_to_start_at_zero(new_disk):
    batch = build_batch([Record(timestamp_ms=NOW_MS)], producer_id=1, producer_epoch=0, base_sequence=3)
    log = new_disk().log
    with pytest.raises(KafkaError, match="OUT_OF_ORDER"):
        log.append(batch, 0, NOW_MS, must_start_at_zero=True)
    assert log.append(batch, 0, NOW_MS).base_offset == 0


@pytest.mark.parametrize("sequence", [-1, 0])
def test_the_brokers_own_batches_join_a_transaction_whatever_their_sequence(new_disk, sequence):
    disk = new_disk()
    for _ in range(2):
        batch = build_batch([Record()], producer_id=1, producer_epoch=0, base_sequence=sequence, transactional=True)
        disk.log.append_own(batch, 0, NOW_MS)
    disk.manager.close()
    disk.start()
    assert (disk.log.stable_offset, disk.log.log_end_offset) == (0, 2)


@pytest.mark.parametrize("stop", ["close", "abandon"])
@pytest.mark.parametrize("which", [0, -1], ids=["older", "active"])
@pytest.mark.parametrize("kept_bytes", [None, 0, 20, 34], ids=["missing", "empty", "torn", "short"])
def test_a_transaction_index_that_has_lost_entries_is_rebuilt(new_disk, stop, which, kept_bytes, caplog):
    disk = new_disk()
    for sequence in range(6):
        write(disk, 1, sequence)
        if sequence in (2, 4):
            disk.log.roll(NOW_MS)
            disk.sync()
        end(disk, 1, committed=False)
    getattr(disk.manager, stop)()
    path = disk.files(".txnindex")[which]
    path.unlink() if kept_bytes is None else os.truncate(path, kept_bytes)
    for _ in range(2):
        caplog.clear()
        disk.start()
        assert disk.log.aborted_transactions(0, 12) == [(1, offset) for offset in range(0, 12, 2)]
        disk.manager.close()
    assert not caplog.records


def test_a_deleted_segment_that_comes_back_without_its_transaction_index_costs_no_producer_its_sequence(new_disk):
    disk = new_disk()
    write(disk, 1, 0)
    disk.log.roll(NOW_MS)
    write(disk, 2, 0)
    end(disk, 2, committed=False)
    end(disk, 1, committed=True)
    disk.log.roll(NOW_MS)
    disk.log.raise_start_offset(4)
    disk.sync()
    disk.manager.abandon()
    for path in (disk.files(".log")[0], *disk.files(".txnindex")):
        path.unlink()
    disk.start()
    write(disk, 1, 1)
    assert disk.log.producers.open_transactions == {1: 4}


def test_a_journal_syncs_a_rebuilt_transaction_index_that_a_snapshot_may_come_to_vouch_for(new_disk):
    disk = new_disk()
    write(disk, 1, 0)
    end(disk, 1, committed=False)
    disk.manager.close()
    (disk.root / "kbroker.clean-stop").unlink()
    disk.filesystem.synced.clear()
    disk.start(is_journal=True)
    assert disk.files(".snapshot")
    assert disk.filesystem.synced[-2:] == [*disk.files(".txnindex"), disk.folder]


def test_a_garbled_transaction_index_is_reported_rather_than_let_aborted_records_pass(new_disk):
    disk = new_disk()
    write(disk, 1, 0)
    end(disk, 1, committed=False)
    disk.manager.close()
    overwrite(disk.files(".txnindex")[0], 0, b"\x55")
    disk.start()
    with pytest.raises(KafkaError, match=r"KAFKA_STORAGE_ERROR.*txnindex is damaged at byte 0"):
        disk.log.aborted_transactions(0, 2)
