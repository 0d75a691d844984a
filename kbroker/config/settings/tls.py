"""Certificates and keys. Each setting may be given for one listener, after `listener.name.<name>.`."""

from collections.abc import Mapping

from kbroker.config.entry import Entry
from kbroker.config.principal_rules import PrincipalRulesType
from kbroker.config.setting import Setting, table_of
from kbroker.config.value_types import Boolean, File, ListOf, OrUnset, Password, Text

LOCAL_CA_FILE = "tls-ca.pem"


class StoreSettings:
    """What a broker and a client spell alike."""

    ssl_keystore_location = Setting(
        "ssl.keystore.location",
        OrUnset(File()),
        None,
        "A JKS, JCEKS, PKCS12 or PEM file with the key and its certificates.",
    )
    ssl_keystore_password = Setting("ssl.keystore.password", Password(), None, "The password of the key store.")
    ssl_keystore_key = Setting("ssl.keystore.key", Password(), None, "The broker's private key, as PEM text.")
    ssl_keystore_certificate_chain = Setting(
        "ssl.keystore.certificate.chain", Password(), None, "The certificates for `ssl.keystore.key`, as PEM text."
    )
    ssl_key_password = Setting(
        "ssl.key.password", Password(), None, "The password of a key in JKS or JCEKS, or of an encrypted PEM key."
    )
    ssl_truststore_location = Setting(
        "ssl.truststore.location",
        OrUnset(File()),
        None,
        "A JKS, JCEKS, PKCS12 or PEM file with the certificates to trust.",
    )
    ssl_truststore_password = Setting("ssl.truststore.password", Password(), None, "The password of the trust store.")
    ssl_truststore_certificates = Setting(
        "ssl.truststore.certificates", Password(), None, "The certificates to trust, as PEM text."
    )

    @staticmethod
    def of_jaas_options(options: Mapping[str, str]) -> "StoreSettings":
        """The stores for HTTPS to an issuer of tokens, which Kafka takes from the JAAS line. Raises ConfigError."""
        stores = StoreSettings()
        entries = {name: Entry(name, value, "the JAAS options") for name, value in options.items()}
        vars(stores).update({row.attribute: row.resolve(entries) for row in table_of(StoreSettings).values()})
        return stores


class TlsSettings(StoreSettings):
    """TLS"""

    ssl_local_ca = Setting(
        "ssl.local.ca",
        Boolean(),
        False,
        "Use a CA in the data folder instead of a key store and a trust store. If no listener has TLS, this turns on "
        "TLS for every listener. `--tls` sets it. kbroker only.",
    )
    ssl_client_auth = Setting(
        "ssl.client.auth",
        Text("required, requested or none", "(?i)required|requested|none"),
        "none",
        "Whether an SSL listener asks clients for a certificate. For a SASL_SSL listener, prefix this setting with "
        "`listener.name.<name>.`.",
    )
    ssl_principal_mapping_rules = Setting(
        "ssl.principal.mapping.rules",
        PrincipalRulesType(),
        "DEFAULT",
        "How the subject of a client's certificate becomes its principal. DEFAULT uses the whole subject.",
    )
    ssl_enabled_protocols = Setting(
        "ssl.enabled.protocols",
        ListOf(Text("a version such as TLSv1.3", r"TLSv1(\.[123])?|SSLv3|SSLv2Hello")),
        "TLSv1.2,TLSv1.3",
        "The TLS versions to accept. Versions before TLSv1.2 are never accepted.",
    )
    ssl_cipher_suites = Setting(
        "ssl.cipher.suites",
        ListOf(Text()),
        "",
        "If set, only these of OpenSSL's strong cipher suites are accepted. They have Java's names.",
    )
