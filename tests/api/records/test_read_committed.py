"""Fetch and ListOffsets stop at the last stable offset, and name the aborted transactions."""

import time

import pytest

from kbroker_protocol.messages.fetch import AbortedTransaction
from tests.support.batches import batch_of, records_in
from tests.support.transactions import LATEST, READ_COMMITTED, WireProducer, last_stable_offset
from tests.support.wire import fetch_request


@pytest.fixture
def producer(wire):
    wire.create_topic("orders")
    return WireProducer(wire).start()


def test_an_open_transaction_holds_back_the_plain_records_after_it(wire, producer):
    now_ms = time.time_ns() // 1_000_000
    later_ms = now_ms + 600_000
    wire.produce("orders", batch_of(b"before", timestamp_ms=now_ms))
    producer.write("orders", b"open")
    wire.produce("orders", batch_of(b"after", timestamp_ms=later_ms))
    fetched = wire.fetch("orders", isolation_level=READ_COMMITTED)
    assert (len(records_in(fetched)), fetched.last_stable_offset, fetched.high_watermark) == (1, 1, 3)
    assert len(records_in(wire.fetch("orders"))) == wire.list_offset("orders", LATEST).offset == 3
    assert last_stable_offset(wire, "orders") == 1
    assert wire.list_offset("orders", later_ms, isolation_level=READ_COMMITTED).offset == -1
    producer.commit()
    assert last_stable_offset(wire, "orders") == 4
    assert wire.list_offset("orders", later_ms, isolation_level=READ_COMMITTED).offset == 2


def test_a_fetch_lists_the_aborted_transactions_that_overlap_it(wire, producer):
    for _ in range(2):
        producer.write("orders", b"a")
        producer.write("orders", b"b")
        producer.abort()
    first, second = AbortedTransaction(producer.id, 0), AbortedTransaction(producer.id, 3)

    def aborted(offset, **fields):
        return wire.fetch("orders", offset, isolation_level=READ_COMMITTED, **fields).aborted_transactions

    assert [aborted(1), aborted(3), aborted(6)] == [[first, second], [second], []]
    assert aborted(0, partition_max_bytes=1) == [first]
    assert wire.fetch("orders").aborted_transactions is None


@pytest.mark.parametrize("min_bytes", [1, 100])
def test_a_parked_fetch_wakes_for_the_marker_and_not_for_the_records(broker, producer, min_bytes):
    consumer = broker.connect()
    consumer.send(fetch_request("orders", max_wait_ms=60_000, min_bytes=min_bytes, isolation_level=READ_COMMITTED), 12)
    broker.settle()
    producer.write("orders", bytes(200))
    producer.commit()
    assert len(records_in(consumer.receive().responses[0].partitions[0])) == 2
