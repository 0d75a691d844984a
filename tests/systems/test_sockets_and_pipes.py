"""Ports, connections and pipes behave alike on every system."""

import errno
import json
import socket
import subprocess
from contextlib import ExitStack

import pytest

from kbroker import system
from kbroker.network.binding import bind, held_port
from kbroker.server import StartupError
from tests.cli.running import KBROKER
from tests.support.processes import API_VERSIONS_FRAME, free_ports
from tests.support.waiting import PATIENCE_S


@pytest.mark.parametrize(("theirs", "ours"), [("0.0.0.0", "127.0.0.1"), ("0.0.0.0", "localhost"), ("127.0.0.1", "")])
def test_a_port_that_is_held_on_an_overlapping_address_is_in_use(broker, theirs, ours):
    with socket.create_server((theirs, 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(StartupError, match=f"port {port} is in use"):
            broker.restart({"listeners": f"PLAINTEXT://{ours}:{port}"})


def test_as_on_macos_the_overlap_is_found_though_the_system_would_allow_it(monkeypatch):
    monkeypatch.setattr(system, "BINDS_OVERLAP", True)
    [free_port] = free_ports(1)
    with socket.create_server(("0.0.0.0", 0)) as taken, socket.create_server(("127.0.0.1", 0)) as granted:
        monkeypatch.setattr(socket, "create_server", lambda *_, **__: granted)
        assert bind("127.0.0.1", free_port) == [granted]
        with pytest.raises(OSError, check=lambda error: error.errno == errno.EADDRINUSE):
            bind("127.0.0.1", taken.getsockname()[1])


def test_as_on_macos_a_stopped_listener_leaves_its_port_unbound(monkeypatch):
    monkeypatch.setattr(system, "BOUND_PORT_REFUSES", False)
    with socket.create_server(("127.0.0.1", 0)) as stopped:
        address = stopped.getsockname()
    with held_port(*address), socket.socket() as other:
        other.bind(address)
        assert other.getsockname() == address


def test_a_stopped_test_broker_refuses_its_clients(kafka_broker):
    host, port = kafka_broker.bootstrap_servers.split(":")
    kafka_broker.stop()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, port), PATIENCE_S)


def test_more_than_512_connections_are_served_at_once(shared_broker):
    system.raise_open_files_limit()
    address = "127.0.0.1", shared_broker.port
    with ExitStack() as crowd:
        clients = [crowd.enter_context(socket.create_connection(address, PATIENCE_S)) for _ in range(600)]
        for client in clients:
            client.sendall(API_VERSIONS_FRAME)
        assert all(client.recv(65536) for client in clients)


def test_pipes_carry_utf8_with_plain_line_ends_and_arguments_stay_as_typed(bootstrap, topic, tmp_path):
    (tmp_path / "a file for the star to match").touch()

    def output_of(*arguments, input=None):
        command = [*KBROKER, *arguments, "-b", bootstrap]
        ended = subprocess.run(command, input=input, cwd=tmp_path, capture_output=True, timeout=PATIENCE_S)
        return ended.stdout + ended.stderr

    output_of("produce", topic, "--key", "*", input="żółć 日本\r\n".encode())
    record = output_of("consume", topic, "--json")
    assert (json.loads(record)["key"], json.loads(record)["value"]) == ("*", "żółć 日本")
    error = output_of("topics", "describe", "日本")
    assert "日本" in error.decode()
    assert b"\r" not in record + error
