import contextlib
import socket
import ssl
import struct

import pytest

from kbroker_protocol.framing import decode_response, encode_request
from kbroker_protocol.messages.api_versions import ApiVersionsRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.batches import batch_of, values_in
from tests.support.processes import BrokerProcess, answers
from tests.support.waiting import wait_until
from tests.support.wire import Wire, fetch_request, produce_request


def tls_client_hello():
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="a").do_handshake()
    return outgoing.read()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "HTTP"),
        (tls_client_hello(), "TLS"),
        (struct.pack(">i", 2**31 - 1), "socket.request.max.bytes"),
        (struct.pack(">i", -1), "frame size of -1"),
        (struct.pack(">i", 0), "too short"),
        (struct.pack(">ihhih", 10, 3, 12, 1, 500), "middle of a header"),
        (struct.pack(">ihhih", 20_010, 18, 0, 1, 20_000) + b"\xff" * 20_000, "more than 32767 bytes"),
        (struct.pack(">ihhihi", 14, 3, 1, 1, -1, 5), "middle of a MetadataRequest v1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_frame_closes_that_connection_only(broker, wire, caplog, data, cause):
    bystander = broker.connect()
    wire.socket.sendall(data)
    assert wire.is_closed_by_broker()
    assert cause in caplog.text
    assert bystander.call(MetadataRequest()).brokers


def test_replies_before_a_malformed_frame_are_still_sent(wire):
    wire.socket.sendall(encode_request(ApiVersionsRequest(), 0, 41) + b"\xff" * 4)
    assert decode_response(ApiVersionsRequest, 0, wire.read_frame())[0] == 41
    assert wire.is_closed_by_broker()


def test_replies_keep_their_order_behind_a_parked_request(broker, wire):
    wire.create_topic("idle")
    wire.create_topic("busy")
    wire.send(fetch_request("idle", min_bytes=1, max_wait_ms=600_000), 12)
    for _ in range(20):  # more than the receive buffer holds, so that reading pauses
        wire.send(produce_request("busy", batch_of(bytes(1000))), 11)
    other = broker.connect()
    assert other.fetch("busy").high_watermark == 0
    other.produce("idle", batch_of(b"wake"))
    assert values_in(wire.receive().responses[0].partitions[0]) == [b"wake"]
    assert [wire.receive().responses[0].partition_responses[0].base_offset for _ in range(20)] == list(range(20))


def test_a_client_that_stops_reading_is_paused_and_later_served_in_full(broker, wire):
    wire.create_topic("large")
    wire.create_topic("marker")
    wire.produce("large", batch_of(bytes(1_000_000)))
    for _ in range(60):
        wire.send(fetch_request("large"), 12)
    wire.send(produce_request("marker", batch_of(b"reached")), 11)
    other = broker.connect()
    assert other.fetch("marker").high_watermark == 0
    for _ in range(60):
        assert values_in(wire.receive().responses[0].partitions[0]) == [bytes(1_000_000)]
    wire.receive()
    assert other.fetch("marker").high_watermark == 1


def test_a_client_that_leaves_in_the_middle_of_a_large_reply_disturbs_nobody(broker, wire):
    wire.create_topic("large")
    wire.produce("large", batch_of(bytes(1_000_000)))
    for _ in range(10):
        leaver = broker.connect()
        for _ in range(20):
            leaver.send(fetch_request("large"), 12)
        leaver.close()
    assert wire.fetch("large").high_watermark == 1


def test_writes_without_acks_are_stored_though_their_producer_has_left(broker, wire):
    wire.create_topic("synced", configs={"flush.messages": 1})
    producer = broker.connect()
    for _ in range(200):
        producer.send(produce_request("synced", batch_of(b"a"), acks=0), 11, expect_reply=False)
    producer.socket.shutdown(socket.SHUT_WR)
    assert producer.is_closed_by_broker()
    assert wire.fetch("synced", 199, min_bytes=1, max_wait_ms=20_000).high_watermark == 200


@pytest.mark.parametrize("settings", [{"connections.max.idle.ms": 60_000}])
def test_an_idle_connection_is_closed_and_a_waiting_one_is_not(broker, wire):
    wire.create_topic("idle")
    waiting = broker.connect()
    waiting.send(fetch_request("idle", min_bytes=1, max_wait_ms=90_000), 12)
    broker.advance(60_000)
    assert wire.is_closed_by_broker()
    broker.advance(30_000)
    assert waiting.receive().responses


@pytest.mark.parametrize("settings", [{"connections.max.idle.ms": 60_000}])
@pytest.mark.parametrize("sent_bytes", [2, 20_000])
def test_a_client_that_leaves_in_mid_frame_behind_a_parked_request_is_let_go(broker, wire, sent_bytes):
    wire.create_topic("idle")
    wire.send(fetch_request("idle", min_bytes=1, max_wait_ms=2**31 - 1), 12)
    wire.socket.sendall((struct.pack(">i", 10**6) + bytes(20_000))[:sent_bytes])
    wire.socket.shutdown(socket.SHUT_WR)
    broker.settle()
    broker.advance(120_000)
    assert wire.is_closed_by_broker()


def test_connections_cannot_take_the_descriptors_that_the_logs_need(tmp_path):
    with BrokerProcess(tmp_path, open_files_limit=64) as broker, Wire(broker.address) as wire:
        with contextlib.ExitStack() as crowd:
            for _ in range(64):
                with contextlib.suppress(ConnectionError):
                    client = crowd.enter_context(socket.create_connection(("127.0.0.1", broker.port), 60))
                    client.sendall(encode_request(ApiVersionsRequest(), 0))
                    client.recv(1)
            wire.create_topic("orders")
            assert not wire.produce("orders", batch_of(b"a")).error_code
        assert "raise ulimit -n" in broker.log
        wait_until(lambda: answers(broker.port), "room for a new client")
