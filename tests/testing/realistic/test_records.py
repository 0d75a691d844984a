"""What injected errors leave of records, fetches and logins, as real clients meet them."""

import contextlib

import pytest
from confluent_kafka import KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic
from kafka import KafkaConsumer
from kafka import TopicPartition as PythonTopicPartition

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker_protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.support.batches import batch_of
from tests.support.waiting import PATIENCE_S, wait_until

IDEMPOTENT = {"enable.idempotence": True}
NO_RETRIES = {"retries": 0}


def stored(broker):
    return [record.value for record in broker.records("orders")]


@pytest.mark.parametrize(
    ("realistic", "own_settings", "copies"), [(True, {}, 2), (True, IDEMPOTENT, 1), (False, {}, 1)]
)
def test_a_plain_retry_doubles_a_write_that_timed_out(kafka_broker, inject, send, realistic, own_settings, copies):
    inject("Produce", "REQUEST_TIMED_OUT", realistic=realistic)
    assert send(own_settings, b"a") == [None]
    assert stored(kafka_broker) == [b"a"] * copies


@pytest.mark.parametrize("realistic", [True, False])
def test_a_duplicate_that_the_client_takes_for_success_is_stored(kafka_broker, inject, send, realistic):
    inject("Produce", "DUPLICATE_SEQUENCE_NUMBER", realistic=realistic)
    assert send(IDEMPOTENT, b"a") == [None]
    assert stored(kafka_broker) == [b"a"]


@pytest.mark.parametrize(
    ("error", "kept"), [("NOT_ENOUGH_REPLICAS", [b"one"]), ("NOT_ENOUGH_REPLICAS_AFTER_APPEND", [b"one", b"all"])]
)
def test_too_few_replicas_fail_only_a_write_that_waits_for_them(kafka_broker, inject, send, error, kept):
    fault = inject("Produce", error)
    assert send(NO_RETRIES | {"acks": 1}, b"one") == [None]
    assert "Kafka gives it only to a write with acks=all" in repr(fault)
    assert send(NO_RETRIES, b"all") == [error]
    assert stored(kafka_broker) == kept


def test_without_realistic_too_few_replicas_fail_any_write(inject, send):
    inject("Produce", "NOT_ENOUGH_REPLICAS", realistic=False)
    assert send(NO_RETRIES | {"acks": 1}, b"a") == ["NOT_ENOUGH_REPLICAS"]


def test_no_batch_overtakes_a_producers_refused_first_one(kafka_broker, inject, connect):
    wire = connect()
    inject("Produce", "NOT_LEADER_OR_FOLLOWER")
    batches = [batch_of(b"%d" % number, producer_id=7, producer_epoch=0, base_sequence=number) for number in (0, 1)]
    codes = [wire.produce("orders", batch).error_code for batch in batches * 2]
    assert codes == [ErrorCode.NOT_LEADER_OR_FOLLOWER] * 2 + [ErrorCode.NONE] * 2
    assert stored(kafka_broker) == [b"0", b"1"]


def test_an_idempotent_producer_keeps_its_order_with_writes_in_flight(kafka_broker, inject, send):
    values = [b"%d" % number for number in range(8)]
    inject("Produce", "NOT_ENOUGH_REPLICAS")
    assert send(IDEMPOTENT | {"batch.num.messages": 1}, *values) == [None] * len(values)
    assert stored(kafka_broker) == values


@pytest.mark.parametrize("realistic", [True, False])
def test_an_error_for_one_partition_spares_the_others(kafka_broker, inject, send, realistic):
    with inject("Produce", "MESSAGE_TOO_LARGE", topic="orders", partition=1, realistic=realistic):
        assert set(send({}, b"a", partitions=(0, 1))) == {None, "MSG_SIZE_TOO_LARGE"}
    assert [record.partition for record in kafka_broker.records("orders")] == [0]


def test_a_record_that_was_out_of_range_is_gone(kafka_broker, inject, member):
    for value in (b"lost", b"kept"):
        kafka_broker.produce("orders", value, partition=0)
    inject("Fetch", "OFFSET_OUT_OF_RANGE")
    assert member().poll(PATIENCE_S).value() == b"kept"
    assert stored(kafka_broker) == [b"kept"]


@pytest.mark.parametrize(
    "error", ["FETCH_SESSION_ID_NOT_FOUND", "INVALID_FETCH_SESSION_EPOCH", "FETCH_SESSION_TOPIC_ID_ERROR"]
)
def test_a_consumer_opens_a_new_fetch_session_and_misses_nothing(kafka_broker, inject, error):
    fault, values = inject("Fetch", error, partition=0, realistic=False), []
    consumer = KafkaConsumer(
        bootstrap_servers=kafka_broker.bootstrap_servers, auto_offset_reset="earliest", fetch_max_wait_ms=10
    )

    def poll():
        values.extend(record.value for records in consumer.poll(20).values() for record in records)
        return values

    with contextlib.closing(consumer):
        consumer.assign([PythonTopicPartition("orders", 0)])
        wait_until(lambda: poll() or fault.fired, "a fetch in a session")
        kafka_broker.produce("orders", b"a", partition=0)
        assert wait_until(poll, "the record") == [b"a"]


@pytest.mark.parametrize("error", ["LISTENER_NOT_FOUND", "LEADER_NOT_AVAILABLE"])
def test_metadata_names_no_leader_for_the_partition(inject, settings, error):
    with inject("Metadata", error, partition=1):
        topic = Producer(settings).list_topics("orders", PATIENCE_S).topics["orders"]
    spared, hit = topic.partitions.values()
    assert (topic.error, spared.error, hit.error.code(), hit.leader) == (None, None, ErrorCode[error], -1)
    assert spared.leader >= 0


@pytest.mark.kafka_config({"sasl.users": {"shop": "secret"}, "connection.failed.authentication.delay.ms": 0})
def test_a_login_fails_and_its_connection_is_closed(kafka_broker, inject, settings, connect):
    inject("SaslAuthenticate", "SASL_AUTHENTICATION_FAILED", realistic=False, times=2)
    wire, errors = connect(), []
    wire.call(SaslHandshakeRequest("PLAIN"))
    assert wire.call(SaslAuthenticateRequest(b"\0shop\0secret")).error_code == ErrorCode.SASL_AUTHENTICATION_FAILED
    assert wire.is_closed_by_broker()
    producer = Producer(settings | kafka_broker.client_settings("confluent-kafka") | {"error_cb": errors.append})
    producer.produce("orders", b"a")
    assert not producer.flush(PATIENCE_S)
    assert KafkaError._AUTHENTICATION in [error.code() for error in errors]


@pytest.mark.parametrize(
    ("api", "error", "ask", "counts"),
    [
        ("CreateTopics", "TOPIC_ALREADY_EXISTS", lambda admin: admin.create_topics([NewTopic("new")]), [1, 2]),
        ("CreateTopics", "REQUEST_TIMED_OUT", lambda admin: admin.create_topics([NewTopic("new")]), [1, 2]),
        ("CreateTopics", "POLICY_VIOLATION", lambda admin: admin.create_topics([NewTopic("new")]), [2]),
        ("CreatePartitions", "INVALID_PARTITIONS", lambda a: a.create_partitions([NewPartitions("orders", 3)]), [3]),
        ("DeleteTopics", "UNKNOWN_TOPIC_OR_PARTITION", lambda admin: admin.delete_topics(["orders"]), []),
    ],
)
def test_what_an_admins_error_claims_is_true(inject, settings, api, error, ask, counts):
    admin = AdminClient(settings)
    inject(api, error)
    [outcome] = ask(admin).values()
    assert outcome.exception(PATIENCE_S).args[0].code() == ErrorCode[error]
    assert sorted(len(each.partitions) for each in admin.list_topics(timeout=PATIENCE_S).topics.values()) == counts


def test_a_deletion_of_records_that_timed_out_has_happened(kafka_broker, inject, settings):
    kafka_broker.produce("orders", b"a", partition=0)
    inject("DeleteRecords", "REQUEST_TIMED_OUT", topic="orders")
    admin = AdminClient(settings)
    [outcome] = admin.delete_records([TopicPartition("orders", 0, 1)]).values()
    assert outcome.exception(PATIENCE_S).args[0].code() == ErrorCode.REQUEST_TIMED_OUT
    assert stored(kafka_broker) == []
