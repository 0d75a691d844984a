"""A connection to a listener that has TLS, SASL or both.

Until the client has passed both, it has a deadline and a small limit on frames, and only ApiVersions and the login
itself reach the dispatcher.
"""

import asyncio
import ssl
from functools import partial
from typing import TYPE_CHECKING

from kbroker.api.dispatch.call import Session
from kbroker.api.dispatch.dispatcher import Dispatcher
from kbroker.api.dispatch.handler import Disconnect, Parked, Reply
from kbroker.broker.cluster import Cluster
from kbroker.broker.login import Login, Stage
from kbroker.broker.node import Node
from kbroker.config import Listener
from kbroker.network.connection import Connection, OpenConnections
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.framing import SIZE_PREFIX
from kbroker_protocol.messages import ApiKey

if TYPE_CHECKING:
    from kbroker.broker.token_issuer import TokenIssuer

_SERVED_AT = {
    Stage.HANDSHAKE: (ApiKey.API_VERSIONS, ApiKey.SASL_HANDSHAKE),
    Stage.TOKENS: (ApiKey.SASL_AUTHENTICATE, ApiKey.SASL_HANDSHAKE),
    Stage.DONE: (ApiKey.SASL_HANDSHAKE,),
}
_WHY_NOT_SERVED_AT = {
    Stage.HANDSHAKE: "it made a request without logging in; set security.protocol={protocol} in the client",
    Stage.TOKENS: "it made a request in the middle of its login",
    Stage.DONE: "its login has expired, and it did not log in again",
}


class SecuredConnection(Connection):
    def __init__(
        self,
        cluster: Cluster,
        node: Node,
        dispatcher: Dispatcher,
        listener: Listener,
        open_connections: OpenConnections,
        tls_context: ssl.SSLContext | None,
        issuer: "TokenIssuer | None",
    ) -> None:
        super().__init__(cluster, node, dispatcher, listener, open_connections)
        self._settings = cluster.config.listener_security[listener.name]
        self._tls_context = tls_context
        self._issuer = issuer
        self._login_timer = object()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        cluster, settings = self._cluster, self._settings
        if self._tls_context:
            from kbroker.network.tls import TlsChannel, TlsOutbox, TlsReceiveBuffer

            channel = TlsChannel(self._tls_context)
            self._buffer = TlsReceiveBuffer(channel, self._after_tls_handshake, self.eof_received)
            self._outbox = TlsOutbox(self._transport, self._send_more, self._give_up, channel)
        if settings.mechanisms:
            self.session.login = Login(cluster, settings.mechanisms, self._issuer, self._admit)
            self._dispatch = partial(self._dispatch_behind, self.session.login)
        self._buffer.limit_frames("sasl.server.max.receive.size", settings.sasl_server_max_receive_size)
        deadline_ms = cluster.clock.monotonic_ms() + settings.connection_authentication_timeout_ms
        cluster.timers.set(self._login_timer, deadline_ms, self._time_out)

    def connection_lost(self, exc: Exception | None) -> None:
        self._cluster.timers.cancel(self._login_timer)
        super().connection_lost(exc)

    def _after_tls_handshake(self, certificate: bytes | None) -> None:
        if self.session.login:
            return None
        if certificate is None:
            return self._admit("ANONYMOUS")
        from kbroker.tls.names import distinguished_name

        try:
            name = distinguished_name(certificate)
        except ValueError:
            raise Disconnect("the name in its certificate cannot be read") from None
        if (user := self._settings.ssl_principal_mapping_rules.user_of(name)) is None:
            raise Disconnect(f"none of ssl.principal.mapping.rules matches its certificate's name, {name!r}")
        return self._admit(user)

    def _admit(self, user: str) -> None:
        self.session.principal = f"User:{user}"
        self._buffer.limit_frames("socket.request.max.bytes", self._cluster.config.socket_request_max_bytes)
        self._cluster.timers.cancel(self._login_timer)

    def _time_out(self) -> None:
        timeout_s = self._settings.connection_authentication_timeout_ms / 1000
        self._explain_closing(f"it did not authenticate within {timeout_s:g} s, and this is {self._listener.protocol}")
        self.abort()

    def _dispatch_behind(self, login: Login, session: Session, frame: memoryview) -> Reply:
        if login.stage is Stage.BARE_TOKENS:
            answer = partial(self._answer_bare_token, login, bytes(frame))
            reply: Reply = Parked(ready, answer) if (ready := login.when_ready_for(frame)) else answer()
        elif login.is_valid or int.from_bytes(frame[:2]) in _SERVED_AT[login.stage]:
            reply = self._dispatcher.dispatch(session, frame)
        else:
            raise Disconnect(_WHY_NOT_SERVED_AT[login.stage].format(protocol=self._listener.protocol))
        return reply if login.stage is Stage.DONE else self._close_if_failed(login, reply)

    def _close_if_failed(self, login: Login, reply: Reply) -> Reply:
        if login.failure:
            return self._close_after_delay(reply, login.failure)
        if isinstance(reply, Parked):
            return Parked(reply.ready, lambda: self._close_if_failed(login, reply.finish()))
        return reply

    def _answer_bare_token(self, login: Login, token: bytes) -> Reply:
        try:
            answer = login.answer(token)
        except KafkaError:
            return []  # there is no place for an error code
        return [SIZE_PREFIX.pack(len(answer)), answer]

    def _close_after_delay(self, last_reply: Reply, reason: str) -> Reply:
        """The delay slows down whoever guesses passwords."""

        def finish() -> Reply:
            self._take(last_reply)
            raise Disconnect(reason)

        waited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        deadline_ms = self._cluster.clock.monotonic_ms() + self._settings.connection_failed_authentication_delay_ms
        self._cluster.timers.set(self._login_timer, deadline_ms, partial(waited.set_result, None))
        return Parked(waited, finish)
