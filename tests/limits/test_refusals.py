"""Each limit, set low: what passes, what is refused, and that the refusal names the setting."""

import socket

import pytest

from kbroker.api.dispatch import pacing
from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import encode_request
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.produce import PartitionProduceData
from tests.support import admin_requests as admin
from tests.support.batches import batch_of, values_in
from tests.support.processes import answers
from tests.support.waiting import wait_until
from tests.support.wire import produce_request


@pytest.fixture
def shortest_turns(monkeypatch):
    """A paced handler then gives way wherever it may."""
    monkeypatch.setattr(pacing, "TURN_MS", 0)


def commit(wire, group):
    topics = [OffsetCommitRequestTopic("orders", partitions=[OffsetCommitRequestPartition(0, 0)])]
    return wire.call(OffsetCommitRequest(group, topics=topics), 8).topics[0].partitions[0].error_code


@pytest.mark.parametrize("settings", [{"max.connections": 2}])
def test_one_connection_too_many_is_closed_until_another_leaves(broker, wire, caplog):
    second = broker.connect()
    with pytest.raises(ConnectionError):
        broker.connect()
    assert "max.connections is 2" in caplog.text
    assert wire.call(MetadataRequest()).brokers
    second.close()
    wait_until(lambda: answers(int(broker.address.rpartition(":")[2])), "room for a new client")


@pytest.mark.parametrize("settings", [{"max.groups": 2}])
def test_one_group_too_many_is_refused_until_another_is_deleted(wire, caplog):
    wire.create_topic("orders")
    assert [commit(wire, group) for group in "abca"] == [0, 0, ErrorCode.POLICY_VIOLATION, 0]
    assert "max.groups is 2" in caplog.text
    wire.call(DeleteGroupsRequest(["a"]))
    assert commit(wire, "c") == ErrorCode.NONE


@pytest.mark.parametrize("settings", [{"request.max.repeats": 2, "request.max.config.resources": 4}])
def test_a_small_request_cannot_ask_for_a_vast_reply(wire):
    assert {group.error_code for group in wire.call(DescribeGroupsRequest(["a"] * 3), 5).groups} == {ErrorCode.NONE}
    assert wire.call(DescribeGroupsRequest(["a"] * 4), 5).groups[0].error_code == ErrorCode.INVALID_REQUEST
    request = admin.describe(admin.BROKER, "")
    request.resources *= 4
    assert "request.max.repeats is 2" in wire.call(request).results[0].error_message
    request.resources *= 2
    assert "request.max.config.resources is 4" in wire.call(request).results[0].error_message


@pytest.mark.parametrize("settings", [{"message.max.records": 2}])
@pytest.mark.parametrize("compression", [Compression.NONE, Compression.GZIP])
def test_a_batch_of_too_many_records_is_refused(wire, compression):
    wire.create_topic("orders")
    assert not wire.produce("orders", batch_of(b"a", b"b", compression=compression)).error_code
    refusal = wire.produce("orders", batch_of(b"a", b"b", b"c", compression=compression))
    assert "message.max.records is 2" in refusal.error_message


@pytest.mark.parametrize("settings", [{"queued.max.request.bytes": 3_000_000}])
def test_past_the_bound_on_requests_a_stalled_client_goes_and_an_idle_one_stays(broker, wire, caplog):
    wire.create_topic("orders")
    batch = batch_of(bytes(900_000))
    wire.produce("orders", batch)
    stalled = [broker.connect() for _ in range(5)]
    for each in stalled:
        each.socket.sendall(encode_request(produce_request("orders", batch), 11)[:-1])
        broker.advance(1000)
    assert stalled[0].is_closed_by_broker()
    assert "queued.max.request.bytes" in caplog.text
    stalled[-1].socket.sendall(b"\0")
    assert stalled[-1].read_frame()
    assert wire.produce("orders", batch).base_offset == 2


@pytest.mark.usefixtures("shortest_turns")
def test_a_paused_produce_keeps_its_records_and_its_place_though_its_producer_has_left(broker, wire):
    wire.create_topic("orders", 2, {"compression.type": "lz4"})
    values = [bytes([number]) * 50_000 for number in range(12)]
    producer = broker.connect()
    for value in values:
        request = produce_request("orders", batch_of(value), acks=0)
        request.topic_data[0].partition_data.append(PartitionProduceData(1, batch_of(value)))
        producer.send(request, 11, expect_reply=False)
    producer.socket.shutdown(socket.SHUT_WR)
    assert producer.is_closed_by_broker()
    assert values_in(wire.fetch("orders", partition=0)) == values_in(wire.fetch("orders", partition=1)) == values


@pytest.mark.usefixtures("shortest_turns")
def test_a_topic_that_is_being_made_holds_its_name_and_goes_if_its_client_does(broker, wire):
    def folders():
        return list(broker.data_dir.glob("wide-*"))

    maker = broker.connect()
    maker.send(CreateTopicsRequest([CreatableTopic("wide", 10_000, -1)]))
    wait_until(folders, "the first folder", interval_s=0.001)
    [seen] = wire.call(MetadataRequest([MetadataRequestTopic(name="wide")])).topics
    assert seen.error_code == ErrorCode.LEADER_NOT_AVAILABLE
    [rival] = wire.call(CreateTopicsRequest([CreatableTopic("wide", 1, -1)])).topics
    assert rival.error_code == ErrorCode.TOPIC_ALREADY_EXISTS
    broker.run(lambda: [each.abort() for each in broker.server.listeners[1].connections])
    wait_until(lambda: not folders(), "the folders to go")
    assert broker.connect().create_topic("wide", 2).num_partitions == 2
