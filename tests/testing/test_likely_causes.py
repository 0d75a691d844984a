"""What the report of a failed test blames, and what it must not."""

import re

import pytest

from tests.testing.user_runs import run_users_tests

USERS_TESTS = """
    import asyncio, pytest
    from aiokafka import AIOKafkaProducer
    from confluent_kafka import Consumer

    @pytest.fixture(scope="module")
    def shared(kafka_broker_factory):
        broker = kafka_broker_factory()
        broker.create_topic("orders")
        return broker

    def test_first_beside_shared(shared):
        assert 1 == 2

    def test_beside_shared():
        assert 1 == 2

    def test_reading_shared(shared):
        assert shared.records("orders")

    def test_slip(kafka_broker):
        kafka_broker.produce("orders", 5)

    def test_never_given_the_address(kafka_broker):
        received = []
        assert received

    def test_blocking_the_loop(kafka_broker):
        async def send():
            async with AIOKafkaProducer(bootstrap_servers=kafka_broker.bootstrap_servers) as producer:
                await producer.send("orders", b"a")

        async def main():
            sending = asyncio.create_task(send())
            kafka_broker.wait_for_records("orders", timeout=0.01)

        asyncio.run(main())

    @pytest.mark.parametrize("name, uncommitted", [("ordres", True), ("order-events", False)])
    def test_mistyped(kafka_broker, name, uncommitted):
        kafka_broker.produce("orders", b"a")
        [order] = kafka_broker.records(name, uncommitted=uncommitted)

    def test_rightly_absent(kafka_broker):
        kafka_broker.produce("orders", b"a")
        assert not kafka_broker.records("dead-letters")
        [_, _] = kafka_broker.records("orders")

    def test_late_start(kafka_broker):
        kafka_broker.produce("orders", b"a")
        settings = {"group.id": "billing", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer(kafka_broker.client_settings("confluent-kafka") | settings)
        consumer.subscribe(["orders"])
        assert not consumer.poll(60).error()
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    output = run_users_tests(tmp_path_factory.mktemp("causes"), USERS_TESTS, "--tb=short", "-rN").stdout
    _, *parts = re.split(r"^_+ (test_\S+) _+$", output, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("name", ["first_beside_shared", "beside_shared", "slip", "rightly_absent"])
def test_no_cause_is_given_without_evidence(reports, name):
    assert "Likely cause" not in reports[f"test_{name}"]


def test_a_shared_broker_is_left_out_of_the_report_of_a_test_that_did_not_use_it(reports):
    assert "kbroker at" not in reports["test_beside_shared"]
    assert reports["test_slip"].count("kbroker at") == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("reading_shared", "no client has connected"),
        ("never_given_the_address", "no client has connected"),
        ("blocking_the_loop", "use `await wait_for_records_async(...)`"),
        ("mistyped[ordres-True]", "'ordres', which does not exist, while 'orders' has records"),
        ("mistyped[order-events-False]", "'order-events', and no topic has that name; the topics are 'orders'"),
        ("late_start", "call wait_until_consuming"),
    ],
)
def test_the_true_cause_is_the_only_one_given(reports, name, cause):
    [given] = set(re.findall("Likely cause: (.*)", reports[f"test_{name}"]))
    assert cause in given
