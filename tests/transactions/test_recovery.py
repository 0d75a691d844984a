"""Transactions through restarts, full disks and failed syncs: whole or absent, and never left open."""

from pathlib import Path

import pytest

from kbroker.transactions.records import encode_key, encode_value
from kbroker.transactions.transaction import State, Transaction
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.producer import Producer
from kbroker_protocol.records import Record, build_batch
from tests.support.java import run_kafka_tool
from tests.support.transactions import READ_COMMITTED, contents, last_stable_offset
from tests.support.waiting import wait_until
from tests.transactions.logs import STATE, both_partitions, segment_of

NONE = ErrorCode.NONE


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


@pytest.mark.parametrize("settings", [{"log.flush.interval.messages": 1}])
@pytest.mark.parametrize("folder", [STATE, "orders-0"])
def test_a_commit_whose_sync_fails_is_acknowledged_only_after_the_next_start(broker, producer, folder):
    broker.filesystem.unsyncable = {folder}
    assert NONE not in (producer.commit(), producer.commit())
    broker.crash()
    broker.filesystem.unsyncable = set()
    broker.start()
    producer.wire = broker.connect()
    wait_until(lambda: producer.commit() == NONE, "the commit")
    assert both_partitions(producer) == [[b"a", "commit"], [b"b", "commit"]]


def test_no_producer_id_is_handed_out_until_its_block_is_synced(broker, wire):
    broker.filesystem.unsyncable = {Path(broker.server.cluster.metadata.replica.log.folder).name}
    answers = [wire.call(InitProducerIdRequest(name, 60_000)) for name in (None, None, "billing", "billing")]
    assert [answer.error_code for answer in answers] == [ErrorCode.NOT_COORDINATOR] * 4
    broker.filesystem.unsyncable = set()


@pytest.mark.parametrize("crash", [False, True])
def test_records_deleted_from_an_open_transaction_leave_the_rest_of_it_aborted(broker, wire, producer, crash):
    producer.write("orders", b"c")
    wire.call(DeleteRecordsRequest([DeleteRecordsTopic("orders", [DeleteRecordsPartition(0, 1)])]))
    producer.wire = wire = broker.restart(crash=crash)
    assert last_stable_offset(wire, "orders") == 1
    assert producer.abort() == NONE
    fetched = wire.fetch("orders", 1, isolation_level=READ_COMMITTED)
    assert (fetched.last_stable_offset, [one.producer_id for one in fetched.aborted_transactions]) == (3, [producer.id])


def test_a_topic_made_again_in_a_transaction_gets_its_marker(broker, wire, producer):
    wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5)
    wire.create_topic("orders")
    assert producer.produce("orders", b"c", sequence=0) == NONE
    producer.wire = broker.restart(crash=True)
    assert producer.commit() == NONE
    assert contents(producer.wire, "orders") == [b"c", "commit"]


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
    broker.run(broker.server.cluster.internal_topics[name].ensure)
    keys = [b"", b"junk", b"\0\0\x7f", b"\0\0\0\1a", b"\0\2\0\1a"]
    junk = [Record(key, b"\0" + bytes([size]) * size) for key in keys for size in (0, 1, 9)]
    assert broker.connect("__admin_client").produce(name, build_batch(junk)).error_code == NONE
    producer.wire = broker.restart()
    assert producer.commit() == NONE
    assert "skipped an unreadable record" in caplog.text


@pytest.mark.parametrize(("epoch", "index"), [(2**15 - 1, 0), (0, -9)])
def test_a_record_of_an_impossible_transaction_is_skipped_at_the_next_start(broker, producer, caplog, epoch, index):
    impossible = Transaction(
        transactional_id="junk",
        producer=Producer(99, epoch),
        timeout_ms=1,
        state=State.ONGOING,
        partitions=frozenset({("orders", index)}),
        updated_ms=0,
    )
    batch = build_batch([Record(encode_key("junk"), encode_value(impossible))])
    assert broker.connect("__admin_client").produce("__transaction_state", batch).error_code == NONE
    producer.wire = broker.restart()
    assert producer.commit() == NONE
    assert "skipped an unreadable record" in caplog.text


@pytest.mark.full
@pytest.mark.parametrize("producer", [True], indirect=True)
def test_kafka_reads_the_coordinators_records(broker, producer):
    producer.commit()
    segment = segment_of(broker, STATE)
    dumped = run_kafka_tool("DumpLogSegments", "--transaction-log-decoder", "--files", segment).stdout
    assert dumped.count('"transactionalId":"billing"') == 5
    assert '"PrepareCommit","transactionPartitions":[{"topic":"orders","partitionIds":[0,1]}]' in dumped
