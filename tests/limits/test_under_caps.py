"""The worst that a client can send, to a broker that dies if it takes too much memory or processor time."""

import contextlib
import resource
import select
import socket
import struct

import pytest

from kbroker_protocol.batch import HEADER_BYTES, read_header, write_header
from kbroker_protocol.compression import Compression, compress
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import encode_request
from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from kbroker_protocol.messages.produce import PartitionProduceData
from tests.support.batches import batch_of, values_in
from tests.support.message_sets import message_set
from tests.support.processes import BrokerProcess
from tests.support.wire import Wire, fetch_request, produce_request

pytestmark = pytest.mark.full  # only Linux can cap another process

MIB = 2**20
MEMORY_CAP_BYTES = 400 * MIB
PROCESSOR_CAP_S = 30
SETTINGS = {"queued.max.request.bytes": 64 * MIB, "queued.max.response.bytes": 64 * MIB}
EMPTY_RECORD = b"\x0c\0\0\0\1\1\0"


@pytest.fixture
def broker(tmp_path):
    with BrokerProcess(tmp_path, SETTINGS, open_files_limit=2048) as process:
        resource.prlimit(process.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP_BYTES,) * 2)
        resource.prlimit(process.process.pid, resource.RLIMIT_CPU, (PROCESSOR_CAP_S,) * 2)
        yield process
        assert process.stop() == 0


@pytest.fixture
def wire(broker):
    with Wire(broker.address) as wire:
        wire.create_topic("orders")
        yield wire


@pytest.fixture
def serve_bystander(broker):
    def serve():
        offset = bystander.produce("calm", batch_of(b"served")).base_offset
        assert values_in(bystander.fetch("calm", offset)) == [b"served"]

    with Wire(broker.address) as bystander:
        bystander.create_topic("calm")
        serve()
        yield serve


@pytest.fixture
def connect(broker):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
    with contextlib.ExitStack() as crowd:
        yield lambda: crowd.enter_context(Wire(broker.address))
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def call_while_others_are_served(wire, serve_bystander):
    def call(request, version=None, rounds=3):
        """A broker that did the work in one go could slip in a request or two before it began, and no more."""
        wire.send(request, version)
        for _ in range(rounds):
            serve_bystander()
        assert not select.select([wire.socket], [], [], 0)[0], "the others had to wait for it"
        return wire.receive()

    return call


def batch_around(payload, compression, count=1):
    batch = batch_of(b"")
    header = read_header(batch)
    header.attributes, header.record_count, header.last_offset_delta = compression, count, count - 1
    batch[HEADER_BYTES:] = payload
    write_header(batch, header)
    return batch


def outcomes(response):
    return response.responses[0].partition_responses


@pytest.mark.parametrize("compression", [Compression.GZIP, Compression.ZSTD])
def test_compression_bombs_are_refused(call_while_others_are_served, compression):
    bomb = batch_around(compress(compression, bytes(MIB)) * 900, compression)
    request = produce_request("orders", bomb)
    request.topic_data[0].partition_data += [PartitionProduceData(0, bomb)] * 7
    for outcome in outcomes(call_while_others_are_served(request, 11)):
        assert outcome.error_code == ErrorCode.MESSAGE_TOO_LARGE
        assert "message.max.decompressed.bytes" in outcome.error_message


def test_a_count_of_two_billion_is_refused(broker, wire, serve_bystander):
    refusal = wire.produce("orders", batch_around(EMPTY_RECORD, Compression.NONE, 2 * 10**9))
    assert "message.max.records" in refusal.error_message
    wire.socket.sendall(struct.pack(">ihhihi", 14, 3, 1, 1, -1, 2 * 10**9))
    assert wire.is_closed_by_broker()
    assert "request.max.elements" in broker.log
    serve_bystander()


def test_a_billion_partitions_are_refused(wire):
    [created] = wire.call(CreateTopicsRequest([CreatableTopic("vast", 10**9, -1)])).topics
    [grown] = wire.call(CreatePartitionsRequest([CreatePartitionsTopic("orders", 10**9, None)])).results
    for refusal in (created, grown):
        assert refusal.error_code == ErrorCode.POLICY_VIOLATION
        assert "request.max.new.partitions" in refusal.error_message


def test_a_thousand_connections_stall_in_the_middle_of_a_frame(broker, connect, serve_bystander):
    for number in range(1000):
        with contextlib.suppress(ConnectionError):
            connect().socket.sendall(struct.pack(">i", 90 * MIB) + bytes(300_000))
        if number % 100 == 0:
            serve_bystander()
    serve_bystander()
    assert "queued.max.request.bytes" in broker.log


def test_many_consumers_wake_together_and_never_read(broker, wire, connect, serve_bystander):
    wire.create_topic("large", configs={"max.message.bytes": 20 * MIB})
    consumers = [connect() for _ in range(60)]
    for consumer in consumers:
        consumer.send(fetch_request("large", min_bytes=1, max_wait_ms=600_000), 12)
    serve_bystander()
    wire.produce("large", batch_of(bytes(19 * MIB)))
    serve_bystander()
    for consumer in consumers:
        consumer.socket.recv(1, socket.MSG_PEEK)  # waits until its reply has been begun
    assert all(len(consumer.read_frame()) > 19 * MIB for consumer in consumers[::10])
    assert "closed the connection" not in broker.log


def test_a_vast_misnumbered_batch_is_stored_and_converted_for_an_old_client(call_while_others_are_served):
    batch = batch_around(compress(Compression.GZIP, EMPTY_RECORD * 150_000), Compression.GZIP, 150_000)
    [stored] = outcomes(call_while_others_are_served(produce_request("orders", batch), 11))
    assert stored.error_code == ErrorCode.NONE
    [fetched] = call_while_others_are_served(fetch_request("orders", 0, 0, 10 * MIB), 2).responses[0].partitions
    assert int.from_bytes(fetched.records[:8]) == 149_999  # a wrapper has its last message's offset


def test_an_old_clients_vast_message_set_is_converted_and_searched(call_while_others_are_served):
    messages = message_set([b""] * 90_000, 1, Compression.GZIP)
    assert not outcomes(call_while_others_are_served(produce_request("orders", messages), 2))[0].error_code
    last = ListOffsetsTopic("orders", [ListOffsetsPartition(0, timestamp=1000 + 89_999)])
    [found] = call_while_others_are_served(ListOffsetsRequest(-1, topics=[last]), rounds=1).topics[0].partitions
    assert found.offset == 89_999


def test_a_batch_is_recompressed_at_a_slow_level(wire, call_while_others_are_served):
    wire.create_topic("dense", configs={"compression.type": "zstd", "compression.zstd.level": 19})
    value = b"".join(b"%d," % (number**3 % 99_991) for number in range(160_000))
    call_while_others_are_served(produce_request("dense", batch_of(value)), 11)
    assert values_in(wire.fetch("dense")) == [value]


def test_thousands_of_partitions_are_made(call_while_others_are_served):
    [created] = call_while_others_are_served(CreateTopicsRequest([CreatableTopic("wide", 5000, -1)])).topics
    assert created.num_partitions == 5000


def test_slow_requests_that_arrive_together_take_turns(wire, serve_bystander):
    batch = batch_around(compress(Compression.GZIP, EMPTY_RECORD * 4000), Compression.GZIP, 4000)
    wire.socket.sendall(encode_request(produce_request("orders", batch, acks=0), 11) * 25)
    wire.send(MetadataRequest([MetadataRequestTopic(name="orders")]))
    serve_bystander()
    assert not select.select([wire.socket], [], [], 0)[0], "the others had to wait for them"
    wire.receive()
    assert wire.list_offset("orders", -1).offset == 25 * 4000
