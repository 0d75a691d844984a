import pytest

from kbroker.config import BrokerConfig, ConfigError, Listener


def config_of(listeners=None, advertised=None, protocols=None, controllers=None):
    return BrokerConfig.from_mapping(
        {
            "listeners": listeners,
            "advertised.listeners": advertised,
            "listener.security.protocol.map": protocols,
            "controller.listener.names": controllers,
        }
    )


def test_the_default_is_loopback_and_advertises_what_the_client_reached():
    assert BrokerConfig().listeners == (Listener("PLAINTEXT", "localhost", 9092, None, None),)


def test_each_listener_gets_its_own_advertised_address():
    config = config_of(
        "in-side://:1, OUT_SIDE://[::1]:2, BARE://my_host:3",
        advertised="OUT_SIDE://[fe80::1]:20,IN-SIDE://:10",
        protocols="in-side:plaintext, OUT_SIDE : PLAINTEXT,BARE:PLAINTEXT",
    )
    assert config.listeners == (
        Listener("IN-SIDE", "", 1, None, 10),
        Listener("OUT_SIDE", "::1", 2, "fe80::1", 20),
        Listener("BARE", "my_host", 3, None, None),
    )


def test_the_controller_listener_is_not_served_whatever_its_protocol():
    config = config_of("C://:9093,PLAINTEXT://:9092", "C://c:9093", protocols="C:SSL", controllers="c")
    assert config.listeners == (Listener("PLAINTEXT", "", 9092),)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"listeners": "localhost:9092"}, "NAME://host:port"),
        ({"listeners": "PLAINTEXT://localhost"}, "NAME://host:port"),
        ({"listeners": "PLAINTEXT://:65536"}, "NAME://host:port"),
        ({"listeners": ""}, "NAME://host:port"),
        ({"listeners": "PLAINTEXT://:1,plaintext://:2"}, "a name of its own"),
        ({"listeners": "PLAINTEXT://:1,B://:1", "protocols": "B:PLAINTEXT"}, "a port of its own"),
        ({"listeners": "INSIDE://:1"}, "add INSIDE:PLAINTEXT to listener.security.protocol.map"),
        ({"listeners": "C://:1", "controllers": "C"}, "add one for clients"),
        ({"advertised": "PLAINTEXT://0.0.0.0:9092"}, "clients cannot connect to 0.0.0.0"),
        ({"advertised": "OUTSIDE://host:9092"}, "OUTSIDE is not among the listeners"),
        ({"protocols": "PLAINTEXT"}, "NAME:PLAINTEXT"),
        ({"protocols": "PLAINTEXT:TLS"}, "NAME:PLAINTEXT"),
    ],
)
def test_a_contradictory_set_up_says_what_to_change(settings, reason):
    with pytest.raises(ConfigError, match=reason):
        config_of(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"listeners": "PLAINTEXT://:1,ssl://:2"},
        {"listeners": "SASL_SSL://:1", "protocols": "OTHER:PLAINTEXT"},
        {"listeners": "OUTSIDE://:1", "protocols": "OUTSIDE:SASL_PLAINTEXT"},
        {"protocols": "PLAINTEXT:SSL"},
        {"protocols": "PLAINTEXT:SSL,PLAINTEXT:PLAINTEXT"},
        {"advertised": "SASL_SSL://host:9092"},
    ],
)
def test_asking_for_security_never_gives_an_open_listener(settings):
    with pytest.raises(ConfigError):
        config_of(**settings)


@pytest.mark.parametrize(("advertised_port", "port", "expected"), [(9092, 5, 5), (9092, 0, None), (29092, 5, 29092)])
def test_another_port_moves_the_advertised_one_unless_that_is_forwarded(advertised_port, port, expected):
    config = config_of(
        "C://:9093,PLAINTEXT://[::1]:9092,B://:9094", f"PLAINTEXT://host:{advertised_port}", "B:PLAINTEXT", "C"
    )
    assert config.with_port(port).listeners == (
        Listener("PLAINTEXT", "::1", port, "host", expected),
        Listener("B", "", 9094),
    )
