"""The warning for a client that can reach the broker, but not the address that the broker advertises.

Such a client only ever asks where to go. One request of any other kind clears it, and each listener warns once.

Some clients keep asking. Others, such as kafka-python, ask once and fall silent, exactly as they do when they are well
and idle. Silence therefore counts only if the address is of a kind that does not work from where the client is.
"""

import logging
import socket
from functools import partial
from ipaddress import ip_address

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.controller.partition_state import NO_LEADER
from kbroker.events import Peer, RequestAnswered, RequestWatch
from kbroker.network.published_ports import is_engine
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.find_coordinator import FindCoordinatorResponse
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
_LONGEST_SILENCE_MS = 5_000
# kbroker's own commands stay at the address that they were given.
_OWN_CLIENT_ID = "kbroker-cli"
_MAX_CLIENTS = 1024
_MAX_CLIENT_ID_CHARS = 200


class _Client(msgspec.Struct):
    lookups: int = 0
    first_lookup_ms: int = 0
    last_lookup_ms: int = 0
    has_come_back: bool = False


class StrandedClients:
    def __init__(self, cluster: Cluster) -> None:
        self._clock = cluster.clock
        self._events = cluster.events
        self._timers = cluster.timers
        self._links = cluster.links
        self._published_host = cluster.config.published_host
        self._unexplained = {listener.name: listener for listener in cluster.config.listeners}
        self._awaiting: set[str] = set()
        """Names of listeners."""
        self._clients: dict[tuple[str, str, str], _Client] = {}

    def watch(self) -> None:
        self._events.watch(RequestWatch(self._expect_back, {ApiKey.METADATA}, first=1))
        self._events.watch(RequestWatch(self._count_lookup, _LOOKUP_APIS))
        self._events.watch(RequestWatch(self._clear, frozenset(ApiKey) - _BOOTSTRAP_APIS, first=1))

    def _clear(self, answered: RequestAnswered) -> None:
        self._client(answered).has_come_back = True

    def _expect_back(self, answered: RequestAnswered) -> None:
        """A listener waits for one client at a time, so that timers never pile up."""
        peer, client_id = answered.peer, answered.client_id[:_MAX_CLIENT_ID_CHARS]
        if not self._is_sent_elsewhere(peer) or peer.listener_name in self._awaiting or client_id == _OWN_CLIENT_ID:
            return
        if obstacle := _obstacle(peer, is_in_container=bool(self._published_host)):
            self._awaiting.add(peer.listener_name)
            check = partial(self._check_silence, peer, client_id, obstacle)
            self._timers.set(check, self._clock.monotonic_ms() + _LONGEST_SILENCE_MS, check)

    def _check_silence(self, peer: Peer, client_id: str, obstacle: str) -> None:
        """Any client that has come back from the same host shows that the address works there."""
        self._awaiting.remove(peer.listener_name)
        place = (peer.listener_name, peer.client_host)
        if not any(client.has_come_back for key, client in self._clients.items() if key[:2] == place):
            self._warn(peer, client_id, "fetched metadata and has not come back", f"{obstacle}, so")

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
            habit = "keeps fetching metadata and never comes back"
            self._warn(answered.peer, answered.client_id[:_MAX_CLIENT_ID_CHARS], habit, "if it cannot reach that,")

    def _warn(self, peer: Peer, client_id: str, habit: str, diagnosis: str) -> None:
        if not self._unexplained.pop(peer.listener_name, None):
            return
        host = f"[{peer.advertised_host}]" if ":" in peer.advertised_host else peer.advertised_host
        ports = [node.ports[peer.listener_name] for node in self._links.nodes.values()]
        addresses = ",".join(f"{host}:{port}" for port in ports)
        for_cluster = ". It must reach every broker, so publish all of these ports" if len(ports) > 1 else ""
        logger.warning(
            "%s",
            f"client {client_id!r} at {peer.client_host} {habit} to {addresses}, which listener "
            f"{peer.listener_name} advertises; {diagnosis} put the address that it dials in advertised.listeners "
            f"(KAFKA_ADVERTISED_LISTENERS in a container){for_cluster}",
        )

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
    """A health check names no topic, and a missing topic, leader or coordinator is a good reason to ask again."""
    request, response = answered.request, answered.response
    if isinstance(request, MetadataRequest) and isinstance(response, MetadataResponse):
        partitions = [partition for topic in response.topics for partition in topic.partitions]
        return bool(request.topics and partitions) and all(each.leader_id != NO_LEADER for each in partitions)
    if isinstance(response, FindCoordinatorResponse):
        return not (response.error_code or any(each.error_code for each in response.coordinators))
    return True


def _obstacle(peer: Peer, *, is_in_container: bool) -> str | None:
    """Why the advertised host is no use where the client is, if the two addresses show that."""
    if not peer.client_host or _is_own_address(peer.client_host):
        return None
    client, host = ip_address(peer.client_host), peer.advertised_host
    if host in ("localhost", "127.0.0.1", "::1"):
        # A public address may be one that Docker Desktop made up for the host.
        is_elsewhere = not is_engine(client) and not client.is_global
        return "there, that is the client's own container or machine" if is_elsewhere else None
    if is_in_container and is_engine(client) and "." not in host and ":" not in host:
        return "it came through a published port, and that looks like a name that only containers know"
    return None


def _is_own_address(host: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((host, 0))
    except OSError:
        return False
    return True
