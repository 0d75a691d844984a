"""The security variables of Kafka's images that are not settings under another spelling."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import ConfigError, Entry
from kbroker.config.listeners import protocol_of
from kbroker.config.text_file import read_text

_SECRETS = "etc/kafka/secrets"
_FILES = {
    "KAFKA_SSL_KEYSTORE_FILENAME": "ssl.keystore.location",
    "KAFKA_SSL_TRUSTSTORE_FILENAME": "ssl.truststore.location",
}
_PASSWORD_FILES = {
    "KAFKA_SSL_KEY_CREDENTIALS": "ssl.key.password",
    "KAFKA_SSL_KEYSTORE_CREDENTIALS": "ssl.keystore.password",
    "KAFKA_SSL_TRUSTSTORE_CREDENTIALS": "ssl.truststore.password",
}
_JAAS_OPTION = r"""-Djava\.security\.auth\.login\.config==?["']?([^\s"']+)"""
_USERS, _PASSWORDS = "KAFKA_CLIENT_USERS", "KAFKA_CLIENT_PASSWORDS"


def security_entries(variables: Mapping[str, str], others: Mapping[str, Entry], root: Path) -> Iterator[Entry]:
    """`others` are the entries of the other variables. Raises ConfigError."""
    for variable, value in variables.items():
        if variable in _FILES:
            yield Entry(_FILES[variable], root / _SECRETS / value, variable)
        elif variable in _PASSWORD_FILES:
            yield Entry(_PASSWORD_FILES[variable], _read_password(variable, root / _SECRETS, value), variable)
        elif variable == "KAFKA_TLS_CLIENT_AUTH":
            yield Entry("ssl.client.auth", value, variable)
        elif variable in ("KAFKA_OPTS", "EXTRA_ARGS") and (option := re.search(_JAAS_OPTION, value)):
            yield Entry(BrokerConfig.jaas_file.name, option[1], variable)
    # In bitnami's image, users do not turn SASL on.
    if _USERS in variables and _has_sasl_listener(others):
        users, passwords = (re.findall(r"[^,;\s]+", variables.get(variable, "")) for variable in (_USERS, _PASSWORDS))
        if len(users) != len(passwords):
            raise ConfigError(
                f"{_USERS} lists {len(users)} and {_PASSWORDS} lists {len(passwords)}; give one for each user"
            )
        yield Entry("sasl.users", dict(zip(users, passwords, strict=True)), _USERS)


def _read_password(variable: str, folder: Path, file_name: str) -> str:
    try:
        return read_text(folder / file_name)
    except ConfigError:
        # The value is not quoted, as people put the password itself there.
        raise ConfigError(f"{variable}: expected the name of a text file in {folder} that holds the password") from None


def _has_sasl_listener(entries: Mapping[str, Entry]) -> bool:
    protocols = BrokerConfig.listener_security_protocol_map.resolve(entries)
    endpoints = BrokerConfig.bound_endpoints.resolve(entries) + BrokerConfig.advertised_endpoints.resolve(entries)
    controllers = [name.upper() for name in BrokerConfig.controller_listener_names.resolve(entries)]
    served = [protocol_of(each.name, protocols) for each in endpoints if each.name not in controllers]
    return any(protocol and protocol.has_sasl for protocol in served)
