"""Chaos, the timeline and the other things that a test in another language asks for."""

import pytest
from confluent_kafka import Consumer, Producer

from kbroker_protocol.errors import ErrorCode
from tests.support.abandoned_joins import generation_after_an_abandoned_join
from tests.support.batches import batch_of
from tests.support.transactions import WireProducer
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire
from tests.web.scenes import AUTHORIZER, commit, refusal, served, values_in

SEED = 12  # drops the first reply to a Produce, and on a cluster crashes a broker after the second


def test_a_producer_that_retries_gets_through_chaos_and_a_clear_ends_it(temporary):
    settings = {"enable.idempotence": True, "retry.backoff.ms": 5, "reconnect.backoff.max.ms": 100}
    producer = Producer({"bootstrap.servers": temporary.ready["bootstrap_servers"], **settings})
    temporary.post("/api/topics", name="chaotic")
    temporary.post("/api/chaos", seed=SEED)
    for number in range(4):
        producer.produce("chaotic", str(number))
        assert producer.flush(PATIENCE_S) == 0
    assert values_in(temporary, "chaotic") == list("0123")
    assert temporary.timeline(rf"Faults that fired with seed {SEED}:.* for Produce")
    assert bool(temporary.timeline("a crash of broker")) == (len(temporary.ready["brokers"]) > 1)
    temporary.post("/api/clear")
    producer.produce("chaotic", "calm")
    assert producer.flush(PATIENCE_S) == 0
    assert temporary.call("DELETE", "/api/chaos") == {"seed": None, "fired": {}}


def test_a_seed_gives_the_same_faults_again(console):
    def fired_with(seed):
        console.post("/api/chaos", seed=seed)
        with Wire(console.broker.address) as wire:
            codes = [wire.list_offset("t", -1).error_code for _ in range(8)]
        return codes, console.call("DELETE", "/api/chaos")["fired"]

    console.post("/api/topics", name="t")
    runs = [fired_with(seed) for seed in range(8)]
    assert runs == [fired_with(seed) for seed in range(8)]
    assert len({tuple(codes) for codes, _ in runs}) > 1
    assert all(sum(map(bool, codes)) == sum(fired.values()) for codes, fired in runs)


def test_a_join_that_its_client_gave_up_holds_no_rebalance_under_chaos(console):
    console.post("/api/chaos", seed=SEED)
    assert generation_after_an_abandoned_join(console.broker.address) == 2


def test_the_timeline_tells_what_happened_and_the_likely_cause(console):
    console.post("/api/timeline")
    console.post("/api/topics/orders/records", value="early")
    with Consumer({"bootstrap.servers": console.broker.address, "group.id": "billing"}) as consumer:
        consumer.subscribe(["orders"])
        wait_until(lambda: consumer.poll(0.05) or console.timeline("Likely cause"), "the hint")
        assert console.timeline("orders-0 was written to.*'billing' was joined.*Likely cause: .*auto.offset.reset")
    console.post("/api/clear")
    assert console.send("GET", "/api/timeline") == (200, b"Nothing happened in the broker.\n")


def test_that_no_client_came_is_blamed_only_after_a_wait_in_vain(tmp_path):
    with served(tmp_path) as console:
        assert console.send("GET", "/api/timeline")[1] == b"No events are recorded; POST /api/timeline begins that.\n"
        assert console.send("GET", "/api/wait/records?topic=t&timeout_ms=0")[0] == 412
        assert console.timeline("Likely cause: no client has connected")


def test_the_timeline_names_a_missing_topic_only_if_it_was_read_last(console, wire):
    wire.create_topic("orders")
    assert refusal(console, "GET", "/api/topics/sales/records")[0] == 404
    assert console.timeline("Likely cause: the test last read 'sales', and no topic has that name; .* 'orders'")
    console.get("/api/wait/records", topic="orders", count=0)
    assert not console.timeline("last read")


def test_the_timeline_blames_a_clients_clock_unless_the_error_was_injected(console, wire):
    wire.create_topic("t")
    console.post("/api/faults", api="Produce", error="INVALID_TIMESTAMP")
    assert wire.produce("t", batch_of(b"a")).error_code == ErrorCode.INVALID_TIMESTAMP
    assert not console.timeline("Likely cause: .*clock")
    console.post("/api/clear")
    wire.produce("t", batch_of(b"a", timestamp_ms=2**50))
    assert console.timeline("Likely cause: client 'wire' was refused with INVALID_TIMESTAMP")
    console.post("/api/clear")
    assert not console.timeline("Likely cause: .*clock")


def test_the_check_fails_until_a_fault_has_fired(console, wire):
    wire.create_topic("t")
    console.post("/api/faults", api="Produce", error="MESSAGE_TOO_LARGE")
    status, cause = refusal(console, "GET", "/api/check")
    assert (status, "MESSAGE_TOO_LARGE for Produce" in cause) == (412, True)
    wire.produce("t", batch_of(b"a"))
    console.get("/api/check")


def test_lag_counts_records_and_not_markers(console, wire):
    wire.create_topic("t")
    producer = WireProducer(wire).start()
    producer.write("t", b"a")
    producer.commit()
    commit(wire, "g", "t", 0)
    wait_until(lambda: console.get("/api/groups")["groups"][0]["lag"] == 2, "the marker")
    assert console.get("/api/lag", group="g") == {"lag": 1}
    assert refusal(console, "GET", "/api/lag?group=other")[0] == 404


def test_a_client_with_the_given_settings_is_let_in_by_an_acl(tmp_path):
    with served(
        tmp_path, "--test-controls", "--user", "ann:secret", "--override", AUTHORIZER, "--topic", "orders"
    ) as console:
        settings = console.get("/api/client-settings", library="confluent-kafka", user="ann")["settings"]

        def send():
            producer, errors = Producer(settings), []
            producer.produce("orders", b"a", on_delivery=lambda error, _: errors.append(error and error.name()))
            producer.flush(PATIENCE_S)
            return errors

        console.post("/api/acls", user="ann", operations=["Write"], topic="ord*")
        assert send() == [None]
        console.post("/api/acls", user="ann", operations=["Write"], topic="orders", permission="deny")
        assert send() == ["TOPIC_AUTHORIZATION_FAILED"]
        assert "not 'Eat'" in refusal(console, "POST", "/api/acls", {"user": "ann", "operations": ["Eat"]})[1]
        assert "no user 'bob'" in refusal(console, "GET", "/api/client-settings?user=bob")[1]


def test_an_unclean_election_loses_what_the_replica_lacked(cluster_console):
    console, place = cluster_console, "/api/topics/t/partitions/0"
    console.post("/api/topics", name="t", replication_factor=2, settings={"min.insync.replicas": 1})
    leader, follower = console.get("/api/topics/t/partitions")["partitions"][0]["in_sync"]
    console.post("/api/topics/t/records", value="both")
    console.post(f"/api/brokers/{follower}/stop")
    console.post("/api/topics/t/records", value="one")
    assert [each["offset"] for each in console.get(f"{place}/replicas/{leader}/records", offset=1)["records"]] == [1]
    assert refusal(console, "GET", f"{place}/replicas/99/records")[0] == 404
    assert refusal(console, "POST", f"{place}/unclean-election")[0] == 409
    console.post(f"/api/brokers/{leader}/crash")
    console.post(f"/api/brokers/{follower}/start")
    assert console.post(f"{place}/unclean-election")["leader"] == follower
    assert values_in(console, "t") == ["both"]


@pytest.mark.parametrize("field", ["group", "transactional_id"])
def test_a_coordinator_moves_when_its_broker_crashes(cluster_console, field):
    first = cluster_console.post("/api/find-coordinator", **{field: "a"})["broker"]
    cluster_console.post(f"/api/brokers/{first}/crash")
    assert cluster_console.post("/api/find-coordinator", **{field: "a"})["broker"] != first
    assert refusal(cluster_console, "POST", "/api/find-coordinator")[0] == 400
