"""The whole broker is stopped, crashed and restored over HTTP, under real clients."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from tests.cli.running import serving
from tests.support.registry import RegistryClient
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire
from tests.web.documented import ConsoleOfJson
from tests.web.scenes import join_alone, refusal, served, values_in


@pytest.mark.full
def test_a_producer_carries_on_through_a_crash_and_its_fault_outlasts_it(temporary):
    console = temporary
    producer = Producer({"bootstrap.servers": console.ready["bootstrap_servers"], "enable.idempotence": True})
    console.post("/api/timeline")
    producer.produce("t", b"before")
    assert producer.flush(PATIENCE_S) == 0
    for _ in range(2):
        console.post("/api/crash")
    for address in console.ready["bootstrap_servers"].split(","):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(tuple(address.split(":")))
    assert refusal(console, "GET", "/health")[0] == 503
    assert "is stopped; POST /api/start" in refusal(console, "GET", "/api/topics")[1]
    console.post("/api/faults", api="Produce", effect="drop_response")
    producer.produce("t", b"after")
    for _ in range(2):
        console.post("/api/start")
    assert producer.flush(PATIENCE_S) == 0
    assert values_in(console, "t") == ["before", "after"]
    console.get("/api/check")
    assert console.timeline(r"t-0 was written to: offset 0.* crashed.* started again.*t-0 was written to: offset 1")


def test_a_stop_ends_the_waits(temporary):
    temporary.post("/api/topics/typed/records", value="a")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(refusal, temporary, "GET", "/api/wait/records?topic=tpyed")
        wait_until(lambda: temporary.get("/api/broker")["hints"], "the wait to begin")
        temporary.post("/api/stop")
        status, cause = waiting.result()
    assert (status, "was stopped meanwhile" in cause) == (503, True)
    assert temporary.timeline("Likely cause: .*'tpyed'")


def test_the_registry_and_the_seed_come_back_with_the_broker(temporary):
    with RegistryClient(temporary.ready["registry_url"]) as registry:
        registry.register("t-value", '"long"')
    temporary.post("/api/stop")
    temporary.post("/api/start")
    with RegistryClient(temporary.ready["registry_url"]) as registry:
        registry.register("u-value", '"string"')
    assert [each["name"] for each in temporary.get("/api/schemas")["subjects"]] == ["t-value", "u-value"]
    temporary.post("/api/clear")
    assert values_in(temporary, "seeded") == ["sown"]


def test_a_start_that_fails_names_the_cause_and_can_be_repeated(temporary):
    temporary.post("/api/stop")
    port = int(temporary.ready["registry_url"].rpartition(":")[2])
    with socket.create_server(("127.0.0.1", port)):
        status, cause = refusal(temporary, "POST", "/api/start")
    assert (status, f"cannot listen on port {port}" in cause) == (409, True), cause
    temporary.post("/api/start")
    assert values_in(temporary, "seeded") == ["sown"]


def test_a_snapshot_brings_back_the_records_and_not_the_members(temporary):
    console = temporary
    console.post("/api/topics/kept/records", value="old")
    address = console.ready["brokers"][0]["address"]
    if len(console.ready["brokers"]) == 1:
        with Wire(address) as wire:
            join_alone(wire, "g", "kept")
    taken = console.post("/api/snapshots", name="start")
    assert console.get("/api/snapshots") == {"snapshots": [taken]}
    for _ in range(2):
        console.post("/api/topics/kept/records", value="new")
        console.post("/api/topics", name="later")
        console.post("/api/snapshots/start/restore")
        assert values_in(console, "kept") == ["old"]
        assert console.send("GET", "/api/topics/later")[0] == 404
        console.get("/api/wait/group", group="g", members=0, timeout_ms=0)
    console.call("DELETE", "/api/snapshots/start")
    assert refusal(console, "POST", "/api/snapshots/start/restore")[0] == 404


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\n"])
def test_a_snapshots_name_must_fit_in_a_path(console, name):
    assert refusal(console, "POST", "/api/snapshots", {"name": name})[0] == 400


def test_a_folder_of_the_users_is_never_replaced(console):
    status, cause = refusal(console, "POST", "/api/snapshots", {"name": "a"})
    assert (status, "needs --temp" in cause) == (409, True)


def test_there_is_a_limit_to_snapshots_and_a_stopped_broker_still_exits_cleanly(tmp_path):
    with served(tmp_path) as console:
        console.post("/api/crash")
        statuses = [console.send("POST", "/api/snapshots", {"name": name})[0] for name in map(str, [*range(101), 0])]
        assert statuses == [201] * 100 + [409, 201]


def test_a_broker_with_tls_and_its_own_folder_comes_back_and_is_ready_again(tmp_path):
    with serving("--json", "--tls", "--test-controls", "--ready-file", "ready", cwd=tmp_path) as broker:
        console, ready = ConsoleOfJson(json.loads(broker.output)), (tmp_path / "ready").read_text()
        settings = console.get("/api/client-settings", library="confluent-kafka")["settings"]
        console.post("/api/topics/t/records", value="before")
        console.post("/api/crash")
        console.post("/api/start")
        producer = Producer(settings)
        producer.produce("t", b"after")
        assert producer.flush(PATIENCE_S) == 0
        assert values_in(console, "t") == ["before", "after"]
        assert (tmp_path / "ready").read_text() == ready
    assert "Traceback" not in broker.errors
