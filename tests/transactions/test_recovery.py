"""Transactions through restarts, full disks and power losses: whole or absent, and never left open."""

import errno
import os
from pathlib import Path

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.records import Record, build_batch
from kbroker_storage.filesystem import FileSystem
from tests.support.embedded import BrokerThread
from tests.support.java import run_kafka_tool
from tests.support.transactions import WireProducer, contents, last_stable_offset
from tests.support.waiting import wait_until

STATE = "__transaction_state-0"
NONE = ErrorCode.NONE


class Disk(FileSystem):
    """Notes each write and sync of a segment by its partition, and has no room for the partitions in `full`."""

    def __init__(self):
        super().__init__(durable=False)
        self.full = set()
        self.history = []
        self._paths = {}

    def open(self, path, **options):
        descriptor = super().open(path, **options)
        self._paths[descriptor] = Path(path)
        return descriptor

    def write(self, descriptor, position, data):
        if (path := self._paths.get(descriptor)) and path.suffix == ".log":
            if path.parent.name in self.full:
                raise OSError(errno.ENOSPC, "No space left on device")
            self.history.append(("write", path.parent.name))
        super().write(descriptor, position, data)

    def sync(self, path):
        if Path(path).suffix == ".log":
            self.history.append(("sync", Path(path).parent.name))


@pytest.fixture
def broker(tmp_path, settings):
    with BrokerThread(tmp_path, {"connections.max.idle.ms": -1, **settings}, Disk()) as running:
        yield running


@pytest.fixture(params=[False, True], ids=["older-flow", "version-2"])
def producer(request, wire):
    """It has an open transaction over two partitions."""
    wire.create_topic("orders", 2)
    producer = WireProducer(wire, "billing", version_2=request.param).start()
    producer.write("orders", b"a", 0)
    producer.write("orders", b"b", 1)
    return producer


def both_partitions(producer):
    return [contents(producer.wire, "orders", partition) for partition in (0, 1)]


def state_segment(broker):
    [segment] = (broker.data_dir / STATE).glob("*.log")
    return segment


def lose_power(broker, producer, *, state_bytes):
    """The coordinator's log loses its tail, and the partitions keep theirs."""
    broker.crash()
    os.truncate(state_segment(broker), state_bytes)
    broker.start()
    producer.wire = broker.connect()


@pytest.mark.parametrize("crash", [False, True])
def test_an_open_transaction_can_be_committed_after_a_restart(broker, producer, crash):
    producer.wire = broker.restart(crash=crash)
    assert last_stable_offset(producer.wire, "orders") == 0
    assert producer.commit() == NONE
    assert both_partitions(producer) == [[b"a", "commit"], [b"b", "commit"]]


def test_a_timeout_runs_on_through_a_restart(broker, producer):
    broker.advance(59_000)
    producer.wire = broker.restart(crash=True)
    broker.advance(1001)
    assert both_partitions(producer) == [[b"a", "abort"], [b"b", "abort"]]


def test_a_decision_that_cannot_be_stored_changes_nothing(broker, producer):
    broker.filesystem.full = {STATE}
    assert producer.commit() == ErrorCode.NOT_COORDINATOR
    broker.filesystem.full = set()
    assert producer.abort() == NONE
    assert both_partitions(producer) == [[b"a", "abort"], [b"b", "abort"]]


@pytest.mark.parametrize("settings", [{}, {"log.flush.interval.messages": 1}])
@pytest.mark.parametrize("crash", [False, True])
def test_a_missing_marker_is_written_once_by_a_retry_or_the_next_start(broker, producer, crash):
    broker.filesystem.full = {"orders-0"}
    assert [producer.commit(), producer.commit()] == [ErrorCode.CONCURRENT_TRANSACTIONS] * 2
    assert producer.abort() == ErrorCode.INVALID_TXN_STATE
    assert producer.produce("orders", b"late", 1) != NONE
    assert both_partitions(producer)[0] == [b"a"]
    if crash:
        broker.crash()
    broker.filesystem.full = set()
    if crash:
        broker.start()
        producer.wire = broker.connect()
    else:
        broker.advance(1000)
    wait_until(lambda: producer.commit() == NONE, "the commit")
    assert both_partitions(producer) == [[b"a", "commit"], [b"b", "commit"]]


def test_writes_of_a_forgotten_producer_are_aborted(broker, producer):
    lose_power(broker, producer, state_bytes=0)
    assert both_partitions(producer) == [[b"a", "abort"], [b"b", "abort"]]
    assert producer.commit() == ErrorCode.INVALID_PRODUCER_ID_MAPPING


def test_a_transaction_that_is_remembered_in_part_is_aborted_whole(broker, producer):
    producer.commit()
    producer.write("orders", b"c", 0)
    remembered_bytes = state_segment(broker).stat().st_size
    producer.write("orders", b"d", 1)
    lose_power(broker, producer, state_bytes=remembered_bytes)
    assert both_partitions(producer) == [[b"a", "commit", b"c", "abort"], [b"b", "commit", b"d", "abort"]]
    assert producer.commit() == (ErrorCode.INVALID_TXN_STATE if producer.version_2 else ErrorCode.PRODUCER_FENCED)


def test_a_coordinator_that_has_lost_whole_transactions_still_ends_the_last_one(broker, producer):
    remembered_bytes = state_segment(broker).stat().st_size
    for _ in range(3):
        producer.commit()
        producer.write("orders", b"c")
    lose_power(broker, producer, state_bytes=remembered_bytes)
    broker.advance(60_001)
    assert contents(producer.wire, "orders")[-2:] == [b"c", "abort"]
    assert producer.describe().transaction_state == "CompleteAbort"


def test_one_topic_with_flush_settings_has_each_stage_of_a_commit_synced_before_the_next(broker, wire, producer):
    wire.create_topic("ledger", configs={"flush.messages": 1})
    producer.write("ledger", b"c")
    history = broker.filesystem.history
    history.clear()
    assert producer.commit() == NONE
    stages = [
        {("sync", "orders-0"), ("sync", "orders-1")},
        {("write", STATE)},
        {("sync", STATE)},
        {("write", "orders-0"), ("write", "orders-1"), ("write", "ledger-0")},
        {("sync", "orders-0"), ("sync", "orders-1"), ("sync", "ledger-0")},
        {("write", STATE)},
        {("sync", STATE)},
    ]
    remaining = iter(history)
    for stage in stages:
        while stage:
            stage.discard(next(remaining, None) or pytest.fail(f"{stage} is missing or too early in {history}"))


@pytest.mark.parametrize("name", ["__transaction_state", "__consumer_offsets"])
@pytest.mark.parametrize("producer", [True], indirect=True)
def test_junk_in_an_internal_topic_is_skipped_at_the_next_start(broker, producer, caplog, name):
    broker.run(broker.server.broker.internal_topics[name].ensure)
    keys = [b"", b"junk", b"\0\0\x7f", b"\0\0\0\1a", b"\0\2\0\1a"]
    junk = [Record(key, b"\0" + bytes([size]) * size) for key in keys for size in (0, 1, 9)]
    assert broker.connect("__admin_client").produce(name, build_batch(junk)).error_code == NONE
    producer.wire = broker.restart()
    assert producer.commit() == NONE
    assert "skipped an unreadable record" in caplog.text


@pytest.mark.full
@pytest.mark.parametrize("producer", [True], indirect=True)
def test_kafka_reads_the_coordinators_records(broker, producer):
    producer.commit()
    dumped = run_kafka_tool("DumpLogSegments", "--transaction-log-decoder", "--files", state_segment(broker)).stdout
    assert dumped.count('"transactionalId":"billing"') == 5
    assert '"PrepareCommit","transactionPartitions":[{"topic":"orders","partitionIds":[0,1]}]' in dumped
