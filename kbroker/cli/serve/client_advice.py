"""The client settings that follow the ready lines of a broker with `--user` or `--tls`. No password is among them."""

import re
from collections.abc import Sequence

import javaproperties

from kbroker.config import BrokerConfig
from kbroker.config.client_settings import client_settings, local_ca_of, users_of

_LIBRARIES = "java", "confluent-kafka", "kafka-python"
_PASSWORD = "PASSWORD"


def advise_clients(config: BrokerConfig, addresses: Sequence[tuple[str, str]]) -> list[str]:
    """For the first listener that has users or a certificate of the local CA."""
    for listener in config.listeners:
        ca, users = local_ca_of(config, listener), users_of(config, listener)
        if ca or users:
            break
    else:
        return []
    address = dict(addresses)[listener.name]
    login = next((each._replace(password=_PASSWORD) for each in users.values()), None)
    java, confluent, python = (client_settings(library, address, listener, ca, login) for library in _LIBRARIES)
    return [
        *(["", f"In these settings, replace {_PASSWORD} with the password of {login.user}."] if login else []),
        *("", "Java, and a file for --command-config:"),
        *(f"  {name}={_escape(value)}" for name, value in java.items()),
        *("", "librdkafka (confluent-kafka, kcat):"),
        *(f"  {name}={value}" for name, value in confluent.items()),
        *("", "kafka-python:"),
        *(f"  {name}={value!r}," for name, value in python.items()),
    ]


def _escape(value: str) -> str:
    """Java reads a properties file as Latin-1."""
    return re.sub(r"[^ -~]|\\", lambda found: javaproperties.escape(found[0]), value)
