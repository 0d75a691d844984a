"""`kill -9` of the broker, under real clients, loses nothing that it acknowledged."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clients import Client, Record
from tests.support.members import Member
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until

KILLS = 4
PARTITIONS = 2
RECORDS_PER_SEND = 400


@pytest.fixture
def doomed(tmp_path):
    with BrokerProcess(tmp_path) as broker:
        yield broker


@pytest.fixture
def client(driver, doomed):
    with Client(driver, doomed.address) as client:
        yield client


@pytest.mark.needs("idempotence")
def test_an_idempotent_producers_records_are_there_once_and_in_order(client, doomed, topic):
    client.create_topic(topic, PARTITIONS)
    # Small batches keep many requests in flight, so that a kill often falls between a write and its reply.
    producer = client.producer({"enable.idempotence": True, "batch.size": 256})
    acknowledged = []
    stopping = threading.Event()

    def produce_until_stopped():
        numbers = itertools.count()
        while not stopping.is_set():
            records = [Record(str(n), partition=n % PARTITIONS) for n in itertools.islice(numbers, RECORDS_PER_SEND)]
            offsets = producer.send(topic, records)
            acknowledged.extend([(r.partition, offset, r.value) for r, offset in zip(records, offsets, strict=True)])

    def wait_for_progress():
        before = len(acknowledged)
        wait_until(lambda: producing.done() or len(acknowledged) > before + RECORDS_PER_SEND, "acknowledgements")

    with ThreadPoolExecutor(1) as executor:
        producing = executor.submit(produce_until_stopped)
        try:
            for _ in range(KILLS):
                wait_for_progress()
                doomed.kill()
                doomed.start()
            wait_for_progress()
        finally:
            stopping.set()
    producing.result()

    consumer = client.consumer(topic)
    consumer.assign(list(range(PARTITIONS)))
    stored = [(record.partition, record.offset, record.value) for record in consumer.take(len(acknowledged))]
    assert sorted(stored) == sorted(acknowledged)
    assert sorted(stored) == sorted((n % PARTITIONS, n // PARTITIONS, str(n)) for n in range(len(acknowledged)))
    assert sum(consumer.offset_range(partition)[1] for partition in range(PARTITIONS)) == len(acknowledged)


def test_a_group_resumes_from_its_commit(client, doomed, topic, group):
    client.create_topic(topic)
    client.produce(topic, [Record("read")])
    first = Member(client, topic, group, {"enable.auto.commit": False})
    wait_until(lambda: first.values, "the first record")
    first.commit()
    first.close()
    client.produce(topic, [Record("unread")])

    doomed.kill()
    doomed.start()

    second = Member(client, topic, group)
    assert wait_until(lambda: second.values, "the second record") == ["unread"]
