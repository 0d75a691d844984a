"""What admin calls change takes effect at once, and lasts. test_like_kafka.py holds the replies to Kafka's."""

import pytest

from kbroker.config.descriptions import ConfigSource
from kbroker.events import Event
from kbroker.topics.events import PartitionsAdded, TopicConfigChanged
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.describe_topic_partitions import DescribeTopicPartitionsRequest
from tests.support.admin_requests import (
    APPEND,
    BROKER,
    DELETE,
    SET,
    TOPIC,
    describe,
    edit,
    find_quotas,
    grow,
    replace,
    set_quotas,
)
from tests.support.batches import batch_of, values_in

LARGE = bytes(500)


def alter(wire, request):
    [result] = wire.call(request).responses
    assert result.error_code == ErrorCode.NONE, result


def setting(wire, resource_type, name, key):
    [config] = wire.call(describe(resource_type, name, key)).results[0].configs
    return config.value, config.config_source


def takes_large_batches(wire, topic, partition=0):
    code = wire.produce(topic, batch_of(LARGE), partition).error_code
    assert code in (ErrorCode.NONE, ErrorCode.MESSAGE_TOO_LARGE)
    return code == ErrorCode.NONE


@pytest.mark.parametrize("crash", [False, True])
def test_added_partitions_follow_the_topics_settings_and_last(broker, wire, crash):
    wire.create_topic("orders", 1, {"max.message.bytes": 200})
    wire.produce("orders", batch_of(b"old"))
    wire.call(grow("orders", 3))
    wire.produce("orders", batch_of(b"new"), 2)
    assert not takes_large_batches(wire, "orders", 1)
    wire = broker.restart(crash=crash)
    assert [values_in(wire.fetch("orders", partition=index)) for index in range(3)] == [[b"old"], [], [b"new"]]


@pytest.mark.parametrize("settings", [{"max.partitions": 5}])
def test_growth_that_is_refused_or_only_validated_changes_nothing(broker, wire):
    wire.create_topic("orders", 2)
    wire.create_topic("__consumer_offsets")
    for request, code in [
        (grow("orders", 4, validate_only=True), ErrorCode.NONE),
        (grow("orders", 2), ErrorCode.INVALID_PARTITIONS),
        (grow("orders", 5, validate_only=True), ErrorCode.POLICY_VIOLATION),
        (grow("orders", 4, [[1]]), ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        (grow("missing", 2), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        (grow("__consumer_offsets", 2), ErrorCode.INVALID_TOPIC_EXCEPTION),
    ]:
        assert wire.call(request).results[0].error_code == code, request
    assert sorted(path.name for path in broker.data_dir.glob("orders*")) == ["orders-0", "orders-1"]


def test_pages_of_partitions_cover_every_topic_once(wire):
    counts = {"b": 5, "a": 1, "c": 2}
    for name, count in counts.items():
        wire.create_topic(name, count)
    pages = [wire.call(DescribeTopicPartitionsRequest([], 3))]
    while cursor := pages[-1].next_cursor:
        pages.append(wire.call(DescribeTopicPartitionsRequest([], 3, cursor)))
    seen = [[f"{t.name}{p.partition_index}" for t in page.topics for p in t.partitions] for page in pages]
    assert seen == [["a0", "b0", "b1"], ["b2", "b3", "b4"], ["c0", "c1"]]


@pytest.mark.parametrize("crash", [False, True])
def test_a_topic_setting_takes_effect_at_once_and_lasts(broker, wire, crash):
    wire.create_topic("orders", 1, {"retention.ms": 99_000})
    alter(wire, edit(TOPIC, "orders", ("max.message.bytes", SET, "200")))
    assert not takes_large_batches(wire, "orders")
    wire = broker.restart(crash=crash)
    assert not takes_large_batches(wire, "orders")
    assert setting(wire, TOPIC, "orders", "retention.ms") == ("99000", ConfigSource.TOPIC)
    alter(wire, replace(TOPIC, "orders", {}))
    assert takes_large_batches(wire, "orders")
    assert setting(wire, TOPIC, "orders", "retention.ms") == ("604800000", ConfigSource.DEFAULT)


@pytest.mark.parametrize("settings", [{"message.max.bytes": 1000}])
def test_a_topic_inherits_from_this_broker_then_the_cluster_then_the_start_up_settings(broker, wire):
    wire.create_topic("orders")
    alter(wire, edit(BROKER, "1", ("message.max.bytes", SET, "200")))
    alter(wire, edit(BROKER, "", ("message.max.bytes", SET, "900")))
    assert not takes_large_batches(wire, "orders")
    assert broker.server.config.message_max_bytes == 1000, "the caller's own settings must not change"
    wire = broker.restart(crash=True)
    assert setting(wire, TOPIC, "orders", "max.message.bytes") == ("200", ConfigSource.DYNAMIC_BROKER)
    alter(wire, edit(BROKER, "1", ("message.max.bytes", DELETE, None)))
    assert takes_large_batches(wire, "orders")
    assert setting(wire, TOPIC, "orders", "max.message.bytes") == ("900", ConfigSource.DYNAMIC_DEFAULT)
    alter(wire, replace(BROKER, "", {}))
    assert setting(wire, BROKER, "1", "message.max.bytes") == ("1000", ConfigSource.STATIC_BROKER)


def test_a_refused_change_names_its_cause_and_changes_nothing(wire):
    wire.create_topic("orders")
    wire.create_topic("__consumer_offsets")
    places = [describe(TOPIC, "orders"), describe(TOPIC, "__consumer_offsets"), describe(BROKER, "1")]
    before = [wire.call(place) for place in places]
    for_topic, for_broker = ("flush.ms", SET, "5"), ("log.roll.ms", SET, "5")
    for request, code, cause in [
        (edit(TOPIC, "orders", for_topic, ("retention.mss", SET, "1")), ErrorCode.INVALID_CONFIG, "retention.ms?"),
        (edit(TOPIC, "orders", ("retention.ms", APPEND, "1")), ErrorCode.INVALID_CONFIG, "not a list"),
        (edit(TOPIC, "orders", ("retention.ms", 9, "1")), ErrorCode.INVALID_REQUEST, "not an operation"),
        (edit(TOPIC, "orders", for_topic, for_topic), ErrorCode.INVALID_REQUEST, "more than once"),
        (replace(TOPIC, "__consumer_offsets", {}), ErrorCode.INVALID_CONFIG, "cleanup.policy=compact"),
        (edit(BROKER, "1", for_broker, ("num.partitions", SET, "2")), ErrorCode.INVALID_REQUEST, "num.partitions"),
        (edit(BROKER, "1", ("ssl.client.auth", SET, "required")), ErrorCode.INVALID_REQUEST, "ssl.client.auth"),
        (edit(BROKER, "", ("log.cleaner.threads", SET, "many")), ErrorCode.INVALID_REQUEST, "whole number"),
        (edit(BROKER, "2", for_broker), ErrorCode.INVALID_REQUEST, "This is broker 1"),
    ]:
        [result] = wire.call(request).responses
        assert (result.error_code, cause in result.error_message) == (code, True), result
    alter(wire, edit(TOPIC, "orders", for_topic, validate_only=True))
    alter(wire, edit(BROKER, "1", for_broker, validate_only=True))
    assert [wire.call(place) for place in places] == before


def test_a_list_cannot_grow_too_long_to_be_described(wire):
    name = "leader.replication.throttled.replicas"
    first, second = (",".join(f"{index}:{broker_id}" for index in range(3000)) for broker_id in (1, 2))
    wire.create_topic("orders", 1, {name: first})
    assert wire.call(edit(TOPIC, "orders", (name, APPEND, second))).responses[0].error_code == ErrorCode.INVALID_CONFIG
    assert setting(wire, TOPIC, "orders", name) == (first, ConfigSource.TOPIC)


def test_stored_settings_open_even_if_the_start_up_settings_now_contradict_them(broker, wire):
    wire.create_topic("orders", 1, {"min.compaction.lag.ms": 5000})
    alter(wire, edit(BROKER, "", ("log.cleaner.min.compaction.lag.ms", SET, "4000")))
    wire = broker.restart({"log.cleaner.max.compaction.lag.ms": 1000})
    assert setting(wire, TOPIC, "orders", "min.compaction.lag.ms") == ("5000", ConfigSource.TOPIC)


def test_subscribers_hear_of_added_partitions_and_changed_settings(broker, wire):
    wire.create_topic("orders", 1, {"flush.ms": 9})
    broker.server.events.subscribe(Event, (heard := []).append)
    wire.call(grow("orders", 3))
    alter(wire, edit(TOPIC, "orders", ("retention.ms", SET, "1")))
    assert [event for event in heard if isinstance(event, PartitionsAdded | TopicConfigChanged)] == [
        PartitionsAdded("orders", 1, 3),
        TopicConfigChanged("orders", {"flush.ms": "9", "retention.ms": "1"}),
    ]


def test_quotas_last_until_they_are_removed(broker, wire):
    wire.call(set_quotas({"user": "a/b", "client-id": None}, {"producer_byte_rate": 1, "consumer_byte_rate": 2}))
    wire.call(set_quotas({"client-id": None, "user": "a/b"}, {"producer_byte_rate": None}))
    wire.call(set_quotas({"ip": "::1"}, {"connection_creation_rate": 3}))
    wire.call(set_quotas({"ip": "::1"}, {"connection_creation_rate": None}))
    [entry] = broker.restart(crash=True).call(find_quotas()).entries
    assert {part.entity_type: part.entity_name for part in entry.entity} == {"user": "a/b", "client-id": None}
    assert [(quota.key, quota.value) for quota in entry.values] == [("consumer_byte_rate", 2)]


@pytest.mark.parametrize("settings", [{"min.insync.replicas": 2}])
def test_min_insync_replicas_is_reported_as_a_default_of_the_cluster_and_still_follows_the_start_up(broker, wire):
    wire.create_topic("orders")
    for place in [(TOPIC, "orders"), (BROKER, "1"), (BROKER, "")]:
        assert setting(wire, *place, "min.insync.replicas") == ("2", ConfigSource.DYNAMIC_DEFAULT)
    wire = broker.restart({"min.insync.replicas": 3})
    assert setting(wire, TOPIC, "orders", "min.insync.replicas") == ("3", ConfigSource.DYNAMIC_DEFAULT)
    wire = broker.restart({"kafka.release": "3.9"})
    assert setting(wire, TOPIC, "orders", "min.insync.replicas") == ("3", ConfigSource.STATIC_BROKER)


def test_a_login_setting_that_claims_no_security_is_stored(broker, wire):
    name = "sasl.kerberos.min.time.before.relogin"
    assert setting(wire, BROKER, "1", name) == ("60000", ConfigSource.DEFAULT)
    alter(wire, edit(BROKER, "1", (name, SET, "58000")))
    assert setting(broker.restart(), BROKER, "1", name) == ("58000", ConfigSource.DYNAMIC_BROKER)
