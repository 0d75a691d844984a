"""The security settings that a client needs for one of the broker's listeners, as each library spells them."""

import ssl
from pathlib import Path
from typing import Any, NamedTuple

from kbroker.config import jaas
from kbroker.config.broker import BrokerConfig
from kbroker.config.listener_security import LOGIN_MODULES
from kbroker.config.listeners import Listener
from kbroker.config.settings.sasl import Mechanism
from kbroker.config.settings.tls import LOCAL_CA_FILE

LIBRARIES = ("java", "confluent-kafka", "kafka-python", "aiokafka")


class Credentials(NamedTuple):
    mechanism: Mechanism
    user: str
    password: str


def users_of(config: BrokerConfig, listener: Listener) -> dict[str, Credentials]:
    """Those in the settings, each with the first mechanism that takes their password."""
    users: dict[str, Credentials] = {}
    if security := config.listener_security.get(listener.name):
        for mechanism, settings in security.mechanisms.items():
            for user, password in settings.passwords.items():
                users.setdefault(user, Credentials(Mechanism(mechanism), user, password))
    return users


def local_ca_of(config: BrokerConfig, listener: Listener) -> Path | None:
    """The CA's certificate, if it issues this listener's."""
    security = config.listener_security.get(listener.name)
    if security and listener.protocol.has_tls and not (security.ssl_keystore_location or security.ssl_keystore_key):
        return config.log_dirs[0] / LOCAL_CA_FILE
    return None


def settings_for_user(config: BrokerConfig, address: str, library: str, user: str | None) -> dict[str, str]:
    """For the first listener, and its first user unless one is named. Raises ValueError."""
    if library not in LIBRARIES:
        raise ValueError(f"library is one of {', '.join(LIBRARIES)}, and not {library!r}")
    listener = config.listeners[0]
    logins = users_of(config, listener)
    if user is not None and user not in logins:
        raise ValueError(f"the broker's settings have no user {user!r}; add one to sasl.users")
    login = logins[user] if user else next(iter(logins.values()), None)
    return client_settings(library, address, listener, local_ca_of(config, listener), login)


def client_settings(
    library: str, address: str, listener: Listener, ca: Path | None, login: Credentials | None
) -> dict[str, Any]:
    if library == "aiokafka":  # it spells them as kafka-python does, but takes no file, and has no default for TLS
        context = {"ssl_context": ssl.create_default_context(cafile=ca)} if listener.protocol.has_tls else {}
        return client_settings("kafka-python", address, listener, None, login) | context
    settings = {"bootstrap.servers": address, "security.protocol": listener.protocol.value}
    if ca:
        settings |= {
            "java": {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(ca)},
            "confluent-kafka": {"ssl.ca.location": str(ca)},
            "kafka-python": {"ssl.cafile": str(ca)},
        }[library]
    if login:
        mechanism, user, password = login
        line = f"{LOGIN_MODULES[mechanism]} required username={jaas.quote(user)} password={jaas.quote(password)};"
        settings["sasl.mechanism"] = mechanism.value
        settings |= {
            "java": {"sasl.jaas.config": line},
            "confluent-kafka": {"sasl.username": user, "sasl.password": password},
            "kafka-python": {"sasl.plain.username": user, "sasl.plain.password": password},
        }[library]
    if library == "kafka-python":
        return {name.replace(".", "_"): value for name, value in settings.items()}
    return settings
