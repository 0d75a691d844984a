"""A follower's appends, and the leader epochs that a log derives from its batches."""

import pytest

from kbroker_protocol.batch import read_header
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.record_filter import empty_batch
from kbroker_protocol.records import Record, build_batch
from tests.storage.chores import compact, retain
from tests.storage.disks import NOW_MS

after_any_stop = pytest.mark.parametrize("stop", ["close", "abandon"])


def stored(log):
    return [bytes(batch) for _, batch in log.batches(0)]


@after_any_stop
def test_a_leaders_batches_are_stored_as_they_are_with_their_gaps(new_node, stop):
    node = new_node(segment_bytes=200)
    batches = [node.follow(offset, epoch, b"a", b"b") for offset, epoch in [(3, 1), (5, 1), (20, 4), (90, 4), (99, 6)]]
    node.restart(stop)
    assert stored(node.log) == batches
    assert node.log.log_end_offset == 101
    assert [node.records_at(offset)[0].offset for offset in (0, 7, 22, 92)] == [3, 20, 90, 99]


def test_a_replicated_batch_is_known_as_a_duplicate_even_if_compaction_emptied_it(new_node):
    node = new_node()
    batch = build_batch([Record(), Record()], producer_id=7, producer_epoch=0, base_sequence=4)
    header = read_header(batch)
    header.base_offset = 10
    emptied = empty_batch(header)
    node.log.append_replicated(read_header(emptied), emptied, NOW_MS)
    node.restart("abandon")
    retry = node.log.append(batch, 1, NOW_MS)
    assert (retry.duplicate, retry.base_offset) == (True, 10)


@pytest.mark.parametrize("offset", [1, 2**32])
def test_a_batch_that_cannot_follow_the_log_end_is_refused(new_node, offset):
    node = new_node()
    batch = node.follow(0, 0, b"a", b"b")
    with pytest.raises(KafkaError) as refusal:
        node.follow(offset, 1, b"c")
    assert refusal.value.code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert (stored(node.log), node.log.epochs.latest) == ([batch], 0)


def test_a_replicated_append_that_fails_begins_no_epoch(new_node):
    node = new_node()
    node.filesystem.free_bytes = 10
    with pytest.raises(KafkaError, match="No space"):
        node.follow(5, 3, b"a")
    assert (node.log.log_end_offset, node.log.epochs.latest) == (0, -1)


def test_a_slice_gives_the_same_batches_unchecked(new_node):
    node = new_node()
    for offset in range(5):
        node.follow(offset, 0, b"x" * offset)
    found = node.log.read(1, 10**6, at_least_one=True, end_offset=4)
    assert [header.base_offset for header, _ in found.unchecked_batches()] == [1, 2, 3]
    assert list(found.unchecked_batches()) == list(found.batches())


@after_any_stop
def test_an_epoch_ends_where_the_next_begins(new_node, stop):
    node = new_node()
    assert (node.log.epochs.latest, node.log.epochs.end_of(3, 0)) == (-1, (3, 0))
    for offset, epoch in enumerate([2, 2, 5, 5, 5, 6]):
        node.follow(offset, epoch, b"a")
    node.restart(stop)
    epochs = node.log.epochs
    assert [epochs.end_of(epoch, 6) for epoch in (1, 2, 4, 5, 6, 9)] == [(1, 0), (2, 2), (2, 2), (5, 5), (6, 6), (6, 6)]
    assert [epochs.epoch_at(offset) for offset in (-1, 0, 1, 2, 4, 5)] == [-1, 2, 2, 5, 5, 6]


@after_any_stop
def test_epochs_outlast_the_batches_that_began_them(new_node, stop):
    node = new_node()
    for offset, epoch in enumerate([1, 2, 3, 3]):
        node.follow(offset, epoch, b"a")
    node.log.roll(NOW_MS)
    compact(node.log)
    node.restart(stop)
    assert len(stored(node.log)) == 1
    assert (node.folder / "leader-epoch-checkpoint").read_text() == "0\n3\n1 0\n2 1\n3 2\n"
    assert node.log.epochs.end_of(2, 4) == (2, 2)

    retain(node.log, retention_bytes=0)
    node.restart(stop)
    assert (node.log.size_bytes, node.log.epochs.latest, node.log.epochs.end_of(2, 4)) == (0, 3, (2, 4))


@pytest.mark.parametrize("content", [b"", b"0\n2\n1 0\n", b"0\n2\n4 0\n1 1\n"])
def test_a_checkpoint_that_makes_no_sense_is_made_again_from_the_batches(new_node, content):
    node = new_node(segment_bytes=100)
    for offset, epoch in enumerate([1, 4, 4]):
        node.follow(offset, epoch, b"a")
    node.manager.close()
    (node.folder / "leader-epoch-checkpoint").write_bytes(content)
    node.start()
    assert [node.log.epochs.epoch_at(offset) for offset in range(3)] == [1, 4, 4]


def test_on_one_broker_every_epoch_is_zero(new_disk):
    disk = new_disk()
    assert disk.log.epochs.latest == -1
    disk.fill(3)
    assert disk.log.epochs.latest == 0
    disk.manager.close()
    disk.start()
    assert (disk.log.epochs.epoch_at(2), disk.log.epochs.end_of(0, 3)) == (0, (0, 3))
