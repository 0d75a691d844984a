"""TLS between a connection's socket and its frames.

asyncio's own TLS transport takes a reply whole, and may hang up on a failed handshake without the alert that tells the
client why. Here a large fetch leaves in slices, so the client decrypts one while the broker encrypts the next.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable, Iterator

from kbroker.api.dispatch.handler import Disconnect
from kbroker.broker.cluster import Cluster
from kbroker.config import Listener
from kbroker.config.listener_security import ListenerSecurity
from kbroker.network.outbox import SLICE_BYTES, Outbox, part_of
from kbroker.network.receive_buffer import ReceiveBuffer
from kbroker.tls.cipher_suites import UnlistedSuite
from kbroker.tls.contexts import in_words, same_subject_advice, server_context
from kbroker.tls.local_ca import LocalCa
from kbroker.tls.stores import read_identity, read_trusted
from kbroker_protocol.codec import Chunk

_READ_BYTES = 64 * 1024
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EARLY_GOODBYE = b"\x15\3\3\0\2\1\0"  # close_notify in place of a handshake, as the container's health check sends
_DISTRUST = ("TLSV1_ALERT_UNKNOWN_CA", "SSLV3_ALERT_CERTIFICATE_UNKNOWN", "SSLV3_ALERT_BAD_CERTIFICATE")
_NOT_TLS = ("WRONG_VERSION_NUMBER", "HTTP_REQUEST", "UNKNOWN_PROTOCOL", "PACKET_LENGTH_TOO_LONG")


def listener_context(cluster: Cluster, listener: Listener, settings: ListenerSecurity) -> ssl.SSLContext:
    """Raises ConfigError."""
    identity = read_identity(settings)
    trusted = read_trusted(settings) if settings.asks_for_certificate else []
    if identity is None or (settings.asks_for_certificate and not trusted):
        authority = LocalCa(cluster.config.log_dirs[0], cluster.clock.wall_ms())
        identity = identity or authority.issue("kbroker", _host_names(listener, cluster.config.published_host))
        trusted = trusted or [authority.certificate]
    return server_context(settings, identity, trusted)


def _host_names(listener: Listener, published_host: str | None) -> Iterator[str]:
    host = socket.gethostname() if listener.host in ("", "0.0.0.0", "::") else listener.host
    yield from filter(None, (*_LOOPBACK, host, listener.advertised_host, published_host))
    if host not in _LOOPBACK and not listener.advertised_host:  # a client is sent back to the address that it reached
        with contextlib.suppress(OSError):
            yield from (str(info[4][0]) for info in socket.getaddrinfo(host, None))


class TlsChannel:
    def __init__(self, context: ssl.SSLContext) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.cipher = context.wrap_bio(self.incoming, self.outgoing, server_side=True)


class TlsReceiveBuffer(ReceiveBuffer):
    """Decrypts only as far as the next whole frame."""

    def __init__(
        self, channel: TlsChannel, on_handshake: Callable[[bytes | None], None], on_goodbye: Callable[[], object]
    ) -> None:
        """`on_handshake` is given the client's certificate."""
        super().__init__(0)
        self._cipher, self._incoming = channel.cipher, channel.incoming
        self._ciphertext = memoryview(bytearray(_READ_BYTES))
        self._on_handshake: Callable[[bytes | None], None] | None = on_handshake
        self._on_goodbye = on_goodbye

    @property
    def is_empty(self) -> bool:
        return super().is_empty and not self._incoming.pending and not self._cipher.pending()

    @property
    def is_full(self) -> bool:
        return self._incoming.pending >= _READ_BYTES

    def free_space(self) -> memoryview:
        return self._ciphertext

    def received(self, size_bytes: int) -> None:
        self._incoming.write(self._ciphertext[:size_bytes])

    def next_frame(self) -> memoryview | None:
        try:
            if self._on_handshake:
                self._cipher.do_handshake()
                on_handshake, self._on_handshake = self._on_handshake, None
                on_handshake(self._cipher.getpeercert(binary_form=True))
            while (frame := super().next_frame()) is None and (self._incoming.pending or self._cipher.pending()):
                space = super().free_space()
                size_bytes: int = self._cipher.read(len(space), space)  # type: ignore[assignment]
                if not size_bytes:
                    raise ssl.SSLZeroReturnError
                super().received(size_bytes)
        except ssl.SSLWantReadError:
            return None
        except ssl.SSLZeroReturnError:
            self._on_goodbye()
            return None
        except UnlistedSuite as error:
            raise Disconnect(error.args[0]) from None
        except ssl.SSLError as error:
            if self._ciphertext[: len(_EARLY_GOODBYE)] != _EARLY_GOODBYE:
                raise Disconnect(_explain(error)) from None
            self._on_goodbye()
            return None
        return frame


def _explain(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = same_subject_advice(error) or f"{in_words(error)}; the broker's trust store needs its CA"
        return f"its certificate is not trusted: {advice}"
    if error.reason == "PEER_DID_NOT_RETURN_A_CERTIFICATE":
        return "it showed no certificate, and ssl.client.auth is required"
    if error.reason in _DISTRUST:
        return "it does not trust the broker's certificate; give it the CA, and dial a name that the certificate has"
    if error.reason in _NOT_TLS:
        return "it spoke plaintext to a TLS listener; set security.protocol=SSL or SASL_SSL in the client"
    return f"TLS failed: {in_words(error)}"


class TlsOutbox(Outbox):
    def __init__(
        self,
        transport: asyncio.Transport,
        on_room: Callable[[], None],
        on_failure: Callable[[str], None],
        channel: TlsChannel,
    ) -> None:
        super().__init__(transport, on_room, on_failure)
        self._cipher, self._outgoing = channel.cipher, channel.outgoing

    def flush(self) -> None:
        """Also sends what TLS itself has to say."""
        self._encrypt_gathered()
        self._send_encrypted()

    def close(self) -> None:
        self._encrypt_gathered()
        with contextlib.suppress(ssl.SSLError):  # it would wait for the client's goodbye in turn
            self._cipher.unwrap()
        super().close()

    def _send_large_part(self, chunk: Chunk, position: int) -> int:
        self._encrypt_gathered()
        self._cipher.write(part := part_of(chunk, position, SLICE_BYTES))
        if self._outgoing.pending >= SLICE_BYTES:
            self._send_encrypted()
        return len(part)

    def _encrypt_gathered(self) -> None:
        if self._gathered:
            gathered, self._gathered = self._gathered, bytearray()
            with contextlib.suppress(ssl.SSLError):  # TLS has failed, and the connection is closing
                self._cipher.write(gathered)

    def _send_encrypted(self) -> None:
        if self._outgoing.pending:
            self._send(self._outgoing.read())
