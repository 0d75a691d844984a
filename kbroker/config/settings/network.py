"""Where the broker listens."""

from kbroker.config.listeners import EndpointType, ProtocolMapType
from kbroker.config.setting import MINUTE_MS, Setting
from kbroker.config.value_types import ListOf, Long, OrUnset, Text


class NetworkSettings:
    """Network"""

    bound_endpoints = Setting(
        "listeners",
        ListOf(EndpointType(), may_be_empty=False, skips_blanks=True),
        "PLAINTEXT://localhost:9092",
        "Where to listen. An empty host is every interface, and port 0 is any free port.",
    )
    advertised_endpoints = Setting(
        "advertised.listeners",
        ListOf(EndpointType(), skips_blanks=True),
        "",
        "Where each listener tells its clients to connect. If unset, the address that the client reached.",
    )
    published_host = Setting(
        "published.host",
        OrUnset(Text("a host name or address, with no port", r"[\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*")),
        None,
        "The host advertised to clients of a container's published port. `--kafka-env` sets localhost. kbroker only.",
    )
    listener_security_protocol_map = Setting(
        "listener.security.protocol.map",
        ProtocolMapType(),
        "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
        "The protocol of each listener that is not named after one.",
    )
    controller_listener_names = Setting(
        "controller.listener.names",
        ListOf(Text("a listener's name"), skips_blanks=True),
        "",
        "Listeners that Kafka reserves for its controller. kbroker does not open them.",
    )
    connections_max_idle_ms = Setting(
        "connections.max.idle.ms", Long(), 10 * MINUTE_MS, "A connection that is idle for this long is closed."
    )
