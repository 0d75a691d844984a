"""The listeners that an image's variables imply, where `listeners` does not give them."""

from collections.abc import Mapping

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import Entry, as_text
from kbroker.config.kafka_images import bitnami
from kbroker.config.listeners import MAX_PORT, Endpoint
from kbroker.config.setting import Setting
from kbroker.config.value_types import Int

FLAG = "--kafka-env"

_DEFAULT_PORT = 9092


def default_listeners(entries: Mapping[str, Entry]) -> Entry:
    advertised = entries.get("advertised.listeners")
    if advertised is None or advertised.origin.startswith(bitnami.PREFIX):
        return Entry("listeners", [Endpoint("PLAINTEXT", "", _DEFAULT_PORT)], FLAG)
    endpoints = [Endpoint(one.name, "", one.port) for one in BrokerConfig.advertised_endpoints.parse(advertised)]
    return Entry("listeners", endpoints, f"{advertised.origin}, which is used as KAFKA_LISTENERS")


def replace_old_listener_settings(entries: dict[str, Entry]) -> None:
    """Before Kafka 3, a host and a port could stand in for `listeners`, and another pair for the advertised ones."""
    inner_name, outer_name = (entries.pop(f"{prefix}protocol.name", None) for prefix in ("", "advertised."))
    inner = _old_endpoint(entries, "", inner_name, _DEFAULT_PORT)
    outer = _old_endpoint(entries, "advertised.", outer_name, 0)
    if inner_name and outer_name and inner and outer:
        # Wurstmeister's image makes a listener of each pair, if they have names.
        [inside], [outside] = (BrokerConfig.bound_endpoints.parse(entry) for entry in (inner, outer))
        inner = Entry(inner.name, [Endpoint(outside.name, "", outside.port), inside], outer.origin)
    entries |= {entry.name: entry for entry in (inner, outer) if entry}


def _old_endpoint(entries: dict[str, Entry], prefix: str, name: Entry | None, default_port: int) -> Entry | None:
    host, port = entries.pop(f"{prefix}host.name", None), entries.pop(f"{prefix}port", None)
    origin = " and ".join(entry.origin for entry in (name, host, port) if entry)
    if not origin or f"{prefix}listeners" in entries:
        return None
    number = Setting(port.name, Int(0, MAX_PORT), None, "").parse(port) if port else default_port
    endpoint = Endpoint(as_text(name.value) if name else "PLAINTEXT", as_text(host.value) if host else "", number)
    return Entry(f"{prefix}listeners", [endpoint], origin)
