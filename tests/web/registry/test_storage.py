"""The registry's state is the `_schemas` topic: it outlasts what a record outlasts, and no more."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import count

import httpx2

from kbroker.schemas.parser import Parser
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.registry import RegistryClient, record_schema, stored_version, url_of
from tests.support.waiting import PATIENCE_S, wait_until

COMPACT = {"cleanup.policy": "compact"}


def numbered(number):
    return record_schema(f"R{number}")


def test_a_kill_loses_no_acknowledged_registration_and_a_reset_loses_all(tmp_path):
    acknowledged = {}

    def register_until_killed(url, writer):
        with RegistryClient(url) as client, suppress(httpx2.TransportError):
            for number in count(writer, 3):
                acknowledged[number] = client.register(f"s{number}", numbered(number))

    with BrokerProcess(tmp_path, arguments=["--registry", "--test-controls"]) as broker, ThreadPoolExecutor() as pool:
        writers = [pool.submit(register_until_killed, url_of(broker), writer) for writer in range(3)]
        try:
            wait_until(lambda: len(acknowledged) > 30, "registrations")
        finally:
            broker.kill()
        for writer in writers:
            writer.result()
    with BrokerProcess(tmp_path, arguments=["--registry", "--test-controls"]) as broker:
        registry = RegistryClient(url_of(broker))
        assert len(set(acknowledged.values())) == len(acknowledged)
        for number, schema_id in acknowledged.items():
            assert registry.read(f"/schemas/ids/{schema_id}")["schema"] == numbered(number)
        assert registry.register("next", record_schema()) > max(acknowledged.values())
        Console(broker).post("/api/reset")
        assert registry.read("/subjects") == []
        assert registry.register("anew", record_schema()) == 1


def test_restarts_and_snapshots_keep_the_schemas(kafka_broker, registry):
    url = kafka_broker.schema_registry_url
    registry.register("s", numbered(1))
    for stop in (kafka_broker.stop, kafka_broker.crash):
        stop()
        assert kafka_broker.schema_registry_url == url
        kafka_broker.start()
        assert registry.read("/subjects") == ["s"]
    with EmbeddedBroker(snapshot=kafka_broker.snapshot()) as copy, RegistryClient(copy.schema_registry_url) as other:
        assert other.register("t", numbered(2)) == 2
    assert registry.read("/subjects") == ["s"]


def test_a_clusters_snapshot_keeps_the_schemas(kafka_cluster):
    with RegistryClient(kafka_cluster.schema_registry_url) as registry:
        registry.register("s", '"string"')
    kafka_cluster.produce("t", kafka_cluster.encode("s", "é"))
    with EmbeddedCluster(snapshot=kafka_cluster.snapshot()) as copy:
        assert [copy.decode(record) for record in copy.records("t")] == ["é"]


def test_another_registrys_topic_opens_and_its_deleted_id_is_not_given_again(kafka_broker, registry):
    kafka_broker.create_topic("_schemas", 1, COMPACT | {"segment.ms": 1000, "delete.retention.ms": 0})
    keys, values = zip(stored_version("s", 4, '"int"'), stored_version("t", 9, '"long"'), strict=True)
    for key, value in zip(keys, values, strict=True):
        kafka_broker.produce("_schemas", value, key)
    kafka_broker.produce("_schemas", "not JSON", "nor this")
    kafka_broker.produce("_schemas", None, keys[1])
    assert registry.read("/subjects") == ["s"]
    for _ in range(2):
        kafka_broker.advance_time(timedelta(days=1))
        kafka_broker.produce("_schemas", None, '{"keytype":"NOOP","magic":0}')
    kafka_broker.advance_time(timedelta(days=1))
    assert not [each for each in kafka_broker.records("_schemas") if each.key == keys[1] and each.value]
    kafka_broker.stop()
    kafka_broker.start()
    assert registry.register("u", numbered(1)) == 10


def test_a_topic_that_would_lose_schemas_is_refused(kafka_broker, registry):
    kafka_broker.create_topic("_schemas")
    code, message = registry.refusal("POST", "/subjects/s/versions", json={"schema": numbered(1)})
    assert (code, "cleanup.policy=compact" in message) == (50001, True)


def test_a_slow_check_holds_up_neither_the_broker_nor_other_registrations(kafka_broker, registry, monkeypatch):
    has_begun, may_end, parse = threading.Event(), threading.Event(), Parser.parse

    def parse_slowly(parser, source):
        if source.text == numbered(1):
            has_begun.set()
            assert may_end.wait(PATIENCE_S)
        return parse(parser, source)

    monkeypatch.setattr(Parser, "parse", parse_slowly)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(registry.register, "slow", numbered(1))
        assert has_begun.wait(PATIENCE_S)
        assert registry.register("quick", numbered(2)) == 1
        may_end.set()
        assert slow.result() == 2


def test_a_failover_keeps_what_was_acknowledged_and_drops_what_was_not(kafka_cluster):
    with RegistryClient(kafka_cluster.schema_registry_url) as registry, ThreadPoolExecutor() as pool:
        registry.register("kept", numbered(1))
        leader, followers = kafka_cluster.leader("_schemas"), kafka_cluster.followers("_schemas")
        assert len(followers) == 2
        for follower in followers:
            follower.hold_replication()
        lost = pool.submit(registry.refusal, "POST", "/subjects/lost/versions", json={"schema": numbered(2)})
        wait_until(lambda: len(leader.records("_schemas")) == 2, "the leader's write")
        assert registry.read("/subjects") == ["kept"]
        leader.crash()
        assert lost.result()[0] == 50001
        for follower in followers:
            follower.release_replication()
        assert registry.register("later", numbered(3)) == 2
        assert registry.read("/subjects") == ["kept", "later"]
        for follower in followers:
            follower.crash()
        assert registry.refusal("GET", "/subjects")[0] == 50001


def test_the_first_registration_needs_no_stopped_broker(kafka_cluster):
    kafka_cluster.nodes[0].crash()
    with RegistryClient(kafka_cluster.schema_registry_url) as registry:
        assert registry.register("s", numbered(1)) == 1
