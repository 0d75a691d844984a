import socket

import pytest

from kbroker.server import StartupError
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.wire import Wire


def advertised_at(address):
    with Wire(address) as wire:
        [listed] = wire.call(MetadataRequest()).brokers
    return listed.host, listed.port


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("settings", [{"listeners": "PLAINTEXT://localhost:0"}])
def test_localhost_is_every_loopback_address_and_each_advertises_itself(broker):
    port = int(broker.address.rpartition(":")[2])
    for host in ["127.0.0.1", "::1"] if has_ipv6() else ["127.0.0.1"]:
        assert advertised_at(f"{host}:{port}") == (host, port)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "listeners": "HOST://127.0.0.1:0,INSIDE://127.0.0.1:0",
            "advertised.listeners": "INSIDE://kafka:0",
            "listener.security.protocol.map": "HOST:PLAINTEXT,INSIDE:PLAINTEXT",
        }
    ],
)
def test_each_listener_advertises_its_own_address(broker):
    ports = {name: int(address.rpartition(":")[2]) for name, address in broker.server.addresses}
    assert advertised_at(f"127.0.0.1:{ports['HOST']}") == ("127.0.0.1", ports["HOST"])
    assert advertised_at(f"127.0.0.1:{ports['INSIDE']}") == ("kafka", ports["INSIDE"])


def test_a_port_in_use_says_what_to_do_and_releases_the_data(broker):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(StartupError, match=f"port {port} is in use; stop the other broker or pass --port"):
            broker.restart({"listeners": f"PLAINTEXT://127.0.0.1:{port}"})
    assert broker.restart({"listeners": "PLAINTEXT://127.0.0.1:0"}).call(MetadataRequest()).brokers
