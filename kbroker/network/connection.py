"""One client's connection.

As in Kafka, its requests are handled one at a time, so replies keep their order even behind a parked one. While a
request is parked, or the client is not reading its replies, no more are handled; once the receive buffer is full, no
more are read. So a connection holds at most one reply and one buffer, and `HeldBytes` bounds the memory of them all.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import cast

from kbroker.api.dispatch.call import Session
from kbroker.api.dispatch.dispatcher import Dispatcher
from kbroker.api.dispatch.handler import Disconnect, InjectedDisconnect, Parked, Reply
from kbroker.api.dispatch.pacing import TURN_MS, next_turn
from kbroker.broker.cluster import Cluster
from kbroker.broker.node import Node
from kbroker.config import BrokerConfig, Listener
from kbroker.network.backlog import backlog_bytes
from kbroker.network.held_bytes import HeldBytes
from kbroker.network.outbox import Outbox
from kbroker.network.published_ports import host_to_advertise
from kbroker.network.receive_buffer import ReceiveBuffer
from kbroker.system import socket_number_limit
from kbroker_protocol.errors import MalformedRequest

logger = logging.getLogger(__name__)

_DESCRIPTORS_KEPT_FOR_FILES = 16
_FRAMES_PER_LOOK_AT_CLOCK = 4


class OpenConnections(set["Connection"]):
    """Those of all listeners, with the memory that they hold."""

    def __init__(self, config: BrokerConfig) -> None:
        self.requests = HeldBytes("unfinished requests", "queued.max.request.bytes", config.queued_max_request_bytes)
        self.replies = HeldBytes("unread replies", "queued.max.response.bytes", config.queued_max_response_bytes)
        self.dropped: set[Connection] = set()
        """Their transports keep their replies until the loop's next turn, so no more are built until then."""


class Connection:
    """An `asyncio.BufferedProtocol`. uvloop knows one by its methods, and a compiled class cannot have that base."""

    def __init__(
        self,
        cluster: Cluster,
        node: Node,
        dispatcher: Dispatcher,
        listener: Listener,
        open_connections: OpenConnections,
    ) -> None:
        self._cluster = cluster
        self._node = node
        self._dispatcher = dispatcher
        self._dispatch: Callable[[Session, memoryview], Reply] = dispatcher.dispatch
        self._listener = listener
        self._open_connections = open_connections
        self._buffer = ReceiveBuffer(cluster.config.socket_request_max_bytes)
        self._parked: Parked[Reply] | None = None
        self._client_is_behind = False
        self._client_has_finished = False
        self._closing_reason: str | None = None
        self.last_active_ms = cluster.clock.monotonic_ms()
        self._noted_buffer_bytes = 0
        self._seen_backlog_bytes = 0

    def abort(self) -> None:
        self._transport.abort()

    def drop(self, reason: str) -> None:
        self._explain_closing(reason)
        self._open_connections.dropped.add(self)
        self._buffer.reset()
        self.abort()

    def release_spare_memory(self) -> None:
        """A parked request counts as the buffer that it came in."""
        if self._buffer.is_empty and not self._parked:
            self._buffer.reset()
            self._note_buffer_bytes()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._outbox = Outbox(self._transport, self._send_more, self._give_up)
        # A client that has already gone has no addresses; its connection is about to be reported lost.
        reached_host, reached_port, *_ = transport.get_extra_info("sockname") or ("", 0)
        client_host, client_port, *_ = transport.get_extra_info("peername") or ("", 0)
        published = self._node.config.published_host
        listener = self._node.config.readvertised.get(self._listener.name, self._listener)
        self.session = Session(
            listener_name=listener.name,
            advertised_host=listener.advertised_host or host_to_advertise(client_host, reached_host, published),
            advertised_port=listener.advertised_port or reached_port,
            client_host=client_host,
            client_port=client_port,
            node=self._node,
        )
        self._open_connections.add(self)
        self._dispatcher.open_session(self.session)
        self._close_if_idle()
        self._close_if_one_too_many()

    def connection_lost(self, exc: Exception | None) -> None:
        connections = self._open_connections
        connections.discard(self)
        connections.dropped.discard(self)
        connections.requests.note(self, 0)
        connections.replies.note(self, 0)
        self._outbox.discard()
        self._buffer.reset()
        self._cluster.timers.cancel(self)
        if self._parked:
            self._parked.ready.cancel()
        self._dispatcher.close_session(self.session, self._closing_reason)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer.free_space()

    def buffer_updated(self, nbytes: int) -> None:
        self._buffer.received(nbytes)
        self._serve()

    def eof_received(self) -> bool:
        """Requests that have already arrived are still handled: a producer with acks=0 may write and leave."""
        self._client_has_finished = True
        has_work = not self._buffer.is_empty or self.session.steps is not None or bool(self._outbox.waiting)
        return has_work and self._is_blocked()

    def pause_writing(self) -> None:
        self._client_is_behind = True

    def resume_writing(self) -> None:
        self._client_is_behind = False
        asyncio.get_running_loop().call_soon(self._send_more)

    def _send_more(self) -> None:
        if not self._transport.is_closing():
            self._outbox.send_more()
            self._open_connections.replies.note(self, self._outbox.held_bytes)
            self._serve()

    def _give_up(self, reason: str) -> None:
        if not self._transport.is_closing():
            self._explain_closing(reason)
            self.abort()

    def _is_blocked(self) -> bool:
        return self._parked is not None or self._client_is_behind or bool(self._outbox.waiting)

    def _serve(self, finish_parked: Callable[[], Reply] | None = None) -> None:
        """Handles every whole frame that it can in one turn, then writes the replies together."""
        transport = self._transport
        if transport.is_closing():
            return
        self.last_active_ms = self._cluster.clock.monotonic_ms()
        frame_count = 0
        try:
            if self._open_connections.dropped and (finish_parked or not self._parked):
                self._take(Parked(next_turn(), finish_parked or list))
            elif finish_parked:
                self._take(finish_parked())
            while not self._is_blocked() and (frame := self._buffer.next_frame()) is not None:
                self._take(self._dispatch(self.session, frame))
                frame_count += 1
                if frame_count == _FRAMES_PER_LOOK_AT_CLOCK:
                    frame_count = 0
                    self._give_way_if_due()
        except (MalformedRequest, Disconnect, OSError) as reason:
            if not isinstance(reason, InjectedDisconnect):
                self._explain_closing(str(reason))
            self._outbox.close()
        except Exception:
            transport.abort()  # or its client would wait for the reply for ever
            raise
        else:
            self._outbox.flush()
            self._regulate_reading()
        if self._buffer.grown_bytes != self._noted_buffer_bytes:
            self._note_buffer_bytes()
        if self._client_is_behind or self._outbox.waiting:
            self._open_connections.replies.note(self, self._outbox.held_bytes)

    def _give_way_if_due(self) -> None:
        if self._cluster.clock.monotonic_ms() - self.last_active_ms > TURN_MS and not self._is_blocked():
            self._take(Parked(next_turn(), list))

    def _note_buffer_bytes(self) -> None:
        self._noted_buffer_bytes = self._buffer.grown_bytes
        self._open_connections.requests.note(self, self._noted_buffer_bytes)

    def _take(self, reply: Reply) -> None:
        if isinstance(reply, list):
            self._outbox.add(reply)
        else:
            self._parked = reply
            reply.ready.add_done_callback(self._unpark)

    def _unpark(self, ready: asyncio.Future[object]) -> None:
        parked, self._parked = self._parked, None
        if parked and not ready.cancelled():
            self._serve(parked.finish)

    def _regulate_reading(self) -> None:
        transport = self._transport
        if self._client_has_finished:
            if not self._is_blocked():
                self._outbox.close()
        elif self._is_blocked() and self._buffer.is_full:
            transport.pause_reading()
        elif not transport.is_reading() and not transport.is_closing():
            transport.resume_reading()

    def _explain_closing(self, reason: str) -> None:
        session, self._closing_reason = self.session, reason
        logger.warning("closed the connection from %s:%d: %s", session.client_host, session.client_port, reason)

    def _close_if_one_too_many(self) -> None:
        limit = socket_number_limit()
        if len(self._open_connections) > (max_connections := self._node.config.max_connections):
            self._give_up(f"max.connections is {max_connections}, and that many are open")
        # A new descriptor is the lowest that is free, so its number tells how many the process has open.
        elif limit - _DESCRIPTORS_KEPT_FOR_FILES <= self._transport.get_extra_info("socket").fileno() < limit:
            self._give_up(f"nearly all of the {limit} open files are in use; close clients or raise ulimit -n")

    def _close_if_idle(self) -> None:
        max_idle_ms, now_ms = self._node.config.connections_max_idle_ms, self._cluster.clock.monotonic_ms()
        if max_idle_ms <= 0:
            return
        # Behind a parked request, a client that has left is noticed only while reading goes on.
        is_waiting = self._parked and self._transport.is_reading() and not self._client_has_finished
        deadline_ms = (now_ms if is_waiting else self.last_active_ms) + max_idle_ms
        if deadline_ms <= now_ms and self._has_backlog_moved():
            self.last_active_ms, deadline_ms = now_ms, now_ms + max_idle_ms
        if deadline_ms <= now_ms:
            self._transport.abort()
        else:
            self._cluster.timers.set(self, deadline_ms, self._close_if_idle)

    def _has_backlog_moved(self) -> bool:
        seen_bytes, self._seen_backlog_bytes = self._seen_backlog_bytes, backlog_bytes(self._transport)
        return self._seen_backlog_bytes != seen_bytes
