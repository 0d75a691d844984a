"""`kill -9` of the broker, under real clients, loses nothing that it acknowledged."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clients import Client, Record
from tests.support.members import Member
from tests.support.processes import BrokerProcess, free_ports
from tests.support.relay import Relay
from tests.support.waiting import wait_until

PARTITIONS = 2
RECORDS_PER_SEND = 200
PROMPT_RETRIES = {"retry.backoff.ms": 20, "reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 20}


@pytest.fixture
def relay():
    with Relay(*free_ports(1)) as relay:
        yield relay


@pytest.fixture
def doomed(tmp_path, relay):
    settings = {"advertised.listeners": f"PLAINTEXT://{relay.address}"}
    with BrokerProcess(tmp_path, settings, port=relay.broker_port) as broker:
        yield broker


@pytest.fixture
def client(driver, doomed, relay):
    with Client(driver, relay.address) as client:
        yield client


@pytest.mark.needs("idempotence")
@pytest.mark.parametrize("kills", [1, pytest.param(3, marks=pytest.mark.full)])
def test_an_idempotent_producers_records_are_there_once_and_in_order(client, doomed, relay, topic, kills):
    client.create_topic(topic, PARTITIONS)
    # Small batches keep many requests in flight, so that several are retried after each kill.
    producer = client.producer({"enable.idempotence": True, "batch.size": 256} | PROMPT_RETRIES)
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
            for _ in range(kills):
                wait_for_progress()
                # By chance alone, a kill seldom falls between a write and its reply.
                with relay.losing_replies():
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
