"""`kbroker ready`, and what every command says when there is no broker to talk to."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from kbroker.cli import main
from kbroker.cli.commands import ready
from kbroker.client.connecting.connection import Address
from kbroker.network.binding import held_port
from tests.support.embedded import BrokerThread
from tests.support.processes import free_ports
from tests.support.waiting import PATIENCE_S


def test_ready_says_who_answered(kbroker):
    assert kbroker("ready").startswith(f"{kbroker.address} is ready")
    assert kbroker("ready", "--quiet") == ""
    facts = kbroker.json("ready")
    assert facts["cluster_id"]
    assert Address.parse(facts["advertised_address"]).port == Address.parse(kbroker.address).port


def test_ready_waits_for_a_broker_that_starts_later(tmp_path, monkeypatch):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    attempts = threading.Semaphore(0)
    connect = ready.connect
    monkeypatch.setattr(ready, "connect", lambda *arguments: attempts.release() or connect(*arguments))
    with ThreadPoolExecutor(1) as executor:
        waiting = executor.submit(ready.wait_until_ready, address, PATIENCE_S)
        assert all(attempts.acquire(timeout=PATIENCE_S) for _ in range(2))
        with BrokerThread(tmp_path, {"listeners": f"PLAINTEXT://{address}"}):
            assert len(waiting.result().metadata.brokers) == 1


@pytest.mark.parametrize("command", ["ready --timeout 0", "topics list", "groups list", "produce t", "consume t"])
def test_an_unreachable_broker_gets_one_line(commands_at, command):
    [port] = free_ports(1)
    with held_port("127.0.0.1", port):
        address = f"127.0.0.1:{port}"
        result = commands_at(address).attempt(*command.split())
    assert result.exit_code == 1
    assert result.output == (
        f"Error: cannot reach a broker at {address} (Connection refused); "
        "start one with `kbroker`, or give its address with -b\n"
    )


@pytest.mark.parametrize("reply", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\x15\x03\x03\x00\x02\x02\x50", bytes(9)])
def test_a_port_that_speaks_something_else_is_called_that(commands_at, reply):
    def answer():
        with listener.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as executor:
        executor.submit(answer)
        error = commands_at(f"127.0.0.1:{listener.getsockname()[1]}").error("topics", "list")
    assert "does not answer as a Kafka broker" in error


def test_the_commands_work_whatever_address_is_advertised(commands_at, tmp_path):
    bound, advertised = (f"127.0.0.1:{port}" for port in free_ports(2))
    with BrokerThread(
        tmp_path, {"listeners": f"PLAINTEXT://{bound}", "advertised.listeners": f"PLAINTEXT://{advertised}"}
    ):
        kbroker = commands_at(bound)
        kbroker("produce", "orders", input="a\n")
        assert kbroker.values("orders") == ["a"]
        assert f"tells clients to connect to {advertised}" in kbroker("ready")


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("kafka", "kafka:9092"),
        ("PLAINTEXT://a:1", "a:1"),
        ("[::1]:9093", "[::1]:9093"),
        (", a:b, a:1, b:2,", "a:1,b:2"),
    ],
)
def test_an_address_is_read_as_client_settings_spell_it(text, address):
    assert ",".join(map(str, Address.parse_list(text))) == address


@pytest.mark.parametrize("text", ["", ",", "9092", "a:b", "a:99999", "::1:9092", "a..b:1"])
def test_a_malformed_address_is_refused(text):
    with pytest.raises(ValueError, match="expected HOST:PORT"):
        Address.parse_list(text)


def test_the_address_may_come_before_the_command(bootstrap):
    assert CliRunner().invoke(main, ["-b", bootstrap, "ready"]).stdout.startswith(f"{bootstrap} is ready")


def test_a_misspelt_command_gets_a_suggestion():
    assert "No such command 'topic'; did you mean 'topics'?" in CliRunner().invoke(main, ["topic", "list"]).stderr


def test_the_first_address_of_a_list_that_answers_is_used(commands_at, bootstrap):
    kbroker = commands_at(f"127.0.0.1:{free_ports(1)[0]},{bootstrap}")
    assert kbroker("ready").startswith(f"{bootstrap} is ready")
    nobody = commands_at(",".join(f"127.0.0.1:{port}" for port in free_ports(2)))
    assert "none of the 2 known brokers answers: cannot reach" in nobody.error("topics", "list")


def test_every_kind_of_command_passes_over_an_address_that_is_down(commands_at, bootstrap):
    kbroker = commands_at(f",127.0.0.1:{free_ports(1)[0]}, {bootstrap},")
    kbroker("topics", "create", "behind-a-list")
    kbroker("produce", "behind-a-list", input="a\n")
    assert kbroker.values("behind-a-list") == ["a"]
    assert "behind-a-list" in kbroker("topics", "list")
    kbroker("groups", "list")
