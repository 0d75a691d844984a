"""What a share group remembers, and how much room that takes."""

import pytest

from kbroker.topics.names import SHARE_GROUP_STATE
from kbroker_protocol.errors import ErrorCode
from tests.groups.disk import Disk
from tests.support.batches import batch_of
from tests.support.share import ACCEPT, REJECT, RELEASE, share_offsets
from tests.support.waiting import wait_until


@pytest.fixture
def disk(broker):
    broker.filesystem = Disk()
    broker.filesystem.topic = SHARE_GROUP_STATE
    return broker.filesystem


def test_a_crash_keeps_verdicts_and_the_counts_of_released_records_but_not_open_deliveries(broker, wire, join):
    member = join()
    wire.produce("jobs", batch_of(*[b"job"] * 5))
    member.acquire()
    member.acknowledge((1, 3, ACCEPT, RELEASE, REJECT))
    broker.restart(crash=True)
    assert join().acquire() == [(0, 0, 1), (2, 2, 2), (4, 4, 1)]


def test_open_deliveries_that_a_crash_forgot_go_out_again_within_each_fetchs_limit(broker, wire, join):
    member = join()
    for _ in range(10):
        wire.produce("jobs", batch_of(b"job", b"job"))
    member.acquire()
    member.acknowledge((18, 19, ACCEPT))
    broker.restart(crash=True)
    first, second = join(), join()
    assert first.acquire(max_records=3) == [(0, 3, 1)]
    assert second.acquire(max_records=3, share_acquire_mode=1) == [(4, 6, 1)]
    assert first.acquire((0, 3, RELEASE), max_records=1) == [(0, 3, 2)]
    assert second.acquire() == [(7, 17, 1)]


def test_an_acknowledgement_that_cannot_be_stored_is_refused_and_can_be_repeated(broker, disk, join):
    wire, member = broker.restart(), join()
    wire.produce("jobs", batch_of(b"a", b"b"))
    member.acquire()
    disk.is_full = True
    assert member.acknowledge((0, 0, ACCEPT)) == ErrorCode.KAFKA_STORAGE_ERROR
    assert share_offsets(wire, "g") == {("jobs", 0): (0, 2)}
    disk.is_full = False
    assert member.acknowledge((0, 0, ACCEPT)) == ErrorCode.NONE
    disk.is_full = True
    broker.advance(30_000)
    assert member.acquire() == [(1, 1, 2)], "a lock expires all the same"


def test_records_that_take_the_offsets_of_lost_ones_are_not_taken_for_acknowledged(broker, wire, join):
    member = join()
    wire.produce("jobs", batch_of(b"kept"))
    wire.produce("jobs", batch_of(b"lost", b"lost"))
    member.acquire()
    member.acknowledge((0, 2, ACCEPT))
    broker.crash()
    with (broker.data_dir / "jobs-0" / f"{0:020}.log").open("r+b") as segment:
        segment.truncate(len(batch_of(b"kept")))
    broker.start()
    broker.connect().produce("jobs", batch_of(b"new", b"new", b"new"))
    broker.restart(crash=True)
    assert join().acquire() == [(1, 3, 1)]


@pytest.mark.full
def test_the_stored_state_stays_small_however_much_is_acknowledged(broker, wire, join):
    """Each acknowledgement here stores hundreds of runs, the worst case."""

    def journal():
        return broker.server.cluster.topics.get(SHARE_GROUP_STATE).partitions[0].log

    member = join()
    wire.produce("jobs", batch_of(*[b"job"] * 1000))
    member.acquire(max_records=1000)
    member.acknowledge(*[(offset, offset, ACCEPT) for offset in range(1, 1000, 2)])
    for offset in range(998, 798, -2):
        assert member.acknowledge((offset, offset, REJECT)) == ErrorCode.NONE
    assert broker.run(lambda: journal().log_end_offset) > 100, "some 10 KB each"
    wait_until(lambda: broker.run(lambda: journal().size_bytes) < 300_000, "compaction")
    assert share_offsets(broker.restart(crash=True), "g") == {("jobs", 0): (0, 400)}
