"""The loop's side of registration: turns the cluster's state and events into what ZooKeeper should show."""

import asyncio
import socket
from collections.abc import Callable, Mapping, Sequence

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import NodeChanged, PartitionChanged
from kbroker.config import Listener
from kbroker.topics.events import PartitionsAdded, TopicConfigChanged, TopicCreated, TopicDeleted
from kbroker.zookeeper.errors import ZooKeeperError
from kbroker.zookeeper.member import Member, Members, Role
from kbroker.zookeeper.nodes import Endpoint, TopicState
from kbroker.zookeeper.offset_mirror import OffsetMirror
from kbroker.zookeeper.publisher import Publisher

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
    def __init__(self, cluster: Cluster, bound_listeners: Mapping[int, Sequence[Listener]]) -> None:
        """`bound_listeners` are by node id."""
        self._cluster = cluster
        self._loop = asyncio.get_running_loop()
        self._is_stopped = False
        self._changed_topics: set[str] = set()
        self._sessions, stored = cluster.metadata.open_table("zookeeper-session", SessionRecord)
        self._publisher = Publisher(self._offset_removed)
        earlier_session_ids = (record.session_id for record in stored.values())
        shared = Members(cluster.id, len(bound_listeners), self._publisher, earlier_session_ids)
        self._members = {
            node.id: Member(
                node.id, node.config, cluster.clock, list(map(_endpoint_of, bound_listeners[node.id])), shared, self
            )
            for node in cluster.links.nodes.values()
        }
        self._mirror = OffsetMirror(cluster, self._publisher.set_offset)
        self._assign_roles()
        for topic in cluster.topics:
            self._publish_topic(topic.name)
        for event_type in _TopicEvent.__args__:
            cluster.events.subscribe(event_type, lambda event: self._publish_topic(event.name))
        cluster.events.subscribe(PartitionChanged, self._on_partition_changed)
        cluster.events.subscribe(NodeChanged, self._assign_roles)

    async def start(self) -> None:
        """Raises ForeignZooKeeper if ZooKeeper says so promptly. Clients are served meanwhile."""
        for member in self._members.values():
            member.start()
        attempts = [asyncio.wrap_future(member.first_attempt) for member in self._members.values()]
        finished, unfinished = await asyncio.wait(attempts, timeout=_FIRST_ATTEMPT_PATIENCE_S)
        for attempt in unfinished:
            attempt.cancel()
        for attempt in finished:
            if conflict := attempt.result():
                raise conflict

    async def stop(self) -> None:
        self._publish_changed_topics()
        for member in self._members.values():
            member.stop()
        deadline = self._loop.time() + _STOP_PATIENCE_S
        while any(member.is_connected for member in self._members.values()) and self._loop.time() < deadline:
            await asyncio.sleep(0.005)
        self._is_stopped = True

    def remember_session(self, node_id: int, session_id: int) -> None:
        is_first = node_id == next(iter(self._members))
        name = _SESSION_RECORD_NAME if is_first else f"{_SESSION_RECORD_NAME}/{node_id}"

        async def store() -> None:
            if self._is_stopped:  # the next start would take the nodes of an unrecorded session for another broker's
                raise ZooKeeperError("the broker has stopped")
            self._sessions.store(name, SessionRecord(session_id))

        asyncio.run_coroutine_threadsafe(store(), self._loop).result(_LOOP_PATIENCE_S)

    def note_election(self, node_id: int) -> None:
        self._call_on_loop(lambda: self._cluster.controller.hand_over_to(node_id))

    def _offset_removed(self, path: str) -> None:
        self._call_on_loop(lambda: self._mirror.node_removed(path))

    def _call_on_loop(self, action: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(lambda: None if self._is_stopped else action())

    def _assign_roles(self, _: NodeChanged | None = None) -> None:
        links = self._cluster.links
        for node_id, member in self._members.items():
            member.set_role(Role(node_id in links.live, links.reaches_controller(node_id), links.controller_id))

    def _on_partition_changed(self, event: PartitionChanged) -> None:
        """A failover changes many partitions of a topic at once, and the topic is published whole."""
        if not self._changed_topics:
            self._loop.call_soon(self._publish_changed_topics)
        self._changed_topics.add(event.name.topic)

    def _publish_changed_topics(self) -> None:
        while self._changed_topics:
            self._publish_topic(self._changed_topics.pop())

    def _publish_topic(self, name: str) -> None:
        topic = self._cluster.topics.find(name)
        if topic is None:
            self._publisher.set_topic(name, None)
            return
        partitions = [partition.state for partition in topic.partitions]
        self._publisher.set_topic(name, TopicState(topic.topic_id, partitions, dict(topic.record.configs)))


def _endpoint_of(listener: Listener) -> Endpoint:
    """No client has reached an address yet, so a listener on every interface goes by the machine's name."""
    host = listener.advertised_host or (socket.gethostname() if listener.host in _EVERY_INTERFACE else listener.host)
    return Endpoint(listener.name, host, listener.advertised_port or listener.port, listener.protocol)
