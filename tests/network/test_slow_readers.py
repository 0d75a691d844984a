"""A reply that the socket has no room for waits in its files, whatever happens to them, with TLS and without."""

import contextlib
import os
import random
import socket
import tracemalloc

import psutil
import pytest

from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from tests.support.batches import batch_of, values_in
from tests.support.security import Authority, trusting
from tests.support.systems import needs_posix
from tests.support.waiting import wait_until
from tests.support.wire import fetch_request

MIB = 2**20
# More than the kernel buffers, and than one turn sends.
VALUES = [random.Random(seed).randbytes(1_000_000) for seed in range(14)]


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(params=["PLAINTEXT", "SSL"])
def protocol(request):
    return request.param


@pytest.fixture
def more():
    return {}


@pytest.fixture
def settings(protocol, ca, more):
    store = {"ssl.keystore.location": ca.pem_store("broker")} if protocol == "SSL" else {}
    return {"listeners": f"{protocol}://127.0.0.1:0", "log.retention.ms": -1, **store, **more}


@pytest.fixture
def connect(broker, protocol, ca):
    def connect():
        wire = broker.connect(tls=trusting(ca.path) if protocol == "SSL" else None)
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * 1024)
        return wire

    broker.settle = connect
    return connect


@pytest.fixture
def wire(connect):
    wire = connect()
    wire.create_topic("large")
    for value in VALUES:
        wire.produce("large", batch_of(value))
    return wire


@pytest.fixture
def stall(connect, wire):
    def stall(request=None, version=12):
        """A client that has asked for everything, and has read nothing."""
        reader = connect()
        reader.send(request or fetch_request("large", partition_max_bytes=50 * MIB), version)
        assert socket.socket.recv(reader.socket, 1, socket.MSG_PEEK)
        wire.list_offset("large", -1)
        return reader

    return stall


def values_of(reader):
    return [value for data in reader.receive().responses[0].partitions for value in values_in(data)]


def segment_of(broker):
    return broker.data_dir / "large-0" / f"{0:020d}.log"


def watch_descriptors_of(path):
    status = os.stat(path)

    def check():
        for descriptor in range(psutil.Process().num_fds() + 100):
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), status):
                    return True
        return False

    return check


def memory_held_by(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("more", [{"queued.max.response.bytes": 2 * MIB}])
def test_unread_replies_take_no_memory_and_nobody_is_cut(stall):
    readers, peak_bytes = memory_held_by(lambda: [stall() for _ in range(3)])
    assert peak_bytes < 3 * MIB
    assert all(values_of(reader) == VALUES for reader in readers)


def test_many_small_ranges_are_not_copied_either(wire, stall):
    values = [random.Random(seed).randbytes(30_000) for seed in range(300)]
    wire.create_topic("wide", len(values))
    for partition, value in enumerate(values):
        wire.produce("wide", batch_of(value), partition)
    wanted = [FetchPartition(partition, partition_max_bytes=MIB) for partition in range(len(values))]
    reader, peak_bytes = memory_held_by(lambda: stall(FetchRequest(topics=[FetchTopic("wide", partitions=wanted)])))
    assert peak_bytes < 2 * MIB
    assert values_of(reader) == values


@needs_posix("list of a process's descriptors")
def test_a_deleted_file_is_let_go_when_its_last_reader_has_left(broker, wire, stall):
    reader, leaver = stall(), stall()
    is_still_open = watch_descriptors_of(segment_of(broker))
    wire.call(DeleteTopicsRequest(topic_names=["large"], timeout_ms=30_000), 5)
    assert values_of(reader) == VALUES
    assert is_still_open()
    leaver.close()
    wait_until(lambda: not is_still_open(), "the deleted file to be closed")


def test_a_reply_outlives_its_topic(wire, stall):
    reader = stall()
    wire.call(DeleteTopicsRequest(topic_names=["large"], timeout_ms=30_000), 5)
    wire.create_topic("large")
    wire.produce("large", batch_of(b"another"))
    assert values_of(reader) == VALUES
    assert values_in(wire.fetch("large")) == [b"another"]


@pytest.mark.parametrize("more", [{"log.retention.check.interval.ms": 20, "log.initial.task.delay.ms": 0}])
def test_retention_does_not_wait_for_a_reader(broker, wire, stall):
    reader = stall()
    wanted = DeleteRecordsTopic("large", [DeleteRecordsPartition(0, len(VALUES))])
    wire.call(DeleteRecordsRequest([wanted], timeout_ms=30_000))
    wait_until(lambda: not segment_of(broker).exists(), "the segment to be deleted")
    assert values_of(reader) == VALUES


def test_a_reader_is_closed_at_once_when_its_file_is_truncated(broker, stall, caplog):
    reader = stall()
    [log] = [log for log in broker.server.cluster.links.running()[0].logs.homes if log.folder.endswith("large-0")]
    broker.run(log.segments[0].file.truncate, 13 * 1_000_000)
    assert "was truncated to 13000000 bytes" in caplog.text
    with pytest.raises(ConnectionError):
        reader.receive()


def test_a_reader_is_closed_when_another_program_truncates_its_file(broker, stall, caplog):
    reader = stall()
    os.truncate(segment_of(broker), 13 * 1_000_000)
    with pytest.raises(ConnectionError):
        reader.receive()
    assert "the rest of its reply cannot be read" in caplog.text


def test_a_client_that_has_finished_sending_gets_its_whole_reply(stall):
    reader = stall()
    socket.socket.shutdown(reader.socket, socket.SHUT_WR)
    assert values_of(reader) == VALUES
    assert reader.is_closed_by_broker()


@pytest.mark.parametrize("more", [{"connections.max.idle.ms": 60_000}])
@needs_posix("count of the bytes that a socket holds")
def test_a_reader_is_idle_only_when_it_stops_reading(broker, stall, connect):
    reader, silent = stall(), stall()
    left_bytes = int.from_bytes(reader.read(4))
    for _ in range(4):  # each too little for the socket to ask for more
        left_bytes -= len(reader.read(600_000))
        broker.advance(60_000)
    assert reader.read(left_bytes)
    with pytest.raises(ConnectionError):
        silent.receive()


@pytest.mark.parametrize("more", [{"queued.max.response.bytes": 38 * MIB}])
@needs_posix("count of the bytes that a socket holds")
def test_of_replies_in_memory_one_that_is_being_read_is_kept_over_a_later_one(broker, wire, stall, caplog):
    wire.create_topic("vast", configs={"max.message.bytes": 20 * MIB})
    wire.produce("vast", batch_of(b"".join(VALUES)))

    def stall_converted():
        broker.advance(1000)
        return stall(fetch_request("vast"), version=3)

    reader, silent = stall_converted(), stall_converted()
    broker.advance(1000)
    left_bytes = int.from_bytes(reader.read(4)) - len(reader.read(5 * MIB))
    stall_converted()
    assert "queued.max.response.bytes" in caplog.text
    assert reader.read(left_bytes)
    with pytest.raises(ConnectionError):
        silent.receive()
