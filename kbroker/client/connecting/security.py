"""How a connection secures itself: from a user, and from a client's properties in Java's or librdkafka's spelling."""

import re
import secrets
import socket
import ssl
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from kbroker.client.connecting.dialects import in_javas_spelling
from kbroker.client.errors import AuthenticationFailed
from kbroker.config import ConfigError, Entry, jaas
from kbroker.config.entry import as_text
from kbroker.config.listener_security import LOGIN_MODULES
from kbroker.config.listeners import SecurityProtocol
from kbroker.config.setting import Setting, table_of
from kbroker.config.settings.sasl import Mechanism
from kbroker.config.settings.tls import StoreSettings
from kbroker.config.value_types import Boolean
from kbroker.security.sasl.scram import Scram
from kbroker.security.scram_credential import MAX_ITERATIONS, MIN_ITERATIONS

# PLAIN comes last, since it shows the password.
_BY_PASSWORD = (Mechanism.SCRAM_SHA_512, Mechanism.SCRAM_SHA_256, Mechanism.PLAIN)
_VERIFIES_CERTIFICATE = Setting("enable.ssl.certificate.verification", Boolean(), True, "")

Exchange = Callable[[bytes], bytes]
"""Sends the broker a token, and returns the broker's."""


class User(NamedTuple):
    name: str
    password: str


class ClientSecurity(StoreSettings):
    """Settings that are not about security are ignored, so that an application's own file can be used."""

    def __init__(self, entries: Iterable[Entry], user: User | None = None) -> None:
        """A `user` turns SASL on, and takes the place of any login in the entries. Raises ConfigError."""
        self._entries = {entry.name: entry for entry in entries}
        protocol = SecurityProtocol(self._one_of("security.protocol", SecurityProtocol))
        self._entries = in_javas_spelling(self._entries, with_files=protocol.has_tls)
        vars(self).update({row.attribute: row.resolve(self._entries) for row in table_of(StoreSettings).values()})
        self._context = self._tls_context() if protocol.has_tls else None
        self.mechanisms: list[Mechanism] = []
        """Those to try, in order. Once one has logged in, it is the only one."""
        self._user = user
        self._is_guessing = False
        if user or protocol.has_sasl:
            self._prepare_login(Mechanism(self._one_of("sasl.mechanism", Mechanism)))

    @property
    def tls_context(self) -> ssl.SSLContext | None:
        return self._context

    def http_login(self, url: str) -> tuple[str, str] | None:
        """The user and the password. SCRAM never shows a password to the network, so neither may HTTP."""
        is_private = url.startswith("https:") or _is_loopback(urlsplit(url).hostname or "")
        is_shown_anyway = self.mechanisms == [Mechanism.PLAIN] and not self._is_guessing
        return self._user if is_private or is_shown_anyway else None

    def withholds(self, mechanism: str, host: str) -> bool:
        """A password crosses a network in the clear only if PLAIN was asked for."""
        is_private = self._context is not None or _is_loopback(host)
        return mechanism == Mechanism.PLAIN and self._is_guessing and not is_private

    def encrypt(self, connection: socket.socket, host: str) -> socket.socket:
        """Raises OSError."""
        return self._context.wrap_socket(connection, server_hostname=host) if self._context else connection

    def check_certificates(self, error: Exception) -> None:
        """Raises AuthenticationFailed if this error means that one side refused the other's certificate."""
        if isinstance(error, ssl.SSLCertVerificationError):
            from kbroker.tls.contexts import in_words, same_subject_advice

            advice = f"{in_words(error)}; check ssl.truststore.location, and the name that is dialled"
            raise AuthenticationFailed(
                f"the broker's certificate is not trusted: {same_subject_advice(error) or advice}"
            ) from None
        if isinstance(error, ssl.SSLError) and any(word in str(error.reason) for word in ("CERTIFICATE", "UNKNOWN_CA")):
            raise AuthenticationFailed(
                "the broker wants a certificate that it trusts; check ssl.keystore.location"
            ) from None

    def log_in(self, mechanism: Mechanism, exchange: Exchange) -> None:
        if self._user is None:
            if exchange(self._tokens.greeting()):
                exchange(b"\1")  # that was the reason for a refusal, which comes next
        elif mechanism is Mechanism.PLAIN:
            exchange(f"\0{self._user.name}\0{self._user.password}".encode())
        else:
            _log_in_by_scram(Scram(mechanism), self._user, exchange)
        self.mechanisms = [mechanism]

    def _prepare_login(self, mechanism: Mechanism) -> None:
        self.mechanisms = [mechanism]
        if self._user:
            if "sasl.mechanism" not in self._entries or mechanism is Mechanism.OAUTHBEARER:
                self.mechanisms, self._is_guessing = list(_BY_PASSWORD), True
        elif mechanism is Mechanism.OAUTHBEARER:
            from kbroker.client.connecting.tokens import Tokens

            self._tokens = Tokens(self._entries, self._jaas_options())
        else:
            self._user = self._user_in_entries(mechanism)

    def _one_of(self, name: str, choices: Iterable[str]) -> str:
        first, *_ = choices = list(choices)
        if (entry := self._entries.get(name)) is None:
            return first
        if (choice := as_text(entry.value).upper()) not in choices:
            raise entry.invalid(f"expected one of {', '.join(choices)}")
        return choice

    def _tls_context(self) -> ssl.SSLContext:
        from kbroker.tls.contexts import client_context
        from kbroker.tls.stores import read_identity, read_trusted

        algorithm = self._entries.get("ssl.endpoint.identification.algorithm")
        verifies = _VERIFIES_CERTIFICATE.resolve(self._entries)
        checks_host = verifies and (algorithm is None or bool(as_text(algorithm.value)))
        context = client_context(read_identity(self), read_trusted(self), checks_host=checks_host)
        if not verifies:
            context.verify_mode = ssl.CERT_NONE
        return context

    def _jaas_options(self) -> dict[str, str]:
        if (entry := self._entries.get("sasl.jaas.config")) is None:
            return {}
        try:
            return jaas.parse_line(as_text(entry.value))[0].options
        except jaas.JaasError as error:
            raise entry.invalid(str(error)) from None

    def _user_in_entries(self, mechanism: Mechanism) -> User:
        given = {name: as_text(entry.value) for name, entry in self._entries.items()}
        options = self._jaas_options()
        name, password = (options.get(part) or given.get(f"sasl.{part}") for part in ("username", "password"))
        if not (name and password):
            raise ConfigError(
                "a login needs --user, or sasl.username and sasl.password, or "
                f'sasl.jaas.config={LOGIN_MODULES[mechanism]} required username="..." password="...";'
            )
        return User(name, password)


def _is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"localhost|::1|127(\.[0-9]+){3}", host))


def _log_in_by_scram(scram: Scram, user: User, exchange: Exchange) -> None:
    impostor = AuthenticationFailed("the broker did not prove that it knows this user's SCRAM credential")
    nonce = secrets.token_hex(16)
    first = f"n={user.name.replace('=', '=3D').replace(',', '=2C')},r={nonce}"
    challenge = exchange(f"n,,{first}".encode()).decode(errors="replace")
    try:
        fields = dict(field.split("=", 1) for field in challenge.split(","))
        both_nonces, salt, iterations = fields["r"], b64decode(fields["s"]), int(fields["i"])
    except (KeyError, ValueError):
        raise impostor from None
    if not both_nonces.startswith(nonce) or not MIN_ITERATIONS <= iterations <= MAX_ITERATIONS:
        raise impostor
    salted_password = scram.salt(user.password, salt, iterations)
    credential = scram.credential(salted_password, salt, iterations)
    final = f"c=biws,r={both_nonces}"
    transcript = f"{first},{challenge},{final}"
    proof = scram.mask(scram.client_key(salted_password), credential, transcript)
    verdict = exchange(f"{final},p=".encode() + b64encode(proof))
    if not secrets.compare_digest(verdict, scram.server_final(credential, transcript)):
        raise impostor
