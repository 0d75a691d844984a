"""The security variables of Kafka's images that are not settings under another spelling."""

import re
from collections.abc import Mapping
from pathlib import Path

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import Entry
from kbroker.config.kafka_images import bitnami
from kbroker.config.kafka_images.stores import store_entries
from kbroker.config.listeners import SecurityProtocol, protocol_of

_JAAS_OPTION = r"""-Djava\.security\.auth\.login\.config==?["']?(?:file:(?://)?)?([^\s"']+)"""
_JAAS_FILE = BrokerConfig.jaas_file.name


def add_security(
    entries: dict[str, Entry],
    variables: Mapping[str, str],
    others: bitnami.OtherEntries,
    root: Path,
    warnings: list[str],
) -> None:
    """Raises ConfigError."""
    protocols = _protocols(entries)
    for variable in ("EXTRA_ARGS", "KAFKA_OPTS"):
        if path := jaas_file_in(variables.get(variable, "")):
            entries[_JAAS_FILE] = Entry(_JAAS_FILE, path, variable)
    entries |= {entry.name: entry for entry in store_entries(variables, entries, protocols, root)}
    # In bitnami's image, users do not turn SASL on.
    if any(each.has_sasl for each in protocols):
        bitnami.add_users(entries, variables, others, root, warnings)


def jaas_file_in(jvm_options: str) -> Path | None:
    return Path(option[1]) if (option := re.search(_JAAS_OPTION, jvm_options)) else None


def _protocols(entries: Mapping[str, Entry]) -> set[SecurityProtocol]:
    """Of the listeners that will be served."""
    protocols = BrokerConfig.listener_security_protocol_map.resolve(entries)
    endpoints = BrokerConfig.bound_endpoints.resolve(entries) + BrokerConfig.advertised_endpoints.resolve(entries)
    controllers = [name.upper() for name in BrokerConfig.controller_listener_names.resolve(entries)]
    return set(filter(None, (protocol_of(each.name, protocols) for each in endpoints if each.name not in controllers)))
