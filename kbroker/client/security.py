"""How a connection secures itself, from a properties file as Kafka's tools take with `--command-config`."""

import secrets
import socket
import ssl
import time
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Callable, Iterable

import msgspec

from kbroker.client.errors import AuthenticationFailed
from kbroker.config import ConfigError, Entry, jaas
from kbroker.config.entry import as_text
from kbroker.config.listener_security import LOGIN_MODULES
from kbroker.config.listeners import SecurityProtocol
from kbroker.config.setting import table_of
from kbroker.config.settings.sasl import Mechanism
from kbroker.config.settings.tls import StoreSettings
from kbroker.security.sasl.scram import Scram
from kbroker.security.scram_credential import MAX_ITERATIONS, MIN_ITERATIONS

_TOKEN_LIFETIME_S = 24 * 3600
_SUBJECT_OPTION = "unsecuredLoginStringClaim_sub"

Exchange = Callable[[bytes], bytes]
"""Sends the broker a token, and returns the broker's."""


class ClientSecurity(StoreSettings):
    """Settings that are not about security are ignored, so that an application's own file can be used."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        """Raises ConfigError."""
        self._entries = {entry.name: entry for entry in entries}
        vars(self).update({row.attribute: row.resolve(self._entries) for row in table_of(StoreSettings).values()})
        protocol = SecurityProtocol(self._one_of("security.protocol", SecurityProtocol))
        self._context = self._tls_context() if protocol.has_tls else None
        self.mechanism = Mechanism(self._one_of("sasl.mechanism", Mechanism)) if protocol.has_sasl else None
        self._options = self._jaas_options(self.mechanism) if self.mechanism else {}

    @property
    def tls_context(self) -> ssl.SSLContext | None:
        return self._context

    def http_login(self, url: str) -> tuple[str, str] | None:
        """The user and the password. SCRAM never shows a password to the network, so neither may HTTP."""
        is_private = url.startswith(("https:", "http://localhost:", "http://127.0.0.1:", "http://[::1]:"))
        if self.mechanism in (None, Mechanism.OAUTHBEARER) or not (is_private or self.mechanism is Mechanism.PLAIN):
            return None
        return self._options["username"], self._options["password"]

    def encrypt(self, connection: socket.socket, host: str) -> socket.socket:
        """Raises OSError."""
        return self._context.wrap_socket(connection, server_hostname=host) if self._context else connection

    def check_certificates(self, error: Exception) -> None:
        """Raises AuthenticationFailed if this error means that one side refused the other's certificate."""
        if isinstance(error, ssl.SSLCertVerificationError):
            raise AuthenticationFailed(
                f"the broker's certificate is not trusted ({error.verify_message.rstrip('.')}); "
                "check ssl.truststore.location, and the name that is dialled"
            ) from None
        if isinstance(error, ssl.SSLError) and any(word in str(error.reason) for word in ("CERTIFICATE", "UNKNOWN_CA")):
            raise AuthenticationFailed(
                "the broker wants a certificate that it trusts; check ssl.keystore.location"
            ) from None

    def log_in(self, exchange: Exchange) -> None:
        if self.mechanism is Mechanism.PLAIN:
            exchange("\0{username}\0{password}".format_map(self._options).encode())
        elif self.mechanism is Mechanism.OAUTHBEARER:
            if exchange(b"n,,\1auth=Bearer " + self._unsigned_token() + b"\1\1"):
                exchange(b"\1")  # that was the reason for a refusal, which comes next
        elif self.mechanism:
            self._log_in_by_scram(Scram(self.mechanism), exchange)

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
        checks_host = algorithm is None or bool(as_text(algorithm.value))
        return client_context(read_identity(self), read_trusted(self), checks_host=checks_host)

    def _jaas_options(self, mechanism: Mechanism) -> dict[str, str]:
        needed = [_SUBJECT_OPTION] if mechanism is Mechanism.OAUTHBEARER else ["username", "password"]
        example = " ".join([LOGIN_MODULES[mechanism], "required", *(f'{name}="..."' for name in needed)]) + ";"
        if (entry := self._entries.get("sasl.jaas.config")) is None:
            raise ConfigError(f"a login needs sasl.jaas.config={example}")
        try:
            options = jaas.parse_line(as_text(entry.value))[0].options
        except jaas.JaasError as error:
            raise entry.invalid(str(error)) from None
        if not all(map(options.get, needed)):
            raise entry.invalid(f"expected {example}")
        return options

    def _unsigned_token(self) -> bytes:
        claims: dict[str, object] = {"exp": int(time.time()) + _TOKEN_LIFETIME_S}
        for option, value in self._options.items():
            kind, _, claim = option.partition("_")
            if kind == "unsecuredLoginStringClaim":
                claims[claim] = value
            elif kind == "unsecuredLoginListClaim" and value:
                claims[claim] = value[1:].split(value[0])
        parts = (urlsafe_b64encode(msgspec.json.encode(part)).rstrip(b"=") for part in ({"alg": "none"}, claims))
        return b".".join(parts) + b"."

    def _log_in_by_scram(self, scram: Scram, exchange: Exchange) -> None:
        impostor = AuthenticationFailed("the broker did not prove that it knows this user's SCRAM credential")
        nonce = secrets.token_hex(16)
        first = f"n={self._options['username'].replace('=', '=3D').replace(',', '=2C')},r={nonce}"
        challenge = exchange(f"n,,{first}".encode()).decode(errors="replace")
        try:
            fields = dict(field.split("=", 1) for field in challenge.split(","))
            both_nonces, salt, iterations = fields["r"], b64decode(fields["s"]), int(fields["i"])
        except (KeyError, ValueError):
            raise impostor from None
        if not both_nonces.startswith(nonce) or not MIN_ITERATIONS <= iterations <= MAX_ITERATIONS:
            raise impostor
        salted_password = scram.salt(self._options["password"], salt, iterations)
        credential = scram.credential(salted_password, salt, iterations)
        final = f"c=biws,r={both_nonces}"
        transcript = f"{first},{challenge},{final}"
        proof = scram.mask(scram.client_key(salted_password), credential, transcript)
        verdict = exchange(f"{final},p=".encode() + b64encode(proof))
        if not secrets.compare_digest(verdict, scram.server_final(credential, transcript)):
            raise impostor
