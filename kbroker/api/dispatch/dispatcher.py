"""From a request frame to its reply: what is done once for all APIs.

A route's handler is wrapped so that its reply waits until the state that it uses is safe. With an authorizer, it is
also wrapped in its ACL check. Without one, no request pays for that.

Each connection remembers the routes on which it meets no fault and no watch, and forgets them when one is added. So
a request looks for either only when it misses that cache. A muted connection and an enforced quota are found in the
same way.
"""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from kbroker.api.dispatch.call import Call, Session
from kbroker.api.dispatch.catalog import OLDEST_IN_KAFKA_4, handler_for, versions_served_as
from kbroker.api.dispatch.error_detection import error_detector
from kbroker.api.dispatch.handler import Answer, Disconnect, Handler, Parked, Reply
from kbroker.api.dispatch.safe_replies import with_safe_reply
from kbroker.broker.cluster import Cluster
from kbroker.broker.events import DroppedVersionUsed
from kbroker.events import ConnectionClosed, ConnectionOpened, ErrorAnswered, RequestAnswered, RequestWatch, WatchAdded
from kbroker_protocol.codec import Chunk, reader, writer
from kbroker_protocol.codec.reading import SHORT_STRING_BYTES, read_string
from kbroker_protocol.errors import ErrorCode, KafkaError, MalformedRequest
from kbroker_protocol.framing import REQUEST_HEADER, SIZE_PREFIX, response_prefix, skip_header_tags
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import ApiVersion, ApiVersionsResponse
from kbroker_protocol.schema import MIN_SENDFILE_BYTES, Message

logger = logging.getLogger(__name__)

_HEADER_BYTES = REQUEST_HEADER.size
_unpack_header = REQUEST_HEADER.unpack_from


class _Route:
    """One version of one API, compiled."""

    def __init__(self, handler: Handler, version: int) -> None:
        request_type = handler.request_type
        self.handler = handler
        self.handle = handler.handle
        self.response_type = request_type.RESPONSE
        self.is_flexible = version >= request_type.FLEXIBLE_SINCE
        self.read = reader(request_type, version)
        self.has_error = error_detector(request_type.RESPONSE, version)
        self._write = writer(request_type.RESPONSE, version)
        prefix = response_prefix(request_type, version)
        self._pack_prefix, self._header_bytes = prefix.pack, prefix.size - SIZE_PREFIX.size

    def frame(self, correlation_id: int, response: Message | None) -> list[Chunk]:
        if response is None:
            return []
        chunks = self._write(response)
        if len(chunks) == 1 and type(body := chunks[0]) is bytes and len(body) < MIN_SENDFILE_BYTES:
            return [self._pack_prefix(self._header_bytes + len(body), correlation_id) + body]
        return [self._pack_prefix(self._header_bytes + sum(map(len, chunks)), correlation_id), *chunks]


class _Exchange(msgspec.Struct, gc=False):
    """A request that is watched, parked or failing. Any other is answered without one."""

    route: _Route
    correlation_id: int
    call: Call
    request: Any
    announce: Callable[[Message | None], None] | None = None
    """Tells the watchers of the response."""

    def frame(self, response: Message | None) -> list[Chunk]:
        chunks = self.route.frame(self.correlation_id, response)
        if self.announce:
            self.announce(response)
        return chunks

    def refusal(self, exception: Exception) -> list[Chunk]:
        response = self.route.handler.refuse(self.call, self.request, _as_kafka_error(exception, self))
        if response is not None:
            self.note_error(response)
        return self.frame(response)

    def note_error(self, response: Message) -> None:
        call = self.call
        if self.route.handler.add_hints and call.config.cluster_brokers > 1:
            self.route.handler.add_hints(call, response)
        call.cluster.events.publish(ErrorAnswered(call.session, call.client_id, self.request.API_KEY, response))


class Dispatcher:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._routes: dict[tuple[int, int], _Route] = {}
        self._versions = versions_served_as(cluster.config.kafka_release)
        self._max_elements = cluster.config.request_max_elements
        self._sessions: set[Session] = set()
        self._enforcer = None
        if cluster.acls:
            from kbroker.api.dispatch.enforcement import Enforcer

            self._enforcer = Enforcer(cluster.events)
        self._quotas = None
        if cluster.config.quotas_enforced:
            from kbroker.api.dispatch.throttling.quotas import Quotas

            self._quotas = Quotas(cluster)
        cluster.events.subscribe(WatchAdded, lambda _: self._forget_plain_routes())
        cluster.faults.on_added = self._forget_plain_routes

    def open_session(self, session: Session) -> None:
        self._sessions.add(session)
        if self._cluster.events.is_heard(ConnectionOpened):
            self._cluster.events.publish(ConnectionOpened(session))

    def close_session(self, session: Session, reason: str | None) -> None:
        self._sessions.discard(session)
        session.abandon_steps()
        if self._cluster.events.is_heard(ConnectionClosed):
            self._cluster.events.publish(ConnectionClosed(session, reason))

    def dispatch(self, session: Session, frame: memoryview) -> Reply:
        """Raises MalformedRequest or Disconnect if the connection must be closed."""
        if len(frame) < _HEADER_BYTES:
            raise MalformedRequest(f"a frame of {len(frame)} bytes is too short for a request header")
        api_key, version, correlation_id, client_id_size = _unpack_header(frame)
        route = plain_route = session.plain_routes.get((api_key, version))
        if route is None:
            if api_key == ApiKey.API_VERSIONS and version not in self._versions[api_key]:
                return self._route(api_key, 0).frame(correlation_id, _unsupported_api_versions(self._versions[api_key]))
            route = self._route(api_key, version)
        position = _HEADER_BYTES + (client_id_size if client_id_size > 0 else 0)
        id_bytes = frame[_HEADER_BYTES:position]
        client_id = str(id_bytes, "utf-8", "replace") if client_id_size <= SHORT_STRING_BYTES else read_string(id_bytes)
        if route.is_flexible:
            has_no_tags = position < len(frame) and not frame[position]
            position = position + 1 if has_no_tags else skip_header_tags(frame, position)
        request = route.read(frame, position, self._max_elements)
        call = Call(self._cluster, session.node, session, version, client_id)
        if plain_route is None:
            return self._intercept(_Exchange(route, correlation_id, call, request), len(frame))
        try:
            answer = route.handle(call, request)
            if type(answer) is route.response_type and not route.has_error(answer):
                return route.frame(correlation_id, answer)
            return self._conclude(_Exchange(route, correlation_id, call, request), answer)
        except Disconnect:
            raise
        except Exception as exception:
            return _Exchange(route, correlation_id, call, request).refusal(exception)

    def _forget_plain_routes(self) -> None:
        for session in self._sessions:
            session.plain_routes.clear()

    def _intercept(self, exchange: _Exchange, size_bytes: int) -> Reply:
        route, call, request = exchange.route, exchange.call, exchange.request
        api_key, session, handler = request.API_KEY, call.session, route.handler
        if session.muted_until_ms:
            from kbroker.api.dispatch.throttling.muting import once_unmuted

            return once_unmuted(handler, call, request, partial(self._intercept, exchange, size_bytes))
        quotas = self._quotas if self._quotas and self._quotas.concern(api_key) else None
        if quotas:
            handler = quotas.meter(handler, call, size_bytes)
        if call.version < OLDEST_IN_KAFKA_4.get(api_key, 0) and not call.config.kafka_release:
            self._cluster.events.publish(DroppedVersionUsed(call.client_id, api_key, call.version))
        earlier_requests = session.watched_counts.get(api_key, 0)
        if watches := [each for each in self._cluster.events.request_watches if each.wants(api_key, earlier_requests)]:
            session.watched_counts[api_key] = earlier_requests + 1
            started_ns = self._cluster.clock.monotonic_ns()
            answered = partial(RequestAnswered, session, call.client_id, call.version, request, started_ns)
            for watch in watches:
                if watch.on_arrival:
                    watch.subscriber(answered(None))
            exchange.announce = partial(_announce, [each for each in watches if not each.on_arrival], answered)
        if self._cluster.faults.has_rules_for(api_key):
            from kbroker.api.dispatch.faults.injection import reply_with_faults

            return reply_with_faults(handler, call, request, partial(self._reply, exchange))
        if not (watches or quotas):
            session.plain_routes[api_key, call.version] = route
        return self._reply(exchange, handler.handle, call, request)

    def _route(self, api_key: int, version: int) -> _Route:
        if route := self._routes.get((api_key, version)):
            return route
        release = self._cluster.config.kafka_release
        broker = f"this broker, with kafka.release={release}," if release else "this broker"
        if api_key not in self._versions:
            raise MalformedRequest(f"it asked for API key {api_key}, which {broker} does not serve")
        handler = with_safe_reply(handler_for(api_key))
        request_type, versions = handler.request_type, self._versions[api_key]
        if version not in versions:
            raise MalformedRequest(
                f"it sent {request_type.__name__} v{version}, and {broker} serves v{versions[0]} to v{versions[-1]}"
            )
        route = self._routes[api_key, version] = _Route(
            self._enforcer.guard(handler) if self._enforcer else handler, version
        )
        return route

    def _reply(self, exchange: _Exchange, step: Callable[..., Answer], *arguments: object) -> Reply:
        """Runs a handler, or the rest of one that was parked."""
        try:
            return self._conclude(exchange, step(*arguments))
        except Disconnect:
            raise
        except Exception as exception:
            return exchange.refusal(exception)

    def _conclude(self, exchange: _Exchange, answer: Answer) -> Reply:
        if answer is None or isinstance(answer, Message):
            if answer is not None and exchange.route.has_error(answer):
                exchange.note_error(answer)
            return exchange.frame(answer)
        parked = answer if isinstance(answer, Parked) else Parked(answer, answer.result)
        return Parked(parked.ready, partial(self._reply, exchange, parked.finish))


def _unsupported_api_versions(versions: range) -> ApiVersionsResponse:
    """Sent as v0 to a client from the future, which then tries again within this range."""
    own_range = ApiVersion(ApiKey.API_VERSIONS, versions[0], versions[-1])
    return ApiVersionsResponse(error_code=ErrorCode.UNSUPPORTED_VERSION, api_keys=[own_range])


def _announce(
    watches: list[RequestWatch], answered: Callable[[Message | None], RequestAnswered], response: Message | None
) -> None:
    event = answered(response)
    for watch in watches:
        watch.subscriber(event)


def _as_kafka_error(exception: Exception, exchange: _Exchange) -> KafkaError:
    if isinstance(exception, KafkaError):
        return exception
    what = f"{type(exchange.request).__name__} v{exchange.call.version}"
    if isinstance(exception, OSError):
        logger.error("cannot serve a %s: %s", what, exception)
        return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"The broker's disk failed: {exception.strerror}.")
    asyncio.get_running_loop().call_exception_handler({"message": f"cannot serve a {what}", "exception": exception})
    return KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, "The broker hit a bug; its log has the details.")
