import json

import pytest
from confluent_kafka import Consumer

from tests.groups.consumers import WireConsumer
from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until
from tests.support.wire import Wire
from tests.testing.applications import polling


def refusal(console, path):
    status, body = console.send("GET", f"/api/wait/{path}")
    return status, json.loads(body)["error"]


def test_a_consumer_at_its_defaults_misses_nothing_after_the_wait(console):
    console.post("/api/topics", name="t")
    consumer = Consumer({"bootstrap.servers": console.broker.address, "group.id": "g", "fetch.wait.max.ms": 20})
    consumer.subscribe(["t"])
    records = []
    with polling(consumer, records.extend):
        console.get("/api/wait/consuming", group="g")
        console.post("/api/topics/t/records", value="a")
        wait_until(lambda: records, "the record")
        status, error = refusal(console, "consuming?group=g&members=2&timeout_ms=0")
    assert (status, error.partition(" (")[0]) == (
        412,
        "waited 0 s for group 'g' to consume with 2 members, and it is Stable with 1 member",
    )


@pytest.mark.parametrize(("arguments", "status"), [([], 412), (["--test-controls"], 200)])
def test_only_a_broker_for_tests_watches_fetches_between_waits(tmp_path, arguments, status):
    with BrokerProcess(tmp_path, arguments=["--console", *arguments]) as broker, Wire(broker.address) as wire:
        console = Console(broker)
        wire.create_topic("t")
        member = WireConsumer(wire, "one", "g")
        member.join("t")
        member.beat()
        assert "has not fetched" in refusal(console, "consuming?group=g&timeout_ms=0")[1]
        wire.fetch("t")
        assert console.send("GET", "/api/wait/consuming?group=g&timeout_ms=0")[0] == status


def test_a_record_is_found_by_its_key_or_by_text_in_its_value(console):
    console.post("/api/topics", name="t")
    for key, value in ("a", "due"), ("b", "due"), ("b", "now paid"):
        console.post("/api/topics/t/records", key=key, value=value)
    queries = {"key": "b"}, {"key_hex": "62"}, {"value_contains": "due"}, {"key": "b", "value_contains": "paid"}
    assert [console.get("/api/wait/record", topic="t", **query)["offset"] for query in queries] == [1, 1, 0, 2]
    status, error = refusal(console, "record?topic=t&key=a&value_contains=paid&timeout_ms=0")
    assert (status, "with key b'a' and with the text b'paid' in 't', and it has 3" in error) == (412, True)


@pytest.mark.parametrize("query", ["", "&key=a&key_hex=61", "&key_hex=6"])
def test_a_record_must_be_described_once(console, query):
    assert refusal(console, f"record?topic=t{query}")[0] == 400


def test_silence_is_refused_when_there_is_a_record_too_many(console):
    console.post("/api/topics", name="t")
    console.post("/api/topics/t/records", value="a")
    console.get("/api/wait/no-more-records", topic="t", count=1, within_ms=10)
    status, error = refusal(console, "no-more-records?topic=t&within_ms=3600000")
    assert (status, error.splitlines()[0]) == (412, "expected at most 0 records in 't', and it has 1")
