"""The security variables of Kafka's images that are not settings under another spelling."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import ConfigError, Entry
from kbroker.config.image_stores import store_entries
from kbroker.config.listeners import SecurityProtocol, protocol_of

_JAAS_OPTION = r"""-Djava\.security\.auth\.login\.config==?["']?([^\s"']+)"""
_USERS, _PASSWORDS = "KAFKA_CLIENT_USERS", "KAFKA_CLIENT_PASSWORDS"


def security_entries(variables: Mapping[str, str], others: Mapping[str, Entry], root: Path) -> Iterator[Entry]:
    """`others` are the entries of the other variables. Raises ConfigError."""
    protocols = _served_protocols(others)
    yield from store_entries(variables, others, protocols, root)
    for variable, value in variables.items():
        if variable in ("KAFKA_OPTS", "EXTRA_ARGS") and (option := re.search(_JAAS_OPTION, value)):
            yield Entry(BrokerConfig.jaas_file.name, option[1], variable)
    # In bitnami's image, users do not turn SASL on.
    if _USERS in variables and any(protocol.has_sasl for protocol in protocols):
        users, passwords = (re.findall(r"[^,;\s]+", variables.get(variable, "")) for variable in (_USERS, _PASSWORDS))
        if len(users) != len(passwords):
            raise ConfigError(
                f"{_USERS} lists {len(users)} and {_PASSWORDS} lists {len(passwords)}; give one for each user"
            )
        yield Entry("sasl.users", dict(zip(users, passwords, strict=True)), _USERS)


def _served_protocols(entries: Mapping[str, Entry]) -> set[SecurityProtocol]:
    protocols = BrokerConfig.listener_security_protocol_map.resolve(entries)
    endpoints = BrokerConfig.bound_endpoints.resolve(entries) + BrokerConfig.advertised_endpoints.resolve(entries)
    controllers = [name.upper() for name in BrokerConfig.controller_listener_names.resolve(entries)]
    served = [protocol_of(each.name, protocols) for each in endpoints if each.name not in controllers]
    return set(filter(None, served))
