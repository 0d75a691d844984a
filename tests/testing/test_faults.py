from datetime import timedelta

import pytest
from confluent_kafka import Consumer
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from kbroker.api.dispatch.catalog import all_handlers
from kbroker.control.faults.carried_errors import carried_errors
from kbroker.testing import EmbeddedBroker
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.support.batches import batch_of, values_in
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire, fetch_request, produce_request

NOT_LEADER = "NOT_LEADER_OR_FOLLOWER"


@pytest.fixture
def wire(kafka_broker, connect):
    kafka_broker.create_topic("orders")
    kafka_broker.create_topic("audit")
    return connect()


def send(wire, topic="orders"):
    return ErrorCode(wire.produce(topic, batch_of(b"a")).error_code).name


def test_an_error_fires_so_many_times_on_a_connection_that_is_already_busy(kafka_broker, wire):
    assert send(wire) == "NONE"
    fault = kafka_broker.faults.error("Produce", NOT_LEADER, times=2)
    assert [send(wire) for _ in range(3)] == [NOT_LEADER, NOT_LEADER, "NONE"]
    assert (fault.fired, len(kafka_broker.records("orders"))) == (2, 2)


def test_a_fault_fires_once_unless_it_is_a_block(kafka_broker, wire):
    kafka_broker.faults.error("Produce", NOT_LEADER)
    assert [send(wire) for _ in range(2)] == [NOT_LEADER, "NONE"]
    with kafka_broker.faults.error("PRODUCE", NOT_LEADER):
        assert [send(wire) for _ in range(3)] == [NOT_LEADER] * 3
    assert send(wire) == "NONE"


def test_an_error_for_one_topic_spares_the_others_in_the_request(kafka_broker, wire):
    kafka_broker.faults.error("Produce", NOT_LEADER, topic="orders")
    assert send(wire, "audit") == "NONE"
    request = produce_request("orders", batch_of(b"a"))
    request.topic_data += produce_request("audit", batch_of(b"b")).topic_data
    codes = [topic.partition_responses[0].error_code for topic in wire.call(request, 11).responses]
    assert codes == [ErrorCode[NOT_LEADER], ErrorCode.NONE]
    assert (len(kafka_broker.records("orders")), len(kafka_broker.records("audit"))) == (0, 2)


def test_a_topic_that_is_fetched_by_its_id_is_narrowed_by_its_name(kafka_broker, wire):
    request = fetch_request("")
    request.topics[0].topic_id = wire.call(MetadataRequest([MetadataRequestTopic(name="orders")])).topics[0].topic_id
    kafka_broker.faults.error("Fetch", "OFFSET_OUT_OF_RANGE", topic="orders")
    assert wire.call(request, 15).responses[0].partitions[0].error_code == ErrorCode.OFFSET_OUT_OF_RANGE


@pytest.mark.parametrize("narrowing", [{}, {"partition": 0}], ids=str)
def test_offsets_that_are_committed_by_topic_id_are_narrowed_by_name(kafka_broker, wire, narrowing):
    ids = [wire.create_topic(name).topic_id for name in ("hit", "spared")]
    topics = [OffsetCommitRequestTopic("", each, [OffsetCommitRequestPartition(0, 1)]) for each in ids]
    kafka_broker.faults.error("OffsetCommit", "UNKNOWN_TOPIC_ID", topic="hit", **narrowing)
    answered = wire.call(OffsetCommitRequest("billing", topics=topics), 10).topics
    assert {t.topic_id: t.partitions[0].error_code for t in answered} == {ids[0]: ErrorCode.UNKNOWN_TOPIC_ID, ids[1]: 0}
    assert kafka_broker.committed("billing") == {("spared", 0): 1}


def test_an_error_for_metadata_waits_for_a_request_that_names_a_topic(kafka_broker, wire):
    kafka_broker.faults.error("Metadata", "LEADER_NOT_AVAILABLE")
    wire.call(MetadataRequest([]))
    response = wire.call(MetadataRequest([MetadataRequestTopic(name="orders")]))
    assert (len(response.brokers), response.topics[0].error_code) == (1, ErrorCode.LEADER_NOT_AVAILABLE)


def test_a_fault_is_narrowed_by_group_and_client(kafka_broker, connect):
    kafka_broker.faults.error("Heartbeat", "NOT_COORDINATOR", group="billing", client_id="biller")
    asked = [("other", "billing"), ("biller", "shipping"), ("biller", "billing")]
    codes = [connect(client_id).call(HeartbeatRequest(group_id)).error_code for client_id, group_id in asked]
    assert codes == [ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.NOT_COORDINATOR]


def test_an_error_after_the_append_keeps_the_record(kafka_broker, wire):
    kafka_broker.faults.error("Produce", "NOT_ENOUGH_REPLICAS_AFTER_APPEND")
    assert (send(wire), len(kafka_broker.records("orders"))) == ("NOT_ENOUGH_REPLICAS_AFTER_APPEND", 1)


@pytest.mark.parametrize(("kind", "stored"), [("disconnect", 0), ("drop_response", 1)])
def test_a_connection_breaks_before_or_after_the_work(kafka_broker, wire, caplog, kind, stored):
    getattr(kafka_broker.faults, kind)("Produce")
    with pytest.raises(ConnectionError):
        send(wire)
    assert len(kafka_broker.records("orders")) == stored
    assert not caplog.records


def test_a_throttle_is_told_at_once_and_holds_back_the_connections_next_request(kafka_broker, wire, connect):
    kafka_broker.faults.throttle("Produce", timedelta(hours=1), topic="orders")
    assert wire.call(produce_request("orders", batch_of(b"first")), 11).throttle_time_ms == 3_600_000
    wire.send(produce_request("orders", batch_of(b"muted")), 11)
    assert send(connect()) == "NONE"
    assert [record.value for record in kafka_broker.records("orders")] == [b"first", b"a"]


def test_a_throttled_fetch_is_empty_and_a_refusal_is_throttled_too(kafka_broker, wire):
    send(wire)
    kafka_broker.faults.throttle("Fetch", 0.01)
    kafka_broker.faults.throttle("Heartbeat", 0.02)
    replies = [wire.call(fetch_request("orders"), 12) for _ in range(2)]
    assert [(reply.throttle_time_ms, len(reply.responses)) for reply in replies] == [(10, 0), (0, 1)]
    refusal = wire.call(HeartbeatRequest("nobody"))
    assert (refusal.throttle_time_ms, refusal.error_code) == (20, ErrorCode.UNKNOWN_MEMBER_ID)


def test_a_throttle_is_refused_where_it_could_not_be_told(kafka_broker):
    for api_key, handler in all_handlers().items():
        if "throttle_time_ms" in handler.request_type.RESPONSE.__struct_fields__:
            kafka_broker.faults.throttle(ApiKey(api_key).name, 1).cancel()
        else:
            with pytest.raises(ValueError, match="has no throttle time"):
                kafka_broker.faults.throttle(ApiKey(api_key).name, 1)
    with pytest.raises(ValueError, match="a throttle lasts from 1 to"):
        kafka_broker.faults.throttle("Produce", timedelta(days=30))


def test_a_delay_holds_back_one_connection_and_not_the_work(kafka_broker, wire, connect):
    kafka_broker.faults.delay("Produce", timedelta(hours=1))
    wire.send(produce_request("orders", batch_of(b"a")), 11)
    kafka_broker.wait_for_records("orders")
    assert send(connect()) == "NONE"
    wire.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        wire.socket.recv(1)


def test_a_parked_fetch_that_is_delayed_arrives_whole(kafka_broker, wire):
    fault = kafka_broker.faults.delay("Fetch", timedelta(milliseconds=20))
    wire.send(fetch_request("orders", max_wait_ms=60_000, min_bytes=1), 12)
    wait_until(lambda: fault.fired, "the fetch")
    kafka_broker.produce("orders", b"x" * 100_000)
    assert values_in(wire.receive().responses[0].partitions[0]) == [b"x" * 100_000]


def test_a_fault_outlasts_a_restart(kafka_broker, wire, connect):
    kafka_broker.faults.error("Produce", NOT_LEADER, times=2)
    assert send(wire) == NOT_LEADER
    kafka_broker.crash()
    kafka_broker.start()
    assert [send(connect()) for _ in range(2)] == [NOT_LEADER, "NONE"]


def test_a_fault_that_never_fired_is_reported_unless_it_was_cancelled(kafka_broker):
    with (
        pytest.raises(AssertionError, match=r"never fired.*a disconnection for Fetch, topic 'oders'"),
        kafka_broker.faults.disconnect("Fetch", topic="oders"),
    ):
        pass
    with pytest.raises(AssertionError, match="never fired"), EmbeddedBroker() as broker:
        broker.faults.disconnect("Fetch")
    kafka_broker.faults.disconnect("ApiVersions").cancel()
    Wire(kafka_broker.bootstrap_servers).close()


@pytest.mark.parametrize(
    ("api", "error", "narrowing", "advice"),
    [
        ("Produse", NOT_LEADER, {}, "did you mean 'Produce'"),
        ("xyzzy", NOT_LEADER, {}, "choose one of .*JoinGroup"),
        ("Produce", "NOT_LEADER_FOR_PARTITION", {}, f"did you mean .*'{NOT_LEADER}'"),
        ("Produce", "NONE", {}, "no error named 'NONE'"),
        ("Heartbeat", NOT_LEADER, {}, "never answers Heartbeat with .* choose one of .*NOT_COORDINATOR"),
        ("Fetch", NOT_LEADER, {"group": "billing"}, "cannot be filtered by group"),
        ("Heartbeat", "NOT_COORDINATOR", {"topic": "orders"}, "cannot be filtered by topic"),
        ("Produce", NOT_LEADER, {"times": 0}, "at least 1"),
        ("Heartbeat", "NOT_COORDINATOR", {"partition": 0}, "cannot be filtered by partition"),
        ("Produce", NOT_LEADER, {"partition": -1}, "at least 0"),
        ("Produce", NOT_LEADER, {"realistic": "no"}, "True or False"),
        ("Produce", NOT_LEADER, {"topics": "orders"}, "takes topic, partition, group, client_id, node and times"),
    ],
)
def test_a_fault_that_could_not_fire_is_refused_with_advice(kafka_broker, api, error, narrowing, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        kafka_broker.faults.error(api, error, **narrowing)


def test_every_api_has_errors_to_carry():
    assert all(ErrorCode.UNKNOWN_SERVER_ERROR in carried_errors(api_key) for api_key in ApiKey)


def test_a_delay_may_be_given_in_seconds(kafka_broker):
    fault = kafka_broker.faults.delay("Produce", 0.25)
    assert "a delay of 250 ms" in repr(fault)
    fault.cancel()


@pytest.mark.parametrize(
    ("error", "committed"), [("TOPIC_AUTHORIZATION_FAILED", {("audit", 0): 1}), ("NOT_COORDINATOR", {})]
)
def test_a_commit_fails_for_one_topic_unless_the_error_is_its_groups(kafka_broker, wire, error, committed):
    kafka_broker.faults.error("OffsetCommit", error, topic="orders")
    partitions = [OffsetCommitRequestPartition(0, 1)]
    topics = [OffsetCommitRequestTopic(name=name, partitions=partitions) for name in ("orders", "audit")]
    response = wire.call(OffsetCommitRequest(group_id="billing", topics=topics), 9)
    codes = {topic.name: ErrorCode(topic.partitions[0].error_code).name for topic in response.topics}
    assert codes == {"orders": error, "audit": "NONE" if committed else error}
    assert kafka_broker.committed("billing") == committed


@pytest.mark.parametrize(
    ("api", "ask"),
    [
        ("CreateTopics", lambda admin, names: admin.create_topics([NewTopic(name) for name in names])),
        ("CreatePartitions", lambda admin, names: admin.create_partitions([NewPartitions(name, 2) for name in names])),
        ("DeleteTopics", lambda admin, names: admin.delete_topics(names)),
    ],
)
def test_an_admin_request_fails_only_for_the_faults_topic(kafka_broker, api, ask):
    names = ["orders", "audit"]
    for name in names if api != "CreateTopics" else ():
        kafka_broker.create_topic(name)
    kafka_broker.faults.error(api, "TOPIC_AUTHORIZATION_FAILED", topic="orders")
    admin = AdminClient({"bootstrap.servers": kafka_broker.bootstrap_servers})
    outcomes = ask(admin, names)
    assert outcomes["orders"].exception(PATIENCE_S).args[0].code() == ErrorCode.TOPIC_AUTHORIZATION_FAILED
    assert outcomes["audit"].exception(PATIENCE_S) is None


@pytest.mark.parametrize("kind", ["disconnect", "error"])
def test_librdkafka_at_its_defaults_finds_its_coordinator_again(kafka_broker, kind):
    kafka_broker.produce("orders", b"5")
    settings = {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False, "log_level": 0}
    consumer = Consumer({"bootstrap.servers": kafka_broker.bootstrap_servers, **settings})
    consumer.subscribe(["orders"])
    order = consumer.poll(PATIENCE_S)
    getattr(kafka_broker.faults, kind)("OffsetCommit", *(["NOT_COORDINATOR"] if kind == "error" else []))
    consumer.commit(order)
    kafka_broker.wait_until_caught_up("billing")
    consumer.close()


def test_a_client_that_has_lost_its_coordinator_is_not_kept_waiting_by_its_own_fetch(kafka_broker, wire):
    kafka_broker.faults.error("Heartbeat", "NOT_COORDINATOR")
    wire.call(HeartbeatRequest("billing"))
    response = wire.call(fetch_request("orders", max_wait_ms=3_600_000, min_bytes=1), 12)
    assert values_in(response.responses[0].partitions[0]) == []
