"""One consumer: order, parallelism, commits, memory, failures and stopping."""

import asyncio
import signal
import threading
import time
from concurrent.futures import Future
from contextlib import closing

import kafka
import pytest

from kbroker.workers import HandlerError, ParallelConsumer, PartitionStats
from tests.support.transactions import WireProducer
from tests.support.waiting import PATIENCE_S, wait_until


@pytest.mark.parametrize("ordering", ["partition", "key", "none"])
def test_a_backlog_is_handled_once_and_in_order_through_many_pauses(scene, ordering):
    scene.create(partitions=3, records=60)
    member = scene.start(lambda record: time.sleep(record.offset % 3 / 1000), ordering=ordering, max_in_flight=20)
    scene.wait_for_commits()
    member.stop()
    scene.assert_all_handled_once_in_order(ordering)
    assert member.stats() == dict.fromkeys(range(3), PartitionStats(lag=0, in_flight=0, done=60, failed=0, retried=0))


def test_one_partition_fills_the_pool_as_it_grows_and_shrinks(scene):
    scene.create(records=6, keys=6)
    together = threading.Barrier(6, timeout=PATIENCE_S)
    later_threads = set()

    def handle(record):
        if record.offset < 6:
            together.wait()
        else:
            later_threads.add(threading.current_thread())
            time.sleep(0.001)

    member = scene.start(handle, ordering="key", workers=2)
    wait_until(lambda: together.n_waiting == 2, "both workers")
    member.consumer.resize(6)
    scene.wait_for_commits()
    member.consumer.resize(1)
    scene.write(0, [b"%d" % number for number in range(20)])
    scene.wait_for_commits()
    assert len(later_threads) == 1


def test_the_commit_stays_at_the_first_unfinished_record(scene):
    scene.create(records=10, keys=10)
    gate = scene.gate()
    member = scene.start(lambda record: record.offset == 3 and gate.wait(PATIENCE_S), ordering="key")
    wait_until(lambda: member.stats().get(0) and member.stats()[0].done == 9, "the other records")
    scene.wait_for_commits({0: 3})
    assert member.stats()[0] == PartitionStats(lag=7, in_flight=1, done=9, failed=0, retried=0)
    gate.set()
    scene.wait_for_commits()


def test_a_stuck_partition_is_paused_while_the_others_go_on(scene):
    scene.create(partitions=2, records=100)
    gate = scene.gate()
    member = scene.start(lambda record: record.partition == 0 and gate.wait(PATIENCE_S), max_in_flight=20, workers=2)
    scene.wait_for_commits({0: 0, 1: 100})
    wait_until(lambda: member.stats()[0].in_flight >= 20, "a full partition")
    assert member.stats()[0].in_flight < 40
    scene.write(0, [b"late"] * 50)
    wait_until(lambda: member.stats()[0].lag == 150, "the lag of the paused partition to grow")
    gate.set()
    scene.wait_for_commits()
    scene.assert_all_handled_once_in_order("partition")


def test_markers_and_aborted_records_do_not_hold_back_the_commit(scene):
    scene.create()
    producer = WireProducer(scene.wire).start()
    for end in (producer.commit, producer.abort, producer.commit, producer.abort):
        # Apache Kafka refuses this until it has written the last transaction's marker.
        wait_until(lambda: not any(producer.add(scene.topic, 0)), "a new transaction")
        producer.write(scene.topic, b"job")
        wait_until(lambda end=end: not end(), "the end of the transaction")
    knows_transactions = "isolation_level" in kafka.KafkaConsumer.DEFAULT_CONFIG
    scene.start(**{"isolation_level": "read_committed"} if knows_transactions else {})
    scene.wait_for_commits({0: 8})
    assert [offset for _, _, offset in scene.handled] == ([0, 4] if knows_transactions else list(range(8)))


def test_a_failing_record_is_retried_with_backoff_before_the_next_starts(scene):
    scene.create(records=3)
    tries = []

    def handle(record):
        tries.append((record.offset, time.monotonic()))
        if record.offset == 1 and len(tries) < 4:
            raise OSError("not yet")

    member = scene.start(handle, retries=2, backoff_ms=20)
    scene.wait_for_commits()
    offsets, times = zip(*tries, strict=True)
    assert offsets == (0, 1, 1, 1, 2)
    assert times[2] - times[1] >= 0.02
    assert times[3] - times[2] >= 0.04
    assert member.stats()[0] == PartitionStats(lag=0, in_flight=0, done=3, failed=0, retried=2)


def fail_at_2(record):
    if record.offset == 2:
        raise OSError("poison")


def refuse(record, error):
    raise LookupError("no dead-letter topic")


@pytest.mark.parametrize(("on_error", "cause"), [(None, OSError), (refuse, LookupError)])
def test_after_the_last_try_run_raises_and_the_record_is_uncommitted(scene, on_error, cause):
    scene.create(records=5)
    consumer = scene.consumer(fail_at_2, retries=1, backoff_ms=1, on_error=on_error)
    with pytest.raises(HandlerError, match=f"offset 2 of {scene.topic}-0 failed on try 2") as raised:
        consumer.run()
    assert (raised.value.record.offset, type(raised.value.__cause__)) == (2, cause)
    assert scene.committed() == {0: 2}
    assert scene.handled == scene.written[:2]
    assert consumer.stats()[scene.topic, 0].failed == 1


def test_on_error_takes_a_record_and_the_rest_follow(scene):
    scene.create(records=5)
    taken = []
    member = scene.start(fail_at_2, retries=0, on_error=lambda record, error: taken.append((record.offset, str(error))))
    scene.wait_for_commits()
    assert taken == [(2, "poison")]
    assert member.stats()[0] == PartitionStats(lag=0, in_flight=0, done=4, failed=1, retried=0)


@pytest.mark.parametrize(
    ("handler", "kind"),
    [
        (lambda _: asyncio.sleep(0), "coroutine"),
        (lambda record: (byte for byte in record.value), "generator"),
        (lambda _: Future(), "Future"),
    ],
)
def test_a_handler_that_returns_unfinished_work_commits_nothing(scene, handler, kind):
    scene.create(records=1)
    consumer = ParallelConsumer(scene.topic, handler, bootstrap_servers=scene.address, group_id=scene.group)
    with pytest.raises(HandlerError, match=f"returned a {kind}"):
        consumer.run()
    assert scene.committed() == {0: 0}


def test_a_dead_letter_that_is_not_waited_for_is_not_committed(scene):
    scene.create(records=3)
    producer = scene.enter_context(closing(kafka.KafkaProducer(bootstrap_servers=scene.address)))
    consumer = scene.consumer(fail_at_2, retries=0, on_error=lambda record, _: producer.send(scene.topic, record.value))
    with pytest.raises(HandlerError, match="on_error returned a Future"):
        consumer.run()
    assert scene.committed() == {0: 2}


def test_a_deserializer_that_raises_ends_the_run_and_skips_nothing(scene):
    scene.create()
    scene.write(0, [b"1", b"two", b"3"])
    with pytest.raises(ValueError, match="two"):
        scene.consumer(key_deserializer=int).run()
    assert scene.committed().get(0, 0) == len(scene.handled) <= 1


def test_a_signal_handler_stops_it_and_the_running_record_is_finished_and_committed(scene):
    scene.create(records=5)
    signalled = scene.gate()

    def handle(record):
        if record.offset == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            signalled.wait(PATIENCE_S)

    consumer = scene.consumer(handle, commit_interval_ms=60_000)
    previous = signal.signal(signal.SIGUSR1, lambda *_: (consumer.stop(), signalled.set()))
    scene.callback(signal.signal, signal.SIGUSR1, previous)
    consumer.run()
    assert scene.handled == scene.written[:2]
    assert scene.committed() == {0: 2}
    with pytest.raises(RuntimeError, match="runs once"):
        consumer.run()


def test_ctrl_c_commits_what_was_finished(scene):
    scene.create(records=5)

    def handle(record):
        if record.offset == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        time.sleep(0.02)

    scene.callback(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, signal.default_int_handler))
    with pytest.raises(KeyboardInterrupt):
        scene.consumer(handle, commit_interval_ms=60_000).run()
    assert len(scene.handled) >= 2
    assert scene.committed() == {0: len(scene.handled)}


def test_a_stop_waits_for_a_stuck_handler_only_so_long(scene):
    scene.create(records=5)
    gate = scene.gate()

    def handle(record):
        if record.offset == 2:
            consumer.close()
            gate.wait(PATIENCE_S)

    consumer = scene.consumer(handle, drain_timeout_ms=50)
    consumer.run()
    assert scene.handled == scene.written[:2]
    assert scene.committed() == {0: 2}


def test_no_thread_is_left_behind(scene):
    scene.create(records=5)
    before = set(threading.enumerate())
    member = scene.start()
    scene.wait_for_commits()
    member.stop()
    scene.consumer().close()
    wait_until(lambda: set(threading.enumerate()) <= before, lambda: f"the end of {threading.enumerate()}")
