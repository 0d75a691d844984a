"""A cluster over HTTP: what it shows, how it is broken, and what every route says while it is."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.batches import batch_of
from tests.support.wire import Wire
from tests.web.scenes import commit

ORDERS = "/api/topics/orders"


@pytest.fixture
def console(cluster_console):
    return cluster_console


def orders(console, replication_factor=3, **settings):
    """One partition with one record. Returns its brokers, the leader first."""
    console.post("/api/topics", name="orders", replication_factor=replication_factor, settings=settings)
    console.post(f"{ORDERS}/records", value="first")
    return [each["broker_id"] for each in partition(console)["replicas"]]


def partition(console):
    return console.get(f"{ORDERS}/partitions")["partitions"][0]


def brokers(console):
    return {each["id"]: each for each in console.get("/api/brokers")["brokers"]}


def refusal(console, method, path, body=None):
    status, data = console.send(method, path, body)
    return status, json.loads(data).get("error", "")


def metrics(console):
    families = text_string_to_metric_families(console.send("GET", "/metrics")[1].decode())
    samples = (sample for family in families for sample in family.samples)
    return {(each.name.removeprefix("kbroker_"), *each.labels.values()): each.value for each in samples}


def test_a_crash_shows_in_the_brokers_the_topic_the_elections_and_the_metrics(console):
    leader, heir, third = orders(console)
    elected_before = metrics(console)["leader_elections_total", "clean"]
    crashed = console.post(f"/api/brokers/{leader}/crash")
    console.post(f"{ORDERS}/records", value="second")

    assert (crashed["is_running"], crashed["is_fenced"], crashed["leader_count"]) == (False, True, 0)
    assert [each["is_running"] for each in brokers(console).values() if each["is_controller"]] == [True]
    found = partition(console)
    assert (found["leader"], set(found["in_sync"]), found["end_offset"]) == (heir, {heir, third}, 2)
    assert [(each["is_in_sync"], each["end_offset"]) for each in found["replicas"]] == [
        (False, 1),
        (True, 2),
        (True, 2),
    ]
    topic = console.get(ORDERS)
    assert (topic["replication_factor"], topic["under_replicated_count"], topic["leaderless_count"]) == (3, 1, 0)
    elections = console.get("/api/elections")["elections"]
    [election] = [each for each in elections if each["topic"] == "orders"]
    assert (election["previous_leader"], election["leader"], election["is_unclean"]) == (leader, heir, False)
    assert election["reason"] == f"broker {leader} crashed"
    scraped = metrics(console)
    assert (scraped["broker_running", str(leader)], scraped["broker_running", str(heir)]) == (0, 1)
    assert scraped["partition_leader", "0", "orders"] == heir
    assert scraped["replica_in_sync", str(leader), "0", "orders"] == 0
    assert [scraped["replica_end_offset", str(each), "0", "orders"] for each in (leader, heir)] == [1, 2]
    assert scraped["leader_elections_total", "clean"] == elected_before + len(elections)

    status, cause = refusal(console, "GET", "/api/wait/in-sync?timeout_ms=0")
    assert (status, f"broker {leader}" in cause) == (412, True)
    console.post(f"/api/brokers/{leader}/start")
    console.get("/api/wait/in-sync")
    assert console.post(f"{ORDERS}/partitions/0/leader", broker=leader)["leader"] == leader


def test_an_unclean_election_is_marked(console):
    leader, follower = orders(console, 2, **{"unclean.leader.election.enable": True})
    for node_id, action in ((follower, "stop"), (leader, "crash"), (follower, "start")):
        console.post(f"/api/brokers/{node_id}/{action}")
    elections = [each for each in console.get("/api/elections")["elections"] if each["topic"] == "orders"]
    assert [(each["leader"], each["is_unclean"]) for each in elections] == [(follower, True), (None, False)]


def test_a_write_is_answered_as_at_acks_all(console):
    _, follower = orders(console, 2, **{"min.insync.replicas": 2})
    assert console.post(f"/api/brokers/{follower}/hold-replication")["is_replication_held"]
    status, cause = refusal(console, "POST", f"{ORDERS}/records", {"value": "in doubt", "timeout_ms": 0})
    assert (status, "replication held" in cause) == (503, True)
    assert partition(console)["end_offset"] == 1  # still the high watermark
    console.post(f"/api/brokers/{follower}/crash")
    status, cause = refusal(console, "POST", f"{ORDERS}/records", {"value": "refused"})
    assert (status, "min.insync.replicas" in cause) == (503, True)
    assert partition(console)["replicas"][0]["end_offset"] == 2


def test_a_fault_aimed_at_one_broker_spares_the_others(console):
    leader, follower, _ = orders(console)
    for node_id in (follower, leader):
        console.post("/api/faults", api="Produce", effect="delay", delay_ms=1, broker=node_id)
    with Wire(brokers(console)[leader]["address"]) as wire:
        wire.produce("orders", batch_of(b"second"))
    assert [each["fired"] for each in console.get("/api/faults")["faults"]] == [0, 1]


def test_a_throttle_reaches_the_client(console):
    console.post("/api/faults", api="Metadata", effect="throttle", throttle_ms=25)
    with Wire(brokers(console)[1]["address"]) as wire:
        assert [wire.call(MetadataRequest([])).throttle_time_ms for _ in range(2)] == [25, 0]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/api/faults", {"api": "Fetch", "effect": "throttle"}, 400, 'give "throttle_ms"'),
        ("/api/brokers/7/crash", None, 404, "the brokers are 1, 2, 3"),
        ("/api/brokers/1/explode", None, 404, "hold-replication"),
        ("/api/faults", {"api": "Fetch", "effect": "disconnect", "broker": 7}, 404, "no broker 7"),
        ("/api/topics", {"name": "wide", "replication_factor": 4}, 400, "only 3 brokers"),
        (f"{ORDERS}/partitions/1/leader", {"broker": 1}, 404, "no partition 1"),
        (f"{ORDERS}/partitions/0/leader", {"broker": 7}, 404, "no broker 7"),
    ],
)
def test_a_mistake_is_named(console, path, body, status, words):
    orders(console)
    given, cause = refusal(console, "POST", path, body)
    assert given == status
    assert words in cause


def test_a_broker_that_is_down_can_neither_lead_nor_be_isolated(console):
    _, follower, _ = orders(console)
    console.post(f"/api/brokers/{follower}/stop")
    assert refusal(console, "POST", f"{ORDERS}/partitions/0/leader", {"broker": follower})[0] == 409
    assert refusal(console, "POST", f"/api/brokers/{follower}/isolate")[0] == 409


@pytest.mark.parametrize("action", ["stop", "crash"])
def test_with_no_broker_running_every_route_answers_or_says_why_not(console, action):
    orders(console)
    with Wire(console.broker.address) as wire:
        coordinator = wire.call(FindCoordinatorRequest("billing"), 2).node_id
    with Wire(brokers(console)[coordinator]["address"]) as wire:
        commit(wire, "billing", "orders", 1)
    for node_id in (1, 2, 3):
        console.post(f"/api/brokers/{node_id}/{action}")

    for path in ("broker", "brokers", "elections", "topics", "topics/orders/settings", "groups", "connections"):
        console.get(f"/api/{path}")
    assert (partition(console)["leader"], partition(console)["end_offset"]) == (None, 1)
    assert console.get("/api/group", id="billing")["partitions"][0]["committed_offset"] == 1
    assert console.get(ORDERS)["leaderless_count"] == 1
    assert metrics(console)["partition_leader", "0", "orders"] == -1
    for method, path, body, words in [
        ("GET", "/health", None, "No broker is running"),
        ("POST", "/api/topics", {"name": "new"}, "No broker is running"),
        ("POST", "/api/topics/new/records", {"value": "a"}, "No broker is running"),
        ("GET", f"{ORDERS}/records", None, "no leader"),
        ("GET", f"{ORDERS}/records?order=oldest", None, "no leader"),
        ("GET", f"{ORDERS}/records?time_ms=1", None, "no leader"),
        ("GET", f"{ORDERS}/records/0/0/value", None, "no leader"),
        ("DELETE", f"{ORDERS}/records", None, "no leader"),
        ("POST", "/api/rebalance", {"group": "billing"}, "no coordinator"),
    ]:
        status, cause = refusal(console, method, path, body)
        assert (status, words in cause) == (503, True), (path, cause)
    for wait in ("records?topic=orders&", "group?group=billing&", "caught-up?group=billing&", "in-sync?"):
        status, cause = refusal(console, "GET", f"/api/wait/{wait}timeout_ms=0")
        assert (status, "no leader" in cause) == (412, True), (wait, cause)
    console.post("/api/advance-time", duration_ms=1000)
    console.call("DELETE", ORDERS)

    console.post("/api/reset")
    assert all(each["is_running"] for each in brokers(console).values())
    assert console.get("/api/groups")["groups"] == []


def test_a_broker_that_cannot_start_says_why_and_starts_once_that_is_mended(console):
    console.post("/api/brokers/2/stop")
    format_file = console.broker.data_dir / "node2" / "kbroker.format"
    format_file.write_text("nonsense")
    try:
        status, cause = refusal(console, "POST", "/api/brokers/2/start")
    finally:
        format_file.write_text("2\n")
    assert (status, "cannot start" in cause, str(format_file) in cause) == (409, True, True)
    assert console.post("/api/brokers/2/start")["is_running"]


def test_one_broker_is_listed_and_cannot_be_crashed(shared_console):
    [broker] = brokers(shared_console).values()
    assert (broker["is_running"], broker["is_controller"]) == (True, True)
    assert "--brokers" in refusal(shared_console, "POST", "/api/brokers/1/crash")[1]
    assert ("broker_running", "1") not in metrics(shared_console)


@pytest.mark.parametrize("path", ["/api/brokers/1/crash", f"{ORDERS}/partitions/0/leader"])
def test_breaking_needs_test_controls(secured_console, path):
    assert refusal(secured_console, "POST", path)[0] == 403
