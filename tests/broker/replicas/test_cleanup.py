import pytest

from kbroker.broker.replicas.stored_log import TimeJump
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.markers import Marker
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from tests.storage.disks import WatchedFileSystem, overwrite
from tests.support.batches import batch_of, values_in
from tests.support.embedded import BrokerThread
from tests.support.waiting import wait_until
from tests.support.wire import fetch_request

EARLIEST = -2
HOUR_MS = 60 * 60 * 1000
TINY_SEGMENTS = {"internal.segment.bytes": 100}


def produce(broker, wire, topic, *values, **options):
    for value in values:
        assert not wire.produce(topic, batch_of(value, timestamp_ms=broker.clock.wall_ms(), **options)).error_code


def run_all(broker):
    broker.run(broker.server.cluster.housekeeping.run_all)


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@pytest.mark.parametrize("settings", [{"log.retention.check.interval.ms": 20}])
def test_retention_runs_by_itself_and_wakes_a_fetch_that_it_overtakes(broker, wire):
    wire.create_topic("orders", configs={"retention.ms": HOUR_MS})
    produce(broker, wire, "orders", b"a")
    wire.send(fetch_request("orders", min_bytes=10_000, max_wait_ms=10 * HOUR_MS), 12)
    broker.advance(HOUR_MS + 1000)
    assert wire.receive().responses[0].partitions[0].error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert wire.list_offset("orders", EARLIEST).offset == 1


@pytest.mark.parametrize("settings", [{"log.cleaner.backoff.ms": 0}])
def test_compaction_runs_by_itself(broker, wire):
    wire.create_topic("orders", configs={"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, **TINY_SEGMENTS})
    produce(broker, wire, "orders", b"a", b"b", b"c")
    wait_until(lambda: values_in(wire.fetch("orders")) == [b"b"], "compaction")


@pytest.mark.parametrize(
    ("settings", "policy", "first", "start_offset"),
    [
        ({}, "delete", b"a", 3),
        ({}, "compact", b"b", 0),
        ({}, "compact,delete", b"b", 3),
        ({"log.cleaner.enable": False}, "compact", b"a", 0),
    ],
)
def test_the_policy_says_which_kinds_of_cleanup_apply(broker, wire, policy, first, start_offset):
    wire.create_topic("orders", configs={"cleanup.policy": policy, "retention.ms": HOUR_MS, **TINY_SEGMENTS})
    produce(broker, wire, "orders", b"a", b"b", b"c")
    run_all(broker)
    assert values_in(wire.fetch("orders")) == [first]
    broker.advance(2 * HOUR_MS)
    run_all(broker)
    assert wire.list_offset("orders", EARLIEST).offset == start_offset


def test_the_maximum_lag_reaches_into_the_active_segment(broker, wire):
    wire.create_topic("orders", configs={"cleanup.policy": "compact", "max.compaction.lag.ms": HOUR_MS})
    produce(broker, wire, "orders", b"a", b"b")
    broker.advance(2 * HOUR_MS)
    run_all(broker)
    assert values_in(wire.fetch("orders")) == [b"b"]


def test_a_jump_spares_the_records_and_producers_that_come_after_it(broker, wire):
    wire.create_topic("orders")
    partition = broker.server.cluster.topics.get("orders").partitions[0].leader
    produce(broker, wire, "orders", b"a", producer_id=1, producer_epoch=0, base_sequence=0)
    broker.run(partition.roll)
    partition.time_jumps += [TimeJump(1, 100 * HOUR_MS)] * 2
    produce(broker, wire, "orders", b"b", producer_id=2, producer_epoch=0, base_sequence=0)
    run_all(broker)
    assert (wire.list_offset("orders", EARLIEST).offset, list(partition.log.producers.by_id)) == (1, [2])


def test_a_damaged_log_is_reported_once_and_the_others_are_still_compacted(broker, wire, caplog):
    for topic in ("damaged", "sound"):
        wire.create_topic(topic, configs={"cleanup.policy": "compact", **TINY_SEGMENTS})
        produce(broker, wire, topic, b"a", b"b", b"c")
    overwrite(min(broker.data_dir.glob("damaged-0/*.log")), 65, b"\x55")
    run_all(broker)
    run_all(broker)
    assert caplog.text.count("0.log is damaged at byte 0") == 1
    assert values_in(wire.fetch("sound")) == [b"b"]


def test_endless_commits_leave_a_small_journal_with_no_wait_for_the_cleaner(broker, wire):
    wire.create_topic("orders")
    for offset in range(1500):
        commit = OffsetCommitRequestPartition(0, offset, committed_metadata="m" * 4000)
        wire.call(OffsetCommitRequest("billing", topics=[OffsetCommitRequestTopic("orders", partitions=[commit])]), 8)
        if offset % 100 == 0:
            # However slow the machine, a pass that has begun may finish.
            journal = broker.server.cluster.topics.get("__consumer_offsets").partitions[0].leader
            wait_until(lambda: not journal.cleaning.locked(), "a pass")  # noqa: B023
    wire = broker.restart(crash=True)
    assert folder_bytes(broker.data_dir / "__consumer_offsets-0") < 1500 * 4000 / 3
    assert wire.call(OffsetFetchRequest("billing", None), 7).topics[0].partitions[0].committed_offset == 1499


def test_the_metadata_log_is_compacted_and_still_says_which_topics_exist(broker, wire):
    table, _ = broker.server.cluster.metadata.open_table("filler", dict)
    wire.create_topic("kept")
    wire.create_topic("deleted")
    broker.run(lambda: broker.server.cluster.topics.delete(broker.server.cluster.topics.get("deleted")))
    broker.run(lambda: [table.store("same", {"text": "x" * 10_000}) for _ in range(100)])
    wire.create_topic("late")
    run_all(broker)
    broker.restart(crash=True)
    assert folder_bytes(broker.data_dir / "kbroker.metadata") < 50_000
    assert {topic.name for topic in broker.server.cluster.topics} == {"kept", "late"}


def test_the_last_stable_offset_waits_with_the_high_watermark_for_a_sync(broker, wire):
    wire.create_topic("orders", configs={"flush.messages": 1})
    partition = broker.server.cluster.topics.get("orders").partitions[0].leader
    seen = []
    partition.watchers.add(lambda _: seen.append((partition.high_watermark, partition.last_stable_offset)))
    broker.run(partition.append, batch_of(b"a", producer_id=1, producer_epoch=0, base_sequence=0, transactional=True))
    wait_until(lambda: seen, "a sync")
    assert broker.run(lambda: partition.append_marker(1, 0, Marker(True, 0)) or partition.last_stable_offset) == 0
    wait_until(lambda: seen == [(1, 0), (2, 2)], "a sync")


def test_compaction_resumes_when_a_full_disk_has_room_again(tmp_path, caplog):
    filesystem = WatchedFileSystem()
    with BrokerThread(tmp_path / "data", filesystem=filesystem) as broker:
        wire = broker.connect()
        wire.create_topic("orders", configs={"cleanup.policy": "compact", **TINY_SEGMENTS})
        produce(broker, wire, "orders", b"a", b"b", b"c")
        for free_bytes in (0, 0, 20):  # the last has room for an index, and not for a batch
            filesystem.free_bytes = free_bytes
            run_all(broker)
        assert caplog.text.count("Cannot compact") == 1
        filesystem.free_bytes = None
        run_all(broker)
        assert values_in(wire.fetch("orders")) == [b"b"]
