"""Without flush settings, a power loss leaves each log cut at a different moment."""

import os

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.records import Record, build_batch
from tests.support.transactions import WireProducer, contents
from tests.transactions.logs import STATE, both_partitions, segment_of


def size_of(broker, folder):
    return segment_of(broker, folder).stat().st_size


def lose_power(broker, producer, folder, size_bytes):
    """One log loses its tail, and the others keep theirs."""
    broker.crash()
    os.truncate(segment_of(broker, folder), size_bytes)
    broker.start()
    producer.wire = broker.connect()


def test_writes_of_a_forgotten_producer_are_aborted(broker, producer):
    lose_power(broker, producer, STATE, 0)
    assert both_partitions(producer) == [[b"a", "abort"], [b"b", "abort"]]
    assert producer.commit() == ErrorCode.INVALID_PRODUCER_ID_MAPPING


def test_a_start_aborts_writes_even_if_no_transaction_was_ever_stored(broker):
    broker.restart({"transaction.partition.verification.enable": False})
    wire = broker.connect()
    wire.create_topic("orders")
    batch = build_batch([Record(value=b"a")], producer_id=7, producer_epoch=0, base_sequence=0, transactional=True)
    assert wire.produce("orders", batch, transactional_id="billing").error_code == ErrorCode.NONE
    broker.restart()
    assert contents(broker.connect(), "orders") == [b"a", "abort"]


def test_a_transaction_that_is_remembered_in_part_is_aborted_whole(broker, producer):
    producer.commit()
    producer.write("orders", b"c", 0)
    remembered_bytes = size_of(broker, STATE)
    producer.write("orders", b"d", 1)
    lose_power(broker, producer, STATE, remembered_bytes)
    assert both_partitions(producer) == [[b"a", "commit", b"c", "abort"], [b"b", "commit", b"d", "abort"]]
    assert producer.commit() == (ErrorCode.INVALID_TXN_STATE if producer.version_2 else ErrorCode.PRODUCER_FENCED)


def test_a_coordinator_that_has_lost_whole_transactions_still_ends_the_last_one(broker, producer):
    remembered_bytes = size_of(broker, STATE)
    for _ in range(3):
        producer.commit()
        producer.write("orders", b"c")
    lose_power(broker, producer, STATE, remembered_bytes)
    broker.advance(60_001)
    assert contents(producer.wire, "orders")[-2:] == [b"c", "abort"]
    assert producer.describe().transaction_state == "CompleteAbort"


@pytest.mark.parametrize("lost_epochs", [1, 3])
def test_an_epoch_that_only_a_partition_remembers_is_not_handed_out_again(broker, producer, lost_epochs):
    producer.commit()
    remembered_bytes = size_of(broker, STATE)
    for _ in range(lost_epochs):
        producer.start().write("orders", b"old")
        producer.commit()
    lose_power(broker, producer, STATE, remembered_bytes)
    successor = WireProducer(producer.wire, producer.transactional_id, version_2=producer.version_2).start()
    successor.write("orders", b"new")
    assert successor.commit() == ErrorCode.NONE
    assert contents(producer.wire, "orders")[-2:] == [b"new", "commit"]


def test_records_whose_abort_marker_is_lost_do_not_join_a_later_epochs_commit(broker, producer):
    remembered_bytes = size_of(broker, "orders-0")
    producer.start().write("orders", b"c")
    lose_power(broker, producer, "orders-0", remembered_bytes)
    assert producer.commit() != ErrorCode.NONE
    assert contents(producer.wire, "orders") == [b"a", "abort"]


def test_records_whose_abort_marker_is_lost_do_not_join_a_commit_that_is_finished_at_the_start(broker, producer):
    remembered_bytes = size_of(broker, "orders-0")
    producer.start().write("orders", b"c")
    broker.filesystem.full = {"orders-0"}
    assert producer.commit() == ErrorCode.CONCURRENT_TRANSACTIONS
    broker.crash()
    os.truncate(segment_of(broker, "orders-0"), remembered_bytes)
    broker.filesystem.full = set()
    broker.start()
    assert contents(broker.connect(), "orders") == [b"a", "abort"]
