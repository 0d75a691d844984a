"""One socket to one broker, with one request at a time.

A connection that was closed between requests is opened again. A request that has been sent is never repeated here.
"""

import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple, Self

from kbroker.client.errors import AuthenticationFailed, ClientError, ConnectionFailed, Unreachable, check
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.framing import SIZE_PREFIX, decode_response, encode_request
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import ApiVersionsRequest
from kbroker_protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker_protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker_protocol.schema import Request, ResponseT

if TYPE_CHECKING:
    from kbroker.client.connecting.security import ClientSecurity
    from kbroker.config.settings.sasl import Mechanism

CLIENT_ID = "kbroker-cli"
DEFAULT_PORT = 9092
DEFAULT_TIMEOUT_S = 30.0

# Where this client cannot use every version that is declared. Later ones name topics by id, or batch their keys.
_SPOKEN: dict[int, range] = {
    ApiKey.PRODUCE: range(3, 12),
    ApiKey.FETCH: range(4, 13),
    ApiKey.LIST_OFFSETS: range(2, 10),
    ApiKey.METADATA: range(4, 13),
    ApiKey.OFFSET_COMMIT: range(2, 10),
    ApiKey.OFFSET_FETCH: range(2, 8),
    ApiKey.FIND_COORDINATOR: range(4),
    ApiKey.DESCRIBE_GROUPS: range(6),
    ApiKey.INIT_PRODUCER_ID: range(5),
    ApiKey.SASL_HANDSHAKE: range(1, 2),
    ApiKey.DELETE_TOPICS: range(6),
    ApiKey.DESCRIBE_CONFIGS: range(1, 5),
}
_QUIET_S = 0.5
# The first bytes of TLS, HTTP and SSH, read as a size, are all above this.
_MAX_REPLY_BYTES = 2**28


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        from urllib.parse import urlsplit

        with suppress(ValueError):
            parts = urlsplit("//" + text.strip().rpartition("://")[2])
            if parts.hostname and not parts.hostname.isdecimal() and not parts.path.strip("/"):
                parts.hostname.encode("idna")
                return cls(parts.hostname, DEFAULT_PORT if parts.port is None else parts.port)
        raise ValueError(f"expected HOST:PORT, such as localhost:9092, and got {text!r}")

    @classmethod
    def parse_list(cls, text: str) -> list[Self]:
        """Items that are empty or malformed are left out. Raises ValueError if that leaves none."""
        addresses = []
        for item in (items := text.split(",")):
            with suppress(ValueError):
                addresses.append(cls.parse(item))
        return addresses or [cls.parse(items[0])]

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _NotOffered(AuthenticationFailed):
    """The broker does not take this mechanism."""


class _LoginRefused(AuthenticationFailed):
    """The broker does not know the user and password under this mechanism."""


class _PasswordWithheld(AuthenticationFailed):
    """The broker takes PLAIN, which was not asked for."""


class Connection:
    """Raises only ClientError. It is closed until `open`, and again after any failure."""

    def __init__(self, address: Address, security: "ClientSecurity | None") -> None:
        self.address = address
        self.timeout_s = DEFAULT_TIMEOUT_S
        """Bounds each wait for the broker."""
        self.is_open = False
        self._security = security
        self._last_used_s: float | None = None
        """None until the login is done. By the wall clock, which goes on while a laptop sleeps."""

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()

    def reopen_if_closed(self) -> None:
        """Brokers close idle connections, and a command may wait long for its input, its reader or a person.

        After a quiet spell it asks something harmless, so that no real request crosses the close, and is left in doubt.
        """
        if not self.is_open:
            self.open()
        if self._last_used_s is None or (0 <= time.time() - self._last_used_s < _QUIET_S and not self._is_readable()):
            return
        try:
            self._exchange(ApiVersionsRequest(), 0)
        except ConnectionFailed:
            self.open()
        self._last_used_s = time.time()

    def _is_readable(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            return bool(selector.select(0))

    def open(self) -> None:
        """A broker hangs up after a refused login, so each mechanism gets a connection of its own."""
        mechanisms = self._security.mechanisms if self._security else []
        refusals: list[AuthenticationFailed] = []
        for mechanism in mechanisms:
            try:
                return self._open(mechanism)
            except (_NotOffered, _LoginRefused) as refusal:
                refusals.append(refusal)
            except _PasswordWithheld as advice:
                refused = [str(each) for each in refusals if isinstance(each, _LoginRefused)]
                raise AuthenticationFailed("; ".join([*refused[:1], str(advice)])) from None
        if refusals:
            raise next((each for each in refusals if not isinstance(each, _NotOffered)), refusals[0])
        return self._open(None)

    def _open(self, mechanism: "Mechanism | None") -> None:
        self._last_used_s = None
        self.versions: dict[int, range] = {}
        """What the broker serves, by API key."""
        self._correlation_id = 0
        try:
            self._socket: socket.socket = socket.create_connection(self.address, self.timeout_s)
        except OSError as error:
            raise Unreachable(str(self.address), error.strerror or str(error)) from None
        self.is_open = True
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._security:
                with self._failures_explained():
                    self._socket = self._security.encrypt(self._socket, self.address.host)
            served = self._exchange(ApiVersionsRequest(), 0)
            check(served.error_code, "ask which versions the broker speaks")
            self.versions = {api.api_key: range(api.min_version, api.max_version + 1) for api in served.api_keys}
            if self._security and mechanism:
                self._begin_login(mechanism, is_withheld=self._security.withholds(mechanism, self.address.host))
                self._security.log_in(mechanism, self._exchange_token)
        except BaseException:
            self.close()
            raise
        self._last_used_s = time.time()

    def _begin_login(self, mechanism: str, *, is_withheld: bool) -> None:
        answer = self.call(SaslHandshakeRequest(mechanism))
        if answer.error_code:
            offer = " or ".join(answer.mechanisms)
            problem = (
                f"takes {offer}; set sasl.mechanism" if offer else "takes no login; check --user and security.protocol"
            )
            raise _NotOffered(f"the broker at {self.address} {problem}")
        if is_withheld:
            raise _PasswordWithheld(
                f"PLAIN would send the password to {self.address} unencrypted; "
                "to allow that, set sasl.mechanism=PLAIN in --command-config"
            )

    def _exchange_token(self, token: bytes) -> bytes:
        answer = self.call(SaslAuthenticateRequest(token))
        if answer.error_code:
            raise _LoginRefused(f"the broker at {self.address} refused the login: {answer.error_message}")
        return answer.auth_bytes

    def call(self, request: Request[ResponseT]) -> ResponseT:
        """At the highest version that both sides speak."""
        self.reopen_if_closed()
        spoken = _SPOKEN.get(request.API_KEY, request.VERSIONS)
        shared = set(spoken).intersection(self.versions.get(request.API_KEY, ()))
        if not shared:
            name = type(request).__name__.removesuffix("Request")
            raise ClientError(f"the broker at {self.address} does not serve {name} v{spoken[0]} to v{spoken[-1]}")
        response = self._exchange(request, max(shared))
        if self._last_used_s is not None:
            self._last_used_s = time.time()
        return response

    def _exchange(self, request: Request[ResponseT], version: int) -> ResponseT:
        self._correlation_id += 1
        with self._failures_explained():
            if self._socket.gettimeout() != self.timeout_s:
                self._socket.settimeout(self.timeout_s)
            self._socket.sendall(encode_request(request, version, self._correlation_id, CLIENT_ID))
            [size_bytes] = SIZE_PREFIX.unpack(self._read(SIZE_PREFIX.size))
            if not 0 < size_bytes <= _MAX_REPLY_BYTES:
                raise MalformedRequest(f"it declares {size_bytes} bytes")
            correlation_id, response = decode_response(type(request), version, self._read(size_bytes))
            if correlation_id != self._correlation_id:
                raise MalformedRequest("it answers another request")
        return response

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            self.close()  # or the late reply would be taken for the next one
            raise ConnectionFailed(f"{self.address} did not answer within {self.timeout_s:.3g} s") from None
        except (OSError, MalformedRequest) as error:
            self.close()
            if self._security:
                self._security.check_certificates(error)
            raise ConnectionFailed(self._explain(error)) from None

    def _explain(self, error: OSError | MalformedRequest) -> str:
        if not self.versions:
            return f"{self.address} does not answer as a Kafka broker; check the port, and TLS in --command-config"
        if isinstance(error, MalformedRequest):
            return f"the broker at {self.address} sent a reply that cannot be read: {error}"
        # Only ApiVersions is answered before a login.
        hint = "; if it asks for a SASL login, pass --user or --command-config" if self._correlation_id == 2 else ""
        return f"the broker at {self.address} closed the connection{hint}"

    def _read(self, size_bytes: int) -> bytearray:
        data = bytearray(size_bytes)
        unfilled = memoryview(data)
        while unfilled:
            if not (received := self._socket.recv_into(unfilled)):
                raise ConnectionResetError
            unfilled = unfilled[received:]
        return data
