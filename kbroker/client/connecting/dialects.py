"""A client's security properties as librdkafka spells them, put into Java's spelling."""

from collections.abc import Mapping
from pathlib import Path

from kbroker.config import ConfigError, Entry
from kbroker.config.entry import as_text
from kbroker.config.text_file import read_text

_JAVA_NAMES = {
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.oauthbearer.client.id": "sasl.oauthbearer.client.credentials.client.id",
    "sasl.oauthbearer.client.secret": "sasl.oauthbearer.client.credentials.client.secret",
    "ssl.ca.location": "ssl.truststore.location",
    "ssl.ca.pem": "ssl.truststore.certificates",
    "ssl.certificate.pem": "ssl.keystore.certificate.chain",
    "ssl.key.pem": "ssl.keystore.key",
}
_PEM_FILES = {"ssl.certificate.location": "ssl.keystore.certificate.chain", "ssl.key.location": "ssl.keystore.key"}
# What Java gets by having no value.
_AS_IF_EMPTY = {"ssl.ca.location": "probe", "ssl.endpoint.identification.algorithm": "none"}


def in_javas_spelling(entries: Mapping[str, Entry], *, with_files: bool) -> dict[str, Entry]:
    """Of a setting that is given in both spellings, Java's wins. Raises ConfigError."""
    given = {
        name: Entry(name, "", entry.origin) if as_text(entry.value).lower() == _AS_IF_EMPTY.get(name) else entry
        for name, entry in entries.items()
    }
    renamed = {java_name: given[name] for name, java_name in _JAVA_NAMES.items() if name in given}
    for name, java_name in _PEM_FILES.items():
        if with_files and (entry := given.get(name)) and as_text(entry.value):
            try:
                renamed[java_name] = Entry(java_name, read_text(Path(as_text(entry.value))), entry.origin)
            except ConfigError as error:
                raise entry.invalid(str(error)) from None
    return renamed | given
