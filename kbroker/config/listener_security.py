"""What one secured listener asks of its clients, from the broker's settings and those under the listener's prefix.

A setting that would make Kafka stricter, and that means nothing here, is refused.
"""

from collections.abc import Mapping

from kbroker.config import jaas
from kbroker.config.entry import ConfigError, Entry, as_text
from kbroker.config.listeners import Listener, dotted_prefix_of, prefix_of
from kbroker.config.setting import table_of
from kbroker.config.settings.sasl import Mechanism, SaslSettings
from kbroker.config.settings.tls import TlsSettings
from kbroker.config.text_file import read_text

TLS_VERSIONS = ("TLSv1.2", "TLSv1.3")
LOGIN_MODULES = {
    Mechanism.PLAIN: "org.apache.kafka.common.security.plain.PlainLoginModule",
    Mechanism.SCRAM_SHA_256: "org.apache.kafka.common.security.scram.ScramLoginModule",
    Mechanism.SCRAM_SHA_512: "org.apache.kafka.common.security.scram.ScramLoginModule",
    Mechanism.OAUTHBEARER: "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
}

_NO_PLUG_INS = "kbroker runs no Java classes"
_NO_SIGNED_TOKENS = "kbroker checks only unsigned tokens"
_UNSERVED = {"principal.builder.class": _NO_PLUG_INS}
_UNSERVED_FOR_TLS = {
    "ssl.engine.factory.class": _NO_PLUG_INS,
    "ssl.cipher.suites": "kbroker offers OpenSSL's strong cipher suites, and cannot restrict that list",
}
_UNSERVED_FOR_SASL = {"sasl.server.callback.handler.class": _NO_PLUG_INS}
_UNSERVED_FOR_OAUTHBEARER = {
    f"sasl.oauthbearer.{name}": _NO_SIGNED_TOKENS
    for name in ("jwks.endpoint.url", "expected.audience", "expected.issuer")
}
_BUILT_IN_CLASSES = (
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
    "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory",
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler",
)


class _Scope(SaslSettings, TlsSettings):
    """The settings in which those that begin with a prefix beat the others."""

    def __init__(self, entries: Mapping[str, Entry], prefix: str) -> None:
        own = {name.removeprefix(prefix): entry for name, entry in entries.items() if name.startswith(prefix)}
        self.entries = {**entries, **own}
        vars(self).update({row.attribute: row.resolve(self.entries) for row in table_of(_Scope).values()})

    def _refuse(self, unserved: Mapping[str, str]) -> None:
        for name, reason in unserved.items():
            if (entry := self.entries.get(name)) and as_text(entry.value) not in ("", *_BUILT_IN_CLASSES):
                raise entry.invalid(f"{reason}; remove this setting")

    def _lacks(self, listener: Listener, what: str) -> ConfigError:
        message = f"listener {listener.name} asks for {listener.protocol} and has no {what}"
        return ConfigError(self.entries.get("listeners", Entry("", "")).locate(message))


class MechanismSettings(_Scope):
    def __init__(self, entries: Mapping[str, Entry], listener: Listener, mechanism: Mechanism) -> None:
        # A variable's name cannot hold a hyphen, so bitnami's spelling has dots there.
        prefix = f"{mechanism.lower()}."
        entries = {name.replace(prefix.replace("-", "."), prefix): entry for name, entry in entries.items()}
        super().__init__(entries, prefix)
        self._refuse(_UNSERVED_FOR_SASL)
        self.options = self._jaas_options(listener, mechanism)
        self.passwords = {} if mechanism is Mechanism.OAUTHBEARER else dict(self.sasl_users)
        if mechanism is Mechanism.PLAIN:
            self.passwords |= {name[5:]: value for name, value in self.options.items() if name.startswith("user_")}
            if not self.passwords:
                raise self._lacks(
                    listener,
                    "users for PLAIN; pass --user NAME:PASSWORD, or put "
                    f'user_NAME="PASSWORD" in {prefix_of(listener.name)}plain.sasl.jaas.config',
                )
        elif mechanism is Mechanism.OAUTHBEARER:
            self._refuse(_UNSERVED_FOR_OAUTHBEARER)
            if not self.options.get("unsecuredValidatorAllowableClockSkewMs", "0").strip().isdecimal():
                raise ConfigError("the JAAS option unsecuredValidatorAllowableClockSkewMs must be a whole number")

    def _jaas_options(self, listener: Listener, mechanism: Mechanism) -> dict[str, str]:
        entry = self.entries.get("sasl.jaas.config" if self.sasl_jaas_config else SaslSettings.jaas_file.name)
        if entry is None:
            return {}
        try:
            modules = jaas.parse_line(self.sasl_jaas_config) if self.sasl_jaas_config else self._section(listener)
        except jaas.JaasError as error:
            raise entry.invalid(str(error)) from None
        if any(module.class_name not in LOGIN_MODULES.values() for module in modules):
            raise entry.invalid(f"{_NO_PLUG_INS}; the login module for {mechanism} is {LOGIN_MODULES[mechanism]}")
        return next((module.options for module in modules if module.class_name == LOGIN_MODULES[mechanism]), {})

    def _section(self, listener: Listener) -> list[jaas.LoginModule]:
        if self.jaas_file is None:
            return []
        sections = jaas.parse_file(read_text(self.jaas_file))
        return sections.get(f"{listener.name.lower()}.KafkaServer") or sections.get("KafkaServer", [])


class ListenerSecurity(_Scope):
    def __init__(self, entries: Mapping[str, Entry], listener: Listener) -> None:
        """Raises ConfigError. The stores are read when the listener opens."""
        prefix, dotted = prefix_of(listener.name), dotted_prefix_of(listener.name)
        super().__init__({name.replace(dotted, prefix): entry for name, entry in entries.items()}, prefix)
        self._refuse(_UNSERVED)
        self.mechanisms: dict[str, MechanismSettings] = {}
        self.asks_for_certificate = False
        if listener.protocol.has_sasl:
            self._read_mechanisms(listener)
        if listener.protocol.has_tls:
            self._check_tls(listener)

    def _read_mechanisms(self, listener: Listener) -> None:
        names = [name.upper() for name in self.sasl_enabled_mechanisms]
        if not names or not set(names) <= set(Mechanism):
            raise self.entries["sasl.enabled.mechanisms"].invalid(f"expected some of {', '.join(Mechanism)}")
        self.mechanisms = {name: MechanismSettings(self.entries, listener, Mechanism(name)) for name in names}

    def _check_tls(self, listener: Listener) -> None:
        self._refuse(_UNSERVED_FOR_TLS)
        if not (self.ssl_keystore_location or self.ssl_keystore_key or self.ssl_local_ca):
            raise self._lacks(listener, "certificate; set ssl.keystore.location, or pass --tls to have one made")
        if self.ssl_enabled_protocols and not set(TLS_VERSIONS) & set(self.ssl_enabled_protocols):
            raise self.entries["ssl.enabled.protocols"].invalid(f"expected {' or '.join(TLS_VERSIONS)} among them")
        if self.ssl_client_auth.lower() != "none":
            entry = self.entries["ssl.client.auth"]
            self.asks_for_certificate = not listener.protocol.has_sasl or entry.name != "ssl.client.auth"
            has_trust = self.ssl_truststore_location or self.ssl_truststore_certificates or self.ssl_local_ca
            if self.asks_for_certificate and not has_trust:
                raise entry.invalid("no client's certificate could be trusted; set ssl.truststore.location")
