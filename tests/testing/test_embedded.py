import asyncio
import gc
import logging
import os
import pickle
import signal
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from freezegun import freeze_time
from kafka.partitioner import murmur2

from kbroker.testing import EmbeddedBroker, Record
from tests.support.batches import batch_of, values_in
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire


def values(records):
    return [record.value for record in records]


def test_what_the_test_writes_a_client_reads_and_the_other_way_round(kafka_broker, connect):
    written = kafka_broker.produce("orders", "é", key=b"k", headers={"trace": "1", "none": None}, timestamp_ms=5)
    headers = (("trace", b"1"), ("none", None))
    assert written == Record(
        topic="orders", partition=0, offset=0, key=b"k", value="é".encode(), headers=headers, timestamp_ms=5
    )
    assert values_in(connect().fetch("orders")) == [written.value]
    connect().produce("orders", batch_of(b"b", b"c"))
    assert kafka_broker.records("orders")[0] == written
    assert values(kafka_broker.records("orders")[1:]) == [b"b", b"c"]


def test_keys_go_where_a_producer_would_put_them_and_records_without_one_are_spread(kafka_broker):
    kafka_broker.create_topic("orders", partitions=7)
    assert sorted(kafka_broker.produce("orders", b"").partition for _ in range(7)) == list(range(7))
    for key in (b"", b"alice", b"bob", bytes(range(200))):
        assert kafka_broker.produce("orders", None, key=key).partition == (murmur2(key) & 0x7FFFFFFF) % 7


def test_open_and_aborted_transactions_are_hidden_unless_asked_for(kafka_broker, transactional):
    kafka_broker.create_topic("orders")
    for value, end in [(b"aborted", transactional.abort_transaction), (b"kept", transactional.commit_transaction)]:
        transactional.begin_transaction()
        transactional.produce("orders", value)
        transactional.flush(PATIENCE_S)
        end(PATIENCE_S)
    transactional.begin_transaction()
    transactional.produce("orders", b"open")
    transactional.flush(PATIENCE_S)
    assert values(kafka_broker.records("orders")) == [b"kept"]
    assert values(kafka_broker.records("orders", uncommitted=True)) == [b"aborted", b"kept", b"open"]
    with pytest.raises(AssertionError, match=r"(?s)it has 1, and 2 more that.*Likely cause: an open transaction"):
        kafka_broker.wait_for_records("orders", 2, timeout=0)

    with ThreadPoolExecutor(1) as executor:
        waiting = executor.submit(kafka_broker.wait_for_records, "orders", 2)
        transactional.commit_transaction(PATIENCE_S)
        assert values(waiting.result()) == [b"kept", b"open"]


def test_lag_counts_records_and_not_transaction_markers(kafka_broker, transactional, commit):
    kafka_broker.create_topic("orders")
    transactional.begin_transaction()
    for value in (b"a", b"b", b"c"):
        transactional.produce("orders", value)
    transactional.commit_transaction(PATIENCE_S)
    commit("billing", "orders", 1)
    assert (kafka_broker.committed("billing"), kafka_broker.lag("billing")) == ({("orders", 0): 1}, 2)
    with pytest.raises(AssertionError, match=r"behind by 2 in orders-0 \(committed: 1\)"):
        kafka_broker.wait_until_caught_up("billing", timeout=0.01)
    commit("billing", "orders", 3)
    kafka_broker.wait_until_caught_up("billing", timeout=0)


def test_waits_follow_a_group_as_it_forms_reads_and_rebalances(kafka_broker, consume):
    kafka_broker.create_topic("orders", partitions=2)
    kafka_broker.wait_for_group("billing", members=0)
    first, second = consume("orders"), consume("orders")
    kafka_broker.wait_for_group("billing", members=2)
    kafka_broker.rebalance("billing")
    kafka_broker.wait_for_group("billing", members=2)
    kafka_broker.produce("orders", b"a")
    kafka_broker.produce("orders", b"b")
    kafka_broker.wait_until_caught_up("billing")
    assert kafka_broker.committed("billing") == {("orders", 0): 1, ("orders", 1): 1}
    wait_until(lambda: set(first + second) == {b"a", b"b"}, "both records")
    with pytest.raises(AssertionError, match=r"it is Stable with 2 members \('rdkafka', 'rdkafka'\)"):
        kafka_broker.wait_for_group("billing", members=3, timeout=0)


def test_a_timeout_says_what_was_there_instead(kafka_broker):
    kafka_broker.produce("orders", b"\x1b[2J" * 100, key=b"alice")
    with pytest.raises(AssertionError, match=r"it has 1\n.*offset 0: key b'alice', value b'\\x1b.*\.\.\."):
        kafka_broker.wait_for_records("orders", 2, timeout=timedelta(milliseconds=10))
    with pytest.raises(AssertionError, match="no such topic; the topics are 'orders'"):
        kafka_broker.wait_for_records("invoices", timeout=0)
    with pytest.raises(AssertionError, match=r"(?s)no such group.*no client has connected"):
        kafka_broker.wait_until_caught_up("billing", timeout=0)


@pytest.mark.asyncio
async def test_the_awaitable_waits_leave_the_loop_to_the_application(kafka_broker):
    address = kafka_broker.bootstrap_servers
    kafka_broker.create_topic("orders")

    async def application():
        settings = {"group_id": "billing", "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
        async with (
            AIOKafkaProducer(bootstrap_servers=address) as producer,
            AIOKafkaConsumer("orders", bootstrap_servers=address, **settings) as consumer,
        ):
            await producer.send("invoices", (await consumer.getone()).value)

    running = asyncio.create_task(application())
    await kafka_broker.wait_for_group_async("billing")
    kafka_broker.produce("orders", b"5")
    assert values(await kafka_broker.wait_for_records_async("invoices")) == [b"5"]
    await kafka_broker.wait_until_caught_up_async("billing")
    await running


@pytest.mark.asyncio
async def test_a_stop_ends_a_wait_at_once(kafka_broker):
    waiting = asyncio.create_task(kafka_broker.wait_for_group_async("billing", timeout=3600))
    await asyncio.sleep(0)
    kafka_broker.stop()
    with pytest.raises(RuntimeError, match="stopped during the wait"):
        await waiting


@pytest.mark.parametrize("halt", [EmbeddedBroker.stop, EmbeddedBroker.crash])
def test_a_restart_keeps_the_port_and_the_data(kafka_broker, connect, halt):
    address = kafka_broker.bootstrap_servers
    kafka_broker.produce("orders", b"a")
    halt(kafka_broker)
    with pytest.raises(ConnectionRefusedError):
        connect()
    with pytest.raises(RuntimeError, match=r"is stopped; call start\(\)"):
        kafka_broker.records("orders")
    kafka_broker.start()
    assert kafka_broker.bootstrap_servers == address
    assert values_in(connect().fetch("orders")) == [b"a"]


@pytest.mark.kafka_config({"num.partitions": 2})
def test_each_copy_of_a_snapshot_is_its_own_and_has_no_ghost_members(kafka_broker, kafka_broker_factory, consume):
    kafka_broker.produce("orders", b"seed")
    consume("orders")
    kafka_broker.wait_until_caught_up("billing")
    snapshot = pickle.loads(pickle.dumps(kafka_broker.snapshot()))
    one, other = kafka_broker_factory(snapshot=snapshot), kafka_broker_factory(snapshot=snapshot)
    assert one.produce("orders", b"more", partition=0).offset == 1
    assert values(other.records("orders")) == values(kafka_broker.records("orders")) == [b"seed"]
    assert other.committed("billing") == {("orders", 0): 1}
    other.wait_for_group("billing", members=0, timeout=0)
    assert other.produce("new", b"", partition=1).partition == 1


def test_a_folder_that_the_test_names_is_left_in_place(tmp_path):
    for count in (1, 2):
        with EmbeddedBroker({"log.dirs": tmp_path}) as broker:
            broker.produce("orders", b"a")
            assert len(broker.records("orders")) == count


@pytest.mark.kafka_config({"auto.create.topics.enable": False})
@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda broker: broker.create_topic("orders"), "already exists"),
        (lambda broker: broker.create_topic("a b"), "use only ASCII letters"),
        (lambda broker: broker.create_topic("a", config={"retention.ms": "soon"}), "retention.ms"),
        (lambda broker: broker.produce("orders", {"total": 5}), "serialize it"),
        (lambda broker: broker.produce("orders", b"", partition=1), "has partitions 0 to 0"),
        (lambda broker: broker.produce("orders", b"", partition=-1), "at least 0"),
        (lambda broker: broker.produce("missing", b""), "create it first"),
        (lambda broker: broker.produce("__consumer_offsets", b""), "Only the broker"),
        (lambda broker: broker.advance_time(60), "timedelta"),
        (lambda broker: broker.advance_time(timedelta(days=-1)), "cannot be negative"),
        (lambda broker: broker.rebalance("billing"), "there are no groups"),
        (lambda broker: broker.lag("billing"), "does not exist"),
        (lambda broker: broker.start(), "already running"),
        (lambda broker: EmbeddedBroker().bootstrap_servers, "has not been started"),
        (lambda broker: EmbeddedBroker({"num.partitions": 0}), "num.partitions"),
        (lambda broker: EmbeddedBroker({"log.dirs": "x"}, snapshot=broker.snapshot()), "leave out log.dirs"),
    ],
)
def test_misuse_raises_at_once_and_says_what_to_do(kafka_broker, misuse, advice):
    kafka_broker.create_topic("orders")
    with pytest.raises((ValueError, TypeError, RuntimeError), match=advice):
        misuse(kafka_broker)


def test_a_misspelt_setting_is_pointed_out():
    with pytest.warns(UserWarning, match=r"did you mean num\.partitions"):
        EmbeddedBroker({"num_partitions": 3})


def test_it_keeps_real_time_under_freezegun():
    with freeze_time("2001-01-01"), EmbeddedBroker() as broker:
        broker.create_topic("orders", config={"retention.ms": 60_000})
        assert broker.produce("orders", b"a").timestamp_ms > 1.7e12
        with pytest.raises(AssertionError, match="it has 1"):
            broker.wait_for_records("orders", 2, timeout=0.01)
        with Wire(broker.bootstrap_servers) as wire:
            assert values_in(wire.fetch("orders", 1, max_wait_ms=10, min_bytes=1)) == []
        broker.advance_time(timedelta(minutes=2))
        assert broker.records("orders") == []


def process_state():
    gc.collect()
    loggers = [logging.getLogger(), logging.getLogger("kbroker")]
    return {
        "threads": {thread for thread in threading.enumerate() if thread.name.startswith(("kbroker", "asyncio"))},
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "logging": [(logger.level, list(logger.handlers), logger.propagate) for logger in loggers],
        "policy": asyncio.get_event_loop_policy(),
    }


def test_a_running_broker_leaves_logging_signals_and_the_loop_policy_alone():
    before = process_state()
    with EmbeddedBroker():
        assert process_state() | {"threads": None} == before | {"threads": None}
    assert process_state() == before


def test_a_broker_that_cannot_start_says_why_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = process_state()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        broker = EmbeddedBroker({"listeners": f"PLAINTEXT://127.0.0.1:{taken.getsockname()[1]}"})
        with pytest.raises(RuntimeError, match="is in use"), broker:
            pass
    assert (process_state(), os.listdir(tmp_path)) == (before, [])


@pytest.mark.parametrize("count", [10, pytest.param(500, marks=pytest.mark.full)])
def test_brokers_in_a_row_leave_no_thread_descriptor_or_file(run_pytest, count):
    """In a process of its own, where no other test's clients open and close things meanwhile."""
    source = f"""
        import gc, os, socket, tempfile, threading
        from kbroker.testing import EmbeddedBroker

        def use(number):
            with EmbeddedBroker() as broker:
                broker.produce("orders", b"a")
                host, port = broker.bootstrap_servers.split(":")
                with socket.create_connection((host, port)):
                    broker.crash() if number % 2 else broker.wait_for_records("orders")

        def held():
            return threading.enumerate(), os.listdir("/dev/fd"), os.listdir(tempfile.gettempdir())

        def test_it():
            use(0)  # libuv opens one pipe for the whole process
            gc.disable()
            before = held()
            for number in range({count}):
                use(number)
            assert held() == before
    """
    result = run_pytest(source, "-W", "error")
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("is_restarted", [False, True])
def test_reading_a_damaged_log_says_where_it_is_damaged(tmp_path, is_restarted):
    with EmbeddedBroker({"log.dirs": str(tmp_path)}) as broker:
        broker.produce("orders", value=b"sound")
        if is_restarted:
            broker.stop()
        [segment] = tmp_path.glob("orders-0/*.log")
        with segment.open("r+b") as file:
            file.seek(segment.read_bytes().index(b"sound"))
            file.write(b"wrong")
        if is_restarted:
            broker.start()
        for read in (broker.records, broker.wait_for_records):
            with pytest.raises(RuntimeError, match=r"cannot read its log.*orders-0/0+\.log is damaged at byte 0"):
                read("orders")


def test_a_record_that_is_past_retention_is_warned_of_once(kafka_broker, caplog):
    kafka_broker.create_topic("kept", config={"retention.ms": -1})
    for topic in "kept", "short", "short":
        kafka_broker.produce(topic, "old", timestamp_ms=1000)
    [warning] = [message for message in caplog.messages if "already older than retention.ms" in message]
    assert "'short'" in warning
