"""The warning for a client that can reach the broker, but not the address that the broker advertises.

Such a client only ever asks where to go. One request of any other kind clears it, and each listener warns once.
"""

import logging

import msgspec

from kbroker.broker.broker import Broker
from kbroker.events import Peer, RequestAnswered, RequestWatch
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataResponse

logger = logging.getLogger(__name__)

_LOOKUP_APIS = frozenset({ApiKey.METADATA, ApiKey.FIND_COORDINATOR})
# A client sends these to whichever broker it can reach, so they prove nothing.
_BOOTSTRAP_APIS = _LOOKUP_APIS | {
    ApiKey.API_VERSIONS,
    ApiKey.INIT_PRODUCER_ID,
    ApiKey.DESCRIBE_CLUSTER,
    ApiKey.SASL_HANDSHAKE,
    ApiKey.SASL_AUTHENTICATE,
}
_LOOKUPS_BEFORE_WARNING = 5
# A healthy client may look up several topics in a moment, and an idle one refreshes them minutes apart.
_SHORTEST_RUN_MS = 3_000
_LONGEST_PAUSE_MS = 30_000
_MAX_CLIENTS = 1024
_MAX_CLIENT_ID_CHARS = 200


class _Client(msgspec.Struct):
    lookups: int = 0
    first_lookup_ms: int = 0
    last_lookup_ms: int = 0
    has_come_back: bool = False


class StrandedClients:
    def __init__(self, broker: Broker) -> None:
        self._clock = broker.clock
        self._events = broker.events
        self._published_host = broker.config.published_host
        self._unexplained = {listener.name: listener for listener in broker.config.listeners}
        self._clients: dict[tuple[str, str, str], _Client] = {}

    def watch(self) -> None:
        self._events.watch(RequestWatch(self._count_lookup, _LOOKUP_APIS))
        self._events.watch(RequestWatch(self._clear, frozenset(ApiKey) - _BOOTSTRAP_APIS, first=1))

    def _clear(self, answered: RequestAnswered) -> None:
        self._client(answered).has_come_back = True

    def _count_lookup(self, answered: RequestAnswered) -> None:
        if not self._is_sent_elsewhere(answered.peer) or not _was_told_where_to_go(answered):
            return
        client, now_ms = self._client(answered), self._clock.monotonic_ms()
        if client.has_come_back:
            return
        if not client.lookups or now_ms - client.last_lookup_ms > _LONGEST_PAUSE_MS:
            client.lookups, client.first_lookup_ms = 0, now_ms
        client.lookups += 1
        client.last_lookup_ms = now_ms
        if client.lookups >= _LOOKUPS_BEFORE_WARNING and now_ms - client.first_lookup_ms >= _SHORTEST_RUN_MS:
            del self._unexplained[answered.peer.listener_name]
            logger.warning("%s", _explain(answered))

    def _is_sent_elsewhere(self, peer: Peer) -> bool:
        """Than to the address that it has just reached."""
        listener = self._unexplained.get(peer.listener_name)
        if listener is None:
            return False
        return (
            bool(listener.advertised_host or listener.advertised_port) or peer.advertised_host == self._published_host
        )

    def _client(self, answered: RequestAnswered) -> _Client:
        if len(self._clients) > _MAX_CLIENTS:
            del self._clients[next(iter(self._clients))]
        key = (answered.peer.listener_name, answered.peer.client_host, answered.client_id[:_MAX_CLIENT_ID_CHARS])
        return self._clients.setdefault(key, _Client())


def _was_told_where_to_go(answered: RequestAnswered) -> bool:
    """A health check names no topic, and a missing topic is a good reason to ask again."""
    request, response = answered.request, answered.response
    if isinstance(request, MetadataRequest) and isinstance(response, MetadataResponse):
        return bool(request.topics) and any(topic.partitions for topic in response.topics)
    return True


def _explain(answered: RequestAnswered) -> str:
    peer = answered.peer
    host = f"[{peer.advertised_host}]" if ":" in peer.advertised_host else peer.advertised_host
    return (
        f"client {answered.client_id[:_MAX_CLIENT_ID_CHARS]!r} at {peer.client_host} keeps fetching metadata and never "
        f"comes back to {host}:{peer.advertised_port}, which listener {peer.listener_name} advertises; if it cannot "
        "reach that, put the address that it dials in advertised.listeners (KAFKA_ADVERTISED_LISTENERS in a container)"
    )
