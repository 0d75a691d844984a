"""Finds the brokers that are registered, for a tool that was given only ZooKeeper's address."""

import msgspec

from kbroker.config import BrokerConfig
from kbroker.zookeeper import nodes
from kbroker.zookeeper.session import open_session


class _Registration(msgspec.Struct):
    endpoints: list[str]
    listener_security_protocol_map: dict[str, str]


def registered_addresses(zookeeper: str) -> list[str]:
    """Those that need no login come first. Raises ZooKeeperError or ConfigError."""
    with open_session(BrokerConfig.from_mapping({"zookeeper.connect": zookeeper})) as session:
        found = [session.read(path) for path in session.paths_below([nodes.BROKER_IDS])]
    is_secured = {}
    for broker in (msgspec.json.decode(node.content, type=_Registration) for node in found if node):
        for name, _, address in (endpoint.partition("://") for endpoint in broker.endpoints):
            is_secured[address] = broker.listener_security_protocol_map[name] != "PLAINTEXT"
    return sorted(is_secured, key=is_secured.__getitem__)
