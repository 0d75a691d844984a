"""The loop's side of registration: turns the broker's state and events into what the publisher should show."""

import asyncio
import socket
from collections.abc import Sequence

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.config import Listener
from kbroker.topics.events import PartitionsAdded, TopicConfigChanged, TopicCreated, TopicDeleted
from kbroker.zookeeper.errors import ZooKeeperError
from kbroker.zookeeper.nodes import Endpoint, PartitionState, TopicState
from kbroker.zookeeper.offset_mirror import OffsetMirror
from kbroker.zookeeper.publisher import BrokerFacts, Publisher

_FIRST_ATTEMPT_PATIENCE_S = 1
_STOP_PATIENCE_S = 2
_LOOP_PATIENCE_S = 30
_SESSION_RECORD_NAME = "latest"
_EVERY_INTERFACE = ("", "0.0.0.0", "::")

_TopicEvent = TopicCreated | TopicDeleted | PartitionsAdded | TopicConfigChanged


class SessionRecord(msgspec.Struct, frozen=True):
    """After a crash, the nodes that this session owns are our own leftovers, and not another broker's."""

    session_id: int


class Registration:
    def __init__(self, cluster: Cluster, bound_listeners: Sequence[Listener]) -> None:
        self._cluster = cluster
        self._loop = asyncio.get_running_loop()
        self._is_stopped = False
        self._sessions, stored = cluster.metadata.open_table("zookeeper-session", SessionRecord)
        facts = BrokerFacts(
            cluster.id,
            cluster.links.controller_id,
            [_endpoint_of(listener) for listener in bound_listeners],
            stored[_SESSION_RECORD_NAME].session_id if stored else None,
        )
        self._publisher = Publisher(cluster.config, cluster.clock, facts, self._remember_session, self._offset_removed)
        self._mirror = OffsetMirror(cluster, self._publisher.set_offset)
        for topic in cluster.topics:
            self._publish_topic(topic.name)
        for event_type in _TopicEvent.__args__:
            cluster.events.subscribe(event_type, lambda event: self._publish_topic(event.name))

    async def start(self) -> None:
        """Raises ForeignZooKeeper if ZooKeeper says so promptly. Clients are served meanwhile."""
        self._publisher.start()
        try:
            conflict = await asyncio.wait_for(
                asyncio.wrap_future(self._publisher.first_attempt), _FIRST_ATTEMPT_PATIENCE_S
            )
        except TimeoutError:
            return
        if conflict:
            raise conflict

    async def stop(self) -> None:
        self._publisher.stop()
        deadline = self._loop.time() + _STOP_PATIENCE_S
        while self._publisher.is_connected and self._loop.time() < deadline:
            await asyncio.sleep(0.005)
        self._is_stopped = True

    def _publish_topic(self, name: str) -> None:
        topic = self._cluster.topics.find(name)
        if topic is None:
            self._publisher.set_topic(name, None)
            return
        partitions = [
            PartitionState(each.state.leader, each.state.leader_epoch, list(each.state.replicas))
            for each in topic.partitions
        ]
        self._publisher.set_topic(name, TopicState(topic.topic_id, partitions, dict(topic.record.configs)))

    def _remember_session(self, session_id: int) -> None:
        async def store() -> None:
            if self._is_stopped:  # the next start would take the nodes of an unrecorded session for another broker's
                raise ZooKeeperError("the broker has stopped")
            self._sessions.store(_SESSION_RECORD_NAME, SessionRecord(session_id))

        asyncio.run_coroutine_threadsafe(store(), self._loop).result(_LOOP_PATIENCE_S)

    def _offset_removed(self, path: str) -> None:
        def forget() -> None:
            if not self._is_stopped:
                self._mirror.node_removed(path)

        self._loop.call_soon_threadsafe(forget)


def _endpoint_of(listener: Listener) -> Endpoint:
    """No client has reached an address yet, so a listener on every interface goes by the machine's name."""
    host = listener.advertised_host or (socket.gethostname() if listener.host in _EVERY_INTERFACE else listener.host)
    return Endpoint(listener.name, host, listener.advertised_port or listener.port, listener.protocol)
