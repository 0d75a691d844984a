"""Things to look at, made with bare requests."""

import json
from contextlib import contextmanager

from kbroker_protocol.codec import encode
from kbroker_protocol.messages import consumer_protocol as consumer
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment
from tests.cli.running import serving
from tests.web.documented import ConsoleOfJson

AUTHORIZER = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"
HOSTILE = '<img src=x onerror="window.hacked=1">"\\\n}/../?#&'


def commit(wire, group, topic, offset):
    offsets = [OffsetCommitRequestTopic(topic, partitions=[OffsetCommitRequestPartition(0, offset)])]
    assert not wire.call(OffsetCommitRequest(group, topics=offsets), 8).topics[0].partitions[0].error_code


def join_alone(wire, group, topic):
    """The member owns partition 0."""
    subscription = b"\0\0" + encode(consumer.ConsumerProtocolSubscription([topic]), 0)
    protocols = [JoinGroupRequestProtocol("range", subscription)]
    joined = wire.call(JoinGroupRequest(group, 300_000, 300_000, protocol_type="consumer", protocols=protocols), 3)
    assignment = b"\0\0" + encode(consumer.ConsumerProtocolAssignment([consumer.TopicPartition(topic, [0])]), 0)
    assignments = [SyncGroupRequestAssignment(joined.member_id, assignment)]
    synced = wire.call(SyncGroupRequest(group, joined.generation_id, joined.member_id, assignments=assignments), 2)
    assert not synced.error_code


@contextmanager
def served(folder, *arguments):
    """The console of a temporary broker, found as a test in another language finds it."""
    with serving("--temp", "--json", *arguments, cwd=folder) as broker:
        yield ConsoleOfJson(json.loads(broker.output))
    assert "Traceback" not in broker.errors


def refusal(console, method, path, body=None):
    status, data = console.send(method, path, body)
    return status, json.loads(data)["error"]


def values_in(console, topic):
    return [each["value"]["text"] for each in console.get(f"/api/topics/{topic}/records", order="oldest")["records"]]
