"""What one secured listener asks of its clients, from the broker's settings and those under the listener's prefix.

A setting that would make Kafka stricter, and that means nothing here, is refused. One that this listener does not use,
or whose loss lets nobody more in, gets a warning at most.
"""

from collections.abc import Mapping

from kbroker.config import jaas
from kbroker.config.entry import ConfigError, Entry, as_text, shorten
from kbroker.config.listeners import Listener, dotted_prefix_of, prefix_of
from kbroker.config.setting import table_of
from kbroker.config.settings.oauth import OAuthSettings
from kbroker.config.settings.sasl import Mechanism, SaslSettings
from kbroker.config.settings.tls import StoreSettings, TlsSettings
from kbroker.config.text_file import read_text

TLS_VERSIONS = ("TLSv1.2", "TLSv1.3")
LOGIN_MODULES = {
    Mechanism.PLAIN: "org.apache.kafka.common.security.plain.PlainLoginModule",
    Mechanism.SCRAM_SHA_256: "org.apache.kafka.common.security.scram.ScramLoginModule",
    Mechanism.SCRAM_SHA_512: "org.apache.kafka.common.security.scram.ScramLoginModule",
    Mechanism.OAUTHBEARER: "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
}

_NO_PLUG_INS = "kbroker runs no Java classes"
_PACKAGE = "org.apache.kafka.common.security"
_HANDLER = "sasl.server.callback.handler.class"
_UNSIGNED_HANDLER = f"{_PACKAGE}.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"
_SIGNED_HANDLERS = (
    f"{_PACKAGE}.oauthbearer.OAuthBearerValidatorCallbackHandler",
    f"{_PACKAGE}.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
)
_BUILT_IN_CLASSES = (
    f"{_PACKAGE}.authenticator.DefaultKafkaPrincipalBuilder",
    f"{_PACKAGE}.ssl.DefaultSslEngineFactory",
    f"{_PACKAGE}.plain.internals.PlainServerCallbackHandler",
    f"{_PACKAGE}.scram.internals.ScramServerCallbackHandler",
    f"{_PACKAGE}.oauthbearer.BrokerJwtValidator",
    f"{_PACKAGE}.oauthbearer.DefaultJwtValidator",
    _UNSIGNED_HANDLER,
    *_SIGNED_HANDLERS,
)
_TOKEN_ROWS = (OAuthSettings.jwks_url, OAuthSettings.expected_issuer, OAuthSettings.expected_audience)
# These may share a JAAS section with Kafka's, and have no say in its mechanisms.
_BYSTANDING_MODULES = (
    "com.sun.security.auth.module.Krb5LoginModule",
    "org.apache.zookeeper.server.auth.DigestLoginModule",
)


class _Scope:
    """The settings of a subclass's table, in which those that begin with a prefix beat the others."""

    def __init__(self, entries: Mapping[str, Entry], prefix: str = "") -> None:
        self.entries = _under(prefix, entries)
        self.warnings: list[str] = []
        vars(self).update({row.attribute: row.resolve(self.entries) for row in table_of(type(self)).values()})

    def _text(self, name: str) -> str:
        return as_text(self.entries[name].value) if name in self.entries else ""

    def _warn(self, name: str, message: str) -> None:
        self.warnings.append(self.entries.get(name, Entry("", "")).locate(message))

    def _refuse_plug_in(self, name: str) -> None:
        if self._text(name) not in ("", *_BUILT_IN_CLASSES):
            raise self.entries[name].invalid(f"{_NO_PLUG_INS}; remove this setting")

    def _lacks(self, listener: Listener, what: str) -> ConfigError:
        message = f"listener {listener.name} asks for {listener.protocol} and has no {what}"
        return ConfigError(self.entries.get("listeners", Entry("", "")).locate(message))


def _under(prefix: str, entries: Mapping[str, Entry]) -> dict[str, Entry]:
    return {**entries, **{name.removeprefix(prefix): each for name, each in entries.items() if name.startswith(prefix)}}


class SignedTokenSettings(_Scope, OAuthSettings):
    def __init__(self, entries: Mapping[str, Entry], options: Mapping[str, str]) -> None:
        """`options` are the JAAS options, which say whom to trust when the keys are fetched."""
        super().__init__(entries)
        self._refuse_plug_in("sasl.oauthbearer.jwt.validator.class")
        self.stores = StoreSettings.of_jaas_options(options)
        self.checks_host = options.get("ssl.endpoint.identification.algorithm") != ""
        # Kafka starts without these before 4.4.
        url, issuer, audience = (row.name for row in _TOKEN_ROWS)
        if not (self.expected_issuer or self.allow_unverified_issuer):
            self._warn(url, f"{issuer} is not set, so a token's issuer is not checked")
        if not (self.expected_audience or self.allow_unverified_audience):
            self._warn(url, f"{audience} is not set, so a token that names an audience is refused")


class MechanismSettings(_Scope, SaslSettings):
    def __init__(self, entries: Mapping[str, Entry], listener: Listener, mechanism: Mechanism) -> None:
        # A variable's name cannot hold a hyphen, so bitnami's spelling has dots there.
        prefix = f"{mechanism.lower()}."
        entries = {name.replace(prefix.replace("-", "."), prefix): entry for name, entry in entries.items()}
        super().__init__(entries, prefix)
        self._refuse_plug_in(_HANDLER)
        modules = self._jaas_modules(listener, mechanism)
        self.options = next((each.options for each in modules if each.class_name == LOGIN_MODULES[mechanism]), {})
        self.passwords = {} if mechanism is Mechanism.OAUTHBEARER else dict(self.sasl_users)
        self.signed_tokens: SignedTokenSettings | None = None
        if mechanism is Mechanism.PLAIN:
            self._add_plain_users(listener, has_jaas=bool(modules))
        elif mechanism is Mechanism.OAUTHBEARER:
            self._choose_tokens(listener)

    def _add_plain_users(self, listener: Listener, *, has_jaas: bool) -> None:
        self.passwords |= {name[5:]: value for name, value in self.options.items() if name.startswith("user_")}
        if not self.passwords:
            place = f"{prefix_of(listener.name)}plain.sasl.jaas.config"
            lack = self._lacks(
                listener, f'users for PLAIN; pass --user NAME:PASSWORD, or put user_NAME="PASSWORD" in {place}'
            )
            if not has_jaas:  # Kafka does not start either
                raise lack
            self.warnings.append(str(lack))

    def _choose_tokens(self, listener: Listener) -> None:
        handler, url = self._text(_HANDLER), OAuthSettings.jwks_url.name
        if self._text(url) and handler != _UNSIGNED_HANDLER:
            self.signed_tokens = SignedTokenSettings(self.entries, self.options)
            self.warnings += self.signed_tokens.warnings
            return
        if handler in _SIGNED_HANDLERS:
            raise self.entries[_HANDLER].invalid(f"it checks signed tokens, and needs {url}")
        for name in filter(self._text, (row.name for row in _TOKEN_ROWS)):
            self._warn(name, f"{name} is ignored: listener {listener.name} takes unsigned tokens, from anyone")
        if not self.options.get("unsecuredValidatorAllowableClockSkewMs", "0").strip().isdecimal():
            raise ConfigError("the JAAS option unsecuredValidatorAllowableClockSkewMs must be a whole number")

    def _jaas_modules(self, listener: Listener, mechanism: Mechanism) -> list[jaas.LoginModule]:
        entry = self.entries.get("sasl.jaas.config" if self.sasl_jaas_config else SaslSettings.jaas_file.name)
        if entry is None:
            return []
        try:
            modules = (
                jaas.parse_line(self.sasl_jaas_config) if self.sasl_jaas_config else self._section(listener, mechanism)
            )
        except jaas.JaasError as error:
            raise entry.invalid(str(error)) from None
        if any(module.class_name not in (*LOGIN_MODULES.values(), *_BYSTANDING_MODULES) for module in modules):
            raise entry.invalid(f"{_NO_PLUG_INS}; the login module for {mechanism} is {LOGIN_MODULES[mechanism]}")
        return modules

    def _section(self, listener: Listener, mechanism: Mechanism) -> list[jaas.LoginModule]:
        if self.jaas_file is None:
            return []
        # For a token it may hold a demand, such as a scope. For a password it can only add users.
        is_needed = mechanism is Mechanism.OAUTHBEARER or (mechanism is Mechanism.PLAIN and not self.sasl_users)
        try:
            sections = jaas.parse_file(read_text(self.jaas_file))
        except ConfigError as error:
            if is_needed:
                raise
            self._warn(SaslSettings.jaas_file.name, f"the JAAS file is ignored: {error}")
            return []
        return sections.get(f"{listener.name.lower()}.KafkaServer") or sections.get("KafkaServer", [])


class ListenerSecurity(_Scope, SaslSettings, TlsSettings):
    def __init__(self, entries: Mapping[str, Entry], listener: Listener) -> None:
        """Raises ConfigError. The stores are read when the listener opens."""
        prefix, dotted = prefix_of(listener.name), dotted_prefix_of(listener.name)
        own = _under(prefix, {name.replace(dotted, prefix): entry for name, entry in entries.items()})
        unused = _unused_by(listener, own)
        super().__init__({name: entry for name, entry in own.items() if not name.startswith(unused)})
        self._refuse_plug_in("principal.builder.class")
        self.mechanisms: dict[str, MechanismSettings] = {}
        self.asks_for_certificate = False
        if listener.protocol.has_sasl:
            self._read_mechanisms(listener)
        if listener.protocol.has_tls:
            self._check_tls(listener)

    def _read_mechanisms(self, listener: Listener) -> None:
        setting = SaslSettings.sasl_enabled_mechanisms.name
        for name in map(str.upper, self.sasl_enabled_mechanisms):
            if name in set(Mechanism):
                self.mechanisms[name] = MechanismSettings(self.entries, listener, Mechanism(name))
                self.warnings += self.mechanisms[name].warnings
            else:
                self._warn(setting, f"{shorten(name)!r} in {setting} is ignored: kbroker has {', '.join(Mechanism)}")
        if not self.mechanisms:
            raise self.entries[setting].invalid(f"expected some of {', '.join(Mechanism)}")

    def _check_tls(self, listener: Listener) -> None:
        self._refuse_plug_in("ssl.engine.factory.class")
        if not (self.ssl_keystore_location or self.ssl_keystore_key or self.ssl_local_ca):
            raise self._lacks(listener, "certificate; set ssl.keystore.location, or pass --tls to have one made")
        if self.ssl_enabled_protocols and not set(TLS_VERSIONS) & set(self.ssl_enabled_protocols):
            served = " and ".join(TLS_VERSIONS)
            self._warn(
                "ssl.enabled.protocols", f"ssl.enabled.protocols names only outdated versions; {served} are served"
            )
        if self.ssl_client_auth.lower() != "none":
            entry = self.entries["ssl.client.auth"]
            self.asks_for_certificate = not listener.protocol.has_sasl or entry.name != "ssl.client.auth"
            has_trust = self.ssl_truststore_location or self.ssl_truststore_certificates or self.ssl_local_ca
            if self.asks_for_certificate and not has_trust:
                advice = "set ssl.truststore.location"
                self._warn("ssl.client.auth", f"listener {listener.name} trusts no client's certificate; {advice}")


def _unused_by(listener: Listener, entries: Mapping[str, Entry]) -> tuple[str, ...]:
    """How the names of the settings begin that can make no difference to this listener."""
    protocol = listener.protocol
    unused = () if protocol.has_sasl else ("sasl.enabled.mechanisms", SaslSettings.jaas_file.name)
    if not protocol.has_tls:
        return (*unused, "ssl.")
    if protocol.has_sasl or TlsSettings.ssl_client_auth.resolve(entries).lower() == "none":
        return (*unused, "ssl.principal.mapping.rules")
    return unused
