"""Where Kafka's images keep their key stores and trust stores. As in those images, only what is in use must exist."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from kbroker.config.entry import ConfigError, Entry, as_text
from kbroker.config.kafka_images.bitnami import find_config
from kbroker.config.listeners import SecurityProtocol, prefix_of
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
_BITNAMI_PASSWORD = "KAFKA_CERTIFICATE_PASSWORD"
_BITNAMI_TRUST_STORE = "KAFKA_TLS_TRUSTSTORE_FILE"


def store_entries(
    variables: Mapping[str, str], others: Mapping[str, Entry], protocols: set[SecurityProtocol], root: Path
) -> Iterator[Entry]:
    """`others` are the entries of the other variables, and `protocols` the listeners'. Raises ConfigError."""
    client_auth = list(_bitnami_client_auth(variables))
    yield from (entry for entry in _bitnami_stores(variables, protocols, root) if entry.name not in others)
    yield from client_auth
    asked = [entry for entry in (*others.values(), *client_auth) if entry.name.endswith("ssl.client.auth")]
    has_tls = any(protocol.has_tls for protocol in protocols)
    needs_trust = has_tls and any(as_text(entry.value).lower() != "none" for entry in asked)
    # The images' scripts look at these variables only if a listener's name ends in SSL.
    beats_settings = "SSL://" in variables.get("KAFKA_ADVERTISED_LISTENERS", "")
    for variable, name in (_FILES | _PASSWORD_FILES).items():
        if variable not in variables or (name in others and not beats_settings):
            continue
        path = root / _SECRETS / variables[variable]
        try:
            yield Entry(name, path if variable in _FILES else read_text(path), variable)
        except ConfigError:
            if needs_trust if "truststore" in name else has_tls:
                # The value is not quoted, as people put the password itself there.
                wanted = f"the name of a text file in {root / _SECRETS} that holds the password"
                raise ConfigError(f"{variable}: expected {wanted}") from None


def _bitnami_client_auth(variables: Mapping[str, str]) -> Iterator[Entry]:
    for variable, value in variables.items():
        if found := re.fullmatch(r"KAFKA_TLS_(?:(\w+)_)?CLIENT_AUTH", variable):
            yield Entry(f"{prefix_of(found[1]) if found[1] else ''}ssl.client.auth", value, variable)


def _bitnami_stores(variables: Mapping[str, str], protocols: set[SecurityProtocol], root: Path) -> Iterator[Entry]:
    if not any(protocol.has_tls for protocol in protocols):
        return
    if password := variables.get(_BITNAMI_PASSWORD):
        yield from (Entry(name, password, _BITNAMI_PASSWORD) for name in _PASSWORD_FILES.values())
    suffix = "pem" if variables.get("KAFKA_TLS_TYPE", "").upper() == "PEM" else "jks"
    if (store := find_config(root, f"certs/kafka.keystore.{suffix}")) is None:
        return
    if suffix == "pem" and (key := find_config(root, "certs/kafka.keystore.key")):
        yield Entry("ssl.keystore.key", read_text(key), str(key))
        yield Entry("ssl.keystore.certificate.chain", read_text(store), str(store))
    else:
        yield Entry("ssl.keystore.location", store, str(store))
    if named := variables.get(_BITNAMI_TRUST_STORE):
        yield Entry("ssl.truststore.location", root / named.lstrip("/"), _BITNAMI_TRUST_STORE)
    elif trusted := find_config(root, f"certs/kafka.truststore.{suffix}"):
        yield Entry("ssl.truststore.location", trusted, str(trusted))
    if SecurityProtocol.SSL in protocols:
        yield Entry("ssl.client.auth", "required", "the default of KAFKA_TLS_CLIENT_AUTH")
