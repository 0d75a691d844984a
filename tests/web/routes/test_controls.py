import json
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from kbroker_protocol.errors import ErrorCode
from tests.groups.consumers import WireConsumer
from tests.support.batches import batch_of
from tests.support.transactions import WireProducer
from tests.support.waiting import PATIENCE_S
from tests.web.scenes import HOSTILE, commit, join_alone


def test_a_fault_fires_and_its_client_is_shown_the_error_in_words(console, wire):
    wire.create_topic("t")
    console.post("/api/faults", api="Produce", error="MESSAGE_TOO_LARGE", topic="t")
    assert [wire.produce("t", batch_of(b"a")).error_code for _ in range(2)] == [ErrorCode.MESSAGE_TOO_LARGE, 0]
    assert console.get("/api/faults")["faults"][0]["fired"] == 1
    [[error]] = [each["errors"] for each in console.get("/api/connections")["connections"] if each["errors"]]
    assert (error["api"], error["error"], error["topic"]) == ("Produce", "MESSAGE_TOO_LARGE", "t")


def test_a_wait_ends_when_the_records_come_or_says_what_was_there(console, wire):
    wire.create_topic("t")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(console.get, "/api/wait/records", topic="t")
        status, body = console.send("GET", "/api/wait/records?topic=t&timeout_ms=20")
        assert (status, json.loads(body)["error"]) == (412, "waited 0.02 s for 1 record in 't', and it has 0")
        wire.produce("t", batch_of(b"a"))
        assert waiting.result()["records"][0]["value"]["text"] == "a"
    commit(wire, "g", "t", 1)
    console.get("/api/wait/caught-up", group="g")


def test_a_wait_counts_every_record_and_gives_the_first_thousand(console, wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(*[b"a"] * 1200))
    waited = console.get("/api/wait/records", topic="t", count=1100)
    assert (waited["count"], [each["offset"] for each in waited["records"]]) == (1200, list(range(1000)))


def test_moving_time_applies_retention(console):
    console.post("/api/topics", name="t", settings={"retention.ms": 3_600_000})
    console.post("/api/topics/t/records", value="a")
    console.post("/api/advance-time", duration_ms=7_200_000)
    assert console.get("/api/topics/t/records")["records"] == []


def test_a_reset_leaves_nothing_and_names_the_faults_that_never_fired(console, wire):
    wire.create_topic("t")
    producer = WireProducer(wire).start()
    producer.write("t", b"open")
    join_alone(wire, "g", "t")
    console.get("/api/wait/group", group="g")
    console.post("/api/faults", api="CreateTopics", effect="disconnect")
    assert console.post("/api/reset") == {"unfired_faults": ["a disconnection for CreateTopics"]}
    assert all(topic["is_internal"] for topic in console.get("/api/topics")["topics"])
    assert console.get("/api/groups") == {"groups": []}
    assert producer.commit() == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    wire.create_topic("t")


def test_a_group_of_the_consumer_protocol_is_shown_and_measured(console, wire):
    wire.create_topic("t", 2)
    wire.produce("t", batch_of(b"a"))
    WireConsumer(wire, "a", "g").join("t")
    [summary], shown = console.get("/api/groups")["groups"], console.get("/api/group", id="g")
    assert (summary["kind"], summary["state"], summary["topics"], summary["lag"]) == ("consumer", "Stable", ["t"], 1)
    assert (shown["protocol"], shown["members"][0]["assignment"]) == ("uniform", {"t": [0, 1]})
    assert [(each["reason"], each["generation"]) for each in shown["rebalances"]] == [("a member joined", 2)]
    assert b'kbroker_group_members{group="g"} 1' in console.send("GET", "/metrics")[1]


def test_prometheus_reads_the_metrics_whatever_a_group_is_called(console, wire):
    def scrape():
        families = text_string_to_metric_families(console.send("GET", "/metrics")[1].decode())
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    before, batch = scrape(), batch_of(b"a", b"b", b"c")
    wire.create_topic("t")
    wire.produce("t", batch)
    wire.produce("missing", batch)
    wire.fetch("t")
    commit(wire, HOSTILE, "t", 1)
    grown = {key: value - before.get(key, 0) for key, value in scrape().items()}
    assert grown["kbroker_group_lag", HOSTILE, "0", "t"] == 2
    assert grown["kbroker_produced_bytes_total", "t"] == grown["kbroker_fetched_bytes_total", "t"] == len(batch)
    assert grown["kbroker_log_size_bytes", "0", "t"] == len(batch)
    assert grown["kbroker_request_duration_seconds_count", "Produce"] == 2
    assert grown["kbroker_request_duration_seconds_sum", "Produce"] > 0
    assert grown["kbroker_request_errors_total", "Produce", "UNKNOWN_TOPIC_OR_PARTITION"] == 1


def test_a_realistic_fault_for_one_partition_leaves_its_write_in_the_log(console):
    console.post("/api/topics", name="t", partitions=2)
    fault = console.post("/api/faults", api="Produce", error="REQUEST_TIMED_OUT", realistic=True, partition=1)
    assert fault["description"] == "REQUEST_TIMED_OUT for Produce, partition 1"
    producer = Producer({"bootstrap.servers": console.broker.address, "retry.backoff.ms": 5})
    for partition in (0, 1):
        producer.produce("t", b"a", partition=partition)
        assert not producer.flush(PATIENCE_S)
    assert sorted(each["partition"] for each in console.get("/api/topics/t/records")["records"]) == [0, 1, 1]
