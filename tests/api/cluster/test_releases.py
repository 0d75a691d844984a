"""ApiVersions, and the broker that answers as one release of Kafka."""

import re
import zipfile

import pytest
from confluent_kafka import Consumer, Producer

from kbroker.api.dispatch.catalog import SERVED_VERSIONS, versions_served_as
from kbroker.config.settings.node import Release
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import ApiVersion, ApiVersionsRequest
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.batches import batch_of
from tests.support.java import client_jars
from tests.support.waiting import PATIENCE_S
from tests.support.wire import produce_request

PREVIEWS_IN_3_9 = {ApiKey.CONSUMER_GROUP_HEARTBEAT, ApiKey.CONSUMER_GROUP_DESCRIBE}


def as_release(release):
    return {"kafka.release": release}


def defined_versions(version, listener):
    """From the definitions of the requests in that release's jar."""
    [jar] = client_jars(version).glob("kafka-clients-*.jar")
    with zipfile.ZipFile(jar) as archive:
        texts = [archive.read(name).decode() for name in archive.namelist() if name.endswith("Request.json")]
    for text in texts:
        if re.search(f'"listeners".*"{listener}"', text):
            first, last = re.search(r'"validVersions":\s*"(\d+)-?(\d*)"', text).groups()
            is_last_unstable = bool(re.search(r'"latestVersionUnstable":\s*true', text))
            key = int(re.search(r'"apiKey":\s*(\d+)', text)[1])
            yield key, range(int(first), int(last or first) + 1 - is_last_unstable)


@pytest.mark.full
@pytest.mark.parametrize(("version", "listener"), [("2.8.2", "zkBroker"), ("3.9.1", "broker"), ("4.4.0", "broker")])
def test_a_release_has_the_versions_that_its_jar_defines(version, listener):
    release = Release(version[:3])
    shared = {key: set(own) & set(SERVED_VERSIONS.get(key, ())) for key, own in defined_versions(version, listener)}
    left_out = PREVIEWS_IN_3_9 if release is Release.KAFKA_3_9 else ()
    expected = {key: versions for key, versions in shared.items() if versions and key not in left_out}
    assert {key: set(versions) for key, versions in versions_served_as(release).items()} == expected


@pytest.mark.parametrize(
    ("settings", "unserved", "version"),
    [
        (as_release("4.4"), CreateTopicsRequest([CreatableTopic("orders", 1, 1)]), 1),
        (as_release("4.4"), produce_request("orders", batch_of(b"a")), 2),
        (as_release("3.9"), MetadataRequest(), 13),
        (as_release("2.8"), DescribeTransactionsRequest(["a"]), 0),
    ],
)
def test_what_the_release_lacks_closes_the_connection_and_the_log_says_why(wire, settings, unserved, version, caplog):
    wire.send(unserved, version)
    assert wire.is_closed_by_broker()
    assert f"kafka.release={settings['kafka.release']}" in caplog.text


@pytest.mark.parametrize("settings", [as_release("2.8")])
def test_a_newer_client_is_told_the_releases_own_range(wire):
    wire.send(ApiVersionsRequest("new", "1"), 4, expect_reply=False)
    assert wire.read_frame()[4:] == bytes.fromhex("0023 00000001 0012 0000 0003")
    assert ApiVersion(ApiKey.FETCH, 0, 12) in wire.call(ApiVersionsRequest("new", "1"), 3).api_keys


@pytest.mark.parametrize(
    ("settings", "metadata_level", "has_newer_protocols"),
    [({}, 33, True), (as_release("4.4"), 33, True), (as_release("3.9"), 21, False), (as_release("2.8"), None, False)],
)
def test_the_features_are_those_of_the_release(wire, metadata_level, has_newer_protocols):
    levels = {each.name: each.max_version_level for each in wire.call(ApiVersionsRequest("a", "1")).finalized_features}
    assert levels.pop("metadata.version", None) == metadata_level
    assert bool(levels) == has_newer_protocols


@pytest.mark.parametrize("settings", [{"cluster.id": "ours", "node.id": 7}])
def test_a_client_that_meant_another_broker_is_told_to_bootstrap_again(wire):
    def code(cluster_id, node_id):
        return wire.call(ApiVersionsRequest("a", "1", cluster_id, node_id), 5).error_code

    assert code("ours", 7) == code(None, -1) == ErrorCode.NONE
    assert code("ours", 8) == code("theirs", 7) == ErrorCode.REBOOTSTRAP_REQUIRED
    assert code("ours", -1) == code(None, 7) == ErrorCode.INVALID_REQUEST


@pytest.mark.parametrize("settings", [as_release(each) for each in Release])
def test_a_transaction_reaches_a_group_in_each_release(broker):
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": "t", "retry.backoff.ms": 10})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("orders", b"a")
    producer.commit_transaction(PATIENCE_S)
    reading = {"group.id": "billing", "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": broker.address, **reading})
    consumer.subscribe(["orders"])
    message = consumer.poll(PATIENCE_S)
    [committed] = consumer.commit(message, asynchronous=False)
    consumer.close()
    assert (message.value(), committed.offset, committed.error) == (b"a", 1, None)
