import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_protocol.markers import Marker
from kbroker_storage.errors import LastingFault
from tests.storage.chores import InlinePacer, cut
from tests.storage.disks import NOW_MS
from tests.support.systems import needs_posix

after_any_stop = pytest.mark.parametrize("stop", ["close", "abandon"])


def send(node, producer_id, sequence, **options):
    return node.append(b"a", producer_id=producer_id, producer_epoch=0, base_sequence=sequence, **options)


def files_of(node):
    return {path.name: path.read_bytes() for path in node.files("")}


@after_any_stop
def test_the_log_is_cut_at_the_start_of_the_batch_that_holds_the_offset(new_node, stop, caplog):
    node = new_node(segment_bytes=400, index_interval_bytes=50)
    for offset in range(0, 40, 2):
        node.follow(offset, offset // 10, b"old", b"old")
    node.restart(stop)
    node.records_at(16)
    cut(node.log, 15)
    assert (node.log.log_end_offset, node.log.epochs.latest) == (14, 1)
    assert node.log.recovery_point <= 14
    assert node.log.offset_of_max_timestamp().offset == 12
    node.follow(14, 7, b"new", b"new", b"new")
    assert [record.value for record in node.records_at(16)] == [b"new"] * 3
    node.restart(stop)
    assert node.values() == [b"old"] * 14 + [b"new"] * 3
    assert node.log.epochs.end_of(3, 17) == (1, 14)
    assert not caplog.records


def test_a_cut_in_a_gap_ends_the_log_after_the_batch_before_it(new_node):
    node = new_node()
    node.follow(0, 0, b"a")
    node.follow(10, 1, b"b")
    cut(node.log, 5)
    assert (node.log.log_end_offset, node.values()) == (1, [b"a"])


@after_any_stop
def test_producers_and_transactions_go_back_with_the_log(new_node, stop):
    node = new_node(segment_bytes=300)
    for sequence in range(12):
        send(node, 1, sequence)
        node.sync()
    send(node, 2, 0, transactional=True)
    node.log.append_marker(2, 0, Marker(False, 0), 0, NOW_MS)
    for sequence in range(12, 20):
        send(node, 1, sequence)
        node.sync()
    send(node, 3, 0)
    cut(node.log, 13)
    for _ in range(2):
        assert set(node.log.producers.by_id) == {1, 2}
        assert (node.log.stable_offset, node.log.aborted_transactions(0, 100)) == (12, [])
        assert send(node, 1, 7).duplicate
        node.restart(stop)
    assert not send(node, 1, 12).duplicate


@after_any_stop
@pytest.mark.parametrize("offset", [0, 3, 11, 5000])
def test_an_offset_outside_the_log_starts_it_afresh(new_node, offset, stop):
    node = new_node(segment_bytes=300)
    for sequence in range(10):
        send(node, 1, sequence)
    node.log.raise_start_offset(3)
    node.sync()
    cut(node.log, offset)
    for _ in range(2):
        log = node.log
        assert (log.log_start_offset, log.log_end_offset, log.size_bytes) == (offset, offset, 0)
        assert (log.producers.by_id, log.epochs.latest) == ({}, -1)
        node.restart(stop)


@pytest.mark.parametrize("offset", [0, 150, 999])
def test_a_truncation_that_is_no_longer_wanted_changes_nothing(new_node, offset):
    node = new_node()
    for sequence in range(200):
        send(node, 1, sequence)
    before, pauses = files_of(node), []
    cut(node.log, offset, pacer=InlinePacer(lambda: pauses.append(node.log.log_end_offset)), is_wanted=lambda: False)
    assert set(pauses) == ({200} if offset == 150 else set())
    assert files_of(node) == before
    assert send(node, 1, 199).duplicate


@pytest.mark.parametrize(("offset", "cut_readers"), [(9, [9]), (1, [1, 9]), (0, [0, 1, 9])])
def test_only_the_readers_of_what_is_cut_are_closed(new_node, offset, cut_readers):
    node = new_node(segment_bytes=600)
    node.fill(10)
    closed = []
    for start in (0, 1, 9):
        found = node.log.read(start, 1, at_least_one=True, end_offset=10)
        found.pin(lambda _, start=start: closed.append(start))
    cut(node.log, offset)
    assert sorted(closed) == cut_readers


@pytest.mark.parametrize("offset", [0, 1, 4])
@needs_posix("promise that an open file loses its name when it is deleted")
def test_the_folder_watch_does_not_take_a_truncation_for_a_loss(new_node, offset):
    node = new_node(segment_bytes=600)
    node.fill(10)
    watching = node.manager.watch.round()
    next(watching)
    cut(node.log, offset)
    list(watching)
    node.manager.watch.check_all()
    assert node.log.files.loss is None

    node.files(".log")[-1].unlink()
    list(node.manager.watch.round())
    node.manager.watch.check_all()
    assert "deleted or moved" in node.log.files.loss


@pytest.mark.parametrize("offset", [0, 4])
def test_a_truncation_that_the_disk_fails_gives_the_log_up_until_the_next_start(new_node, offset):
    node = new_node(segment_bytes=600)
    values = node.fill(10)
    node.filesystem.can_sync = False
    with pytest.raises(LastingFault):
        cut(node.log, offset)
    with pytest.raises(KafkaError, match="could not be truncated"):
        node.append(b"a")
    node.filesystem.can_sync = True
    node.restart("close")
    assert node.values() == (values if offset else [])
