"""The thread that keeps ZooKeeper in line with the broker, so that the loop never waits for ZooKeeper.

The loop states what should be there; changes that ZooKeeper has not yet taken are merged, not queued. Each new session
publishes everything again.
"""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.zookeeper import nodes
from kbroker.zookeeper.claim import check_is_ours, raise_controller_epoch
from kbroker.zookeeper.errors import ForeignZooKeeper, ZooKeeperTrouble
from kbroker.zookeeper.nodes import Endpoint, TopicState
from kbroker.zookeeper.session import Session, open_session

logger = logging.getLogger(__name__)

_RETRY_S = 1


class BrokerFacts(NamedTuple):
    cluster_id: str
    node_id: int
    endpoints: list[Endpoint]
    last_session_id: int | None


class Publisher:
    """The two callbacks run on its thread. `remember_session` returns only once the id would survive a crash."""

    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        facts: BrokerFacts,
        remember_session: Callable[[int], None],
        on_offset_removed: Callable[[str], None],
    ) -> None:
        self.first_attempt: Future[ForeignZooKeeper | None] = Future()
        """Done once the broker is registered or ZooKeeper has failed. Gives the conflict, if it met one."""
        self.is_connected = False
        self._config = config
        self._clock = clock
        self._facts = facts
        self._remember_session = remember_session
        self._on_offset_removed = on_offset_removed
        self._own_session_id = facts.last_session_id
        self._lock = threading.Lock()
        self._topics: dict[str, TopicState] = {}
        self._offsets: dict[str, int | None] = {}
        self._changed_topics: set[str] = set()
        self._changed_offsets: set[str] = set()
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._last_complaint: type[Exception] | None = None

    def set_topic(self, name: str, topic: TopicState | None) -> None:
        with self._lock:
            if topic is None:
                self._topics.pop(name, None)
            else:
                self._topics[name] = topic
            if self.is_connected:
                self._changed_topics.add(name)
        self._woken.set()

    def set_offset(self, path: str, offset: int | None) -> None:
        with self._lock:
            self._offsets[path] = offset
            self._changed_offsets.add(path)
        self._woken.set()

    def start(self) -> None:
        # A daemon, because a hung ZooKeeper must not keep the process alive.
        threading.Thread(target=self._run, name="kbroker-zookeeper", daemon=True).start()

    def stop(self) -> None:
        """Publishes what is pending and closes the session, which removes the ephemeral nodes."""
        self._stopping.set()
        self._woken.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with open_session(self._config, self._wake) as session:
                    self.is_connected = True
                    self._serve(session)
            except Exception as error:
                self._complain(error)
            self.is_connected = False
            self._stopping.wait(_RETRY_S)

    def _wake(self, _event: object) -> None:
        self._woken.set()

    def _serve(self, session: Session) -> None:
        controller_epoch = self._register(session)
        self._publish_changes(session, controller_epoch)
        logger.info("Registered in the ZooKeeper at %s", self._config.zookeeper_connect)
        self._last_complaint = None
        self._conclude_first_attempt(None)
        is_last_round = False
        while not is_last_round:
            self._woken.wait()
            self._woken.clear()
            is_last_round = self._stopping.is_set()
            if not session.is_connected:
                raise ZooKeeperTrouble("the connection was lost")
            self._publish_changes(session, controller_epoch)

    def _register(self, session: Session) -> int:
        """Marks everything as changed, and returns the new controller epoch."""
        facts, now_ms = self._facts, self._clock.wall_ms()
        for leftover in check_is_ours(session, facts.cluster_id, [self._own_session_id]):
            session.remove(leftover)
        self._remember_session(session.id)
        self._own_session_id = session.id
        for path in nodes.BROKER_IDS, nodes.TOPICS, nodes.TOPIC_CONFIGS, nodes.CONSUMERS, "/cluster":
            session.ensure(path)
        session.create_ephemeral(nodes.CONTROLLER, nodes.controller_node(facts.node_id, now_ms))
        session.write({nodes.CLUSTER_ID: nodes.cluster_id_node(facts.cluster_id)})
        controller_epoch = raise_controller_epoch(session)
        broker_node = nodes.broker_node(facts.endpoints, self._config.broker_rack, now_ms)
        session.create_ephemeral(f"{nodes.BROKER_IDS}/{facts.node_id}", broker_node)
        published = session.children(nodes.TOPICS) + session.children(nodes.TOPIC_CONFIGS)
        with self._lock:
            self._changed_topics.update(published, self._topics)
            self._changed_offsets.update(self._offsets)
        return controller_epoch

    def _publish_changes(self, session: Session, controller_epoch: int) -> None:
        check_is_ours(session, self._facts.cluster_id, [session.id], on_change=self._wake)
        with self._lock:
            topics = {name: self._topics.get(name) for name in self._changed_topics}
            offsets = {path: self._offsets[path] for path in self._changed_offsets}
            self._changed_topics.clear()
            self._changed_offsets.clear()
        for name, topic in topics.items():
            _publish_topic(session, name, topic, controller_epoch)
        for path, offset in offsets.items():
            _publish_offset(session, path, offset)
            with self._lock:
                if offset is None and path not in self._changed_offsets:
                    del self._offsets[path]
                    self._on_offset_removed(path)

    def _complain(self, error: Exception) -> None:
        """Once for each spell of one kind of trouble."""
        connect = self._config.zookeeper_connect
        conflict = error if isinstance(error, ForeignZooKeeper) else None
        is_heard_at_start_up = self._conclude_first_attempt(conflict)
        if type(error) is self._last_complaint or self._stopping.is_set():
            return
        self._last_complaint = type(error)
        if isinstance(error, ZooKeeperTrouble):
            logger.warning("Cannot use the ZooKeeper at %s (%s); serving without it, and retrying", connect, error)
        elif conflict is None:
            logger.error("Cannot register in the ZooKeeper at %s", connect, exc_info=error)
        elif not is_heard_at_start_up:
            logger.error("Not registered: %s", conflict)

    def _conclude_first_attempt(self, conflict: ForeignZooKeeper | None) -> bool:
        """False if start-up has stopped waiting for it."""
        if self.first_attempt.done() or not self.first_attempt.set_running_or_notify_cancel():
            return False
        self.first_attempt.set_result(conflict)
        return True


def _publish_topic(session: Session, name: str, topic: TopicState | None, controller_epoch: int) -> None:
    if topic is None:
        session.remove(f"{nodes.TOPICS}/{name}")
        session.remove(f"{nodes.TOPIC_CONFIGS}/{name}")
        return
    contents = nodes.topic_nodes(name, topic, controller_epoch)
    session.write(contents)
    partitions_path = f"{nodes.TOPICS}/{name}/partitions"
    for child in session.children(partitions_path):  # an earlier topic of this name may have had more
        if f"{partitions_path}/{child}" not in contents:
            session.remove(f"{partitions_path}/{child}")


def _publish_offset(session: Session, path: str, offset: int | None) -> None:
    if offset is not None:
        session.ensure(path.rpartition("/")[0])
        session.write({path: b"%d" % offset})
        return
    while path != nodes.CONSUMERS:
        session.remove_if_childless(path)
        path = path.rpartition("/")[0]
