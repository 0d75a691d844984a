"""The thread that keeps ZooKeeper in line with the broker, so that the loop never waits for ZooKeeper.

The loop states what should be there; changes that ZooKeeper has not yet taken are merged, not queued. Each new session
publishes everything again.
"""

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from itertools import islice
from typing import NamedTuple

from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.zookeeper import nodes
from kbroker.zookeeper.claim import check_is_ours, raise_controller_epoch, take
from kbroker.zookeeper.errors import ForeignZooKeeper, ZooKeeperError
from kbroker.zookeeper.nodes import Endpoint, TopicState
from kbroker.zookeeper.session import Session, open_session

logger = logging.getLogger(__name__)

_RETRY_S = 1
_CHANGES_PER_ROUND = 50
_LAST_ROUNDS_MS = 500
_EPHEMERAL_NODE_COUNT = 2


class BrokerFacts(NamedTuple):
    cluster_id: str
    node_id: int
    endpoints: list[Endpoint]
    last_session_id: int | None


class Publisher:
    """The two callbacks run on its thread. `remember_session` returns only once the id would survive a kill."""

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
        self._changed_topics: dict[str, None] = {}
        self._changed_offsets: dict[str, None] = {}
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._give_up_ms = 0
        self._last_complaint: type[Exception] | None = None

    def set_topic(self, name: str, topic: TopicState | None) -> None:
        with self._lock:
            if topic is None:
                self._topics.pop(name, None)
            else:
                self._topics[name] = topic
            if self.is_connected:
                self._changed_topics[name] = None
        self._woken.set()

    def set_offset(self, path: str, offset: int | None) -> None:
        with self._lock:
            self._offsets[path] = offset
            self._changed_offsets[path] = None
        self._woken.set()

    def start(self) -> None:
        # A daemon, because a hung ZooKeeper must not keep the process alive.
        threading.Thread(target=self._run, name="kbroker-zookeeper", daemon=True).start()

    def stop(self) -> None:
        """Publishes what it quickly can, and closes the session, which removes the ephemeral nodes."""
        self._give_up_ms = self._clock.monotonic_ms() + _LAST_ROUNDS_MS
        self._stopping.set()
        self._woken.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with open_session(self._config, self._wake) as session:
                    self.is_connected = True
                    if not self._stopping.is_set():  # a stop that came while it was connecting has not waited
                        self._serve(session)
            except Exception as error:
                self._complain(error)
            self.is_connected = False
            self._stopping.wait(_RETRY_S)

    def _wake(self, _event: object) -> None:
        self._woken.set()

    def _serve(self, session: Session) -> None:
        controller_epoch = self._register(session)
        while True:
            self._woken.clear()
            is_stopping = self._stopping.is_set()
            if not session.is_connected:
                raise ZooKeeperError("the connection was lost")
            ours = check_is_ours(session, self._facts.cluster_id, [session.id], on_change=self._wake)
            if len(ours) < _EPHEMERAL_NODE_COUNT:  # deleting /controller is how an operator forces an election
                controller_epoch = self._register(session)
                self._woken.set()
            is_in_line = not self._publish_some_changes(session, controller_epoch)
            if is_stopping and (is_in_line or self._clock.monotonic_ms() >= self._give_up_ms):
                return
            if is_in_line:
                self._last_complaint = None
                self._conclude_first_attempt(None)
                self._woken.wait()

    def _register(self, session: Session) -> int:
        """Marks everything as changed, and returns the new controller epoch."""
        facts, now_ms = self._facts, self._clock.wall_ms()
        session.remove(check_is_ours(session, facts.cluster_id, [self._own_session_id]))
        self._remember_session(session.id)
        self._own_session_id = session.id
        for path in nodes.BROKER_IDS, nodes.TOPICS, nodes.TOPIC_CONFIGS, nodes.CONSUMERS, "/cluster":
            session.ensure(path)
        take(session, nodes.CONTROLLER, nodes.controller_node(facts.node_id, now_ms))
        session.write({nodes.CLUSTER_ID: nodes.cluster_id_node(facts.cluster_id)})
        controller_epoch = raise_controller_epoch(session)
        broker_node = nodes.broker_node(facts.endpoints, self._config.broker_rack, now_ms)
        take(session, f"{nodes.BROKER_IDS}/{facts.node_id}", broker_node)
        logger.info("Registered in the ZooKeeper at %s", self._config.zookeeper_connect)
        published = session.children(nodes.TOPICS) + session.children(nodes.TOPIC_CONFIGS)
        with self._lock:
            self._changed_topics |= dict.fromkeys([*self._topics, *published])
            self._changed_offsets |= dict.fromkeys(self._offsets)
        return controller_epoch

    def _publish_some_changes(self, session: Session, controller_epoch: int) -> bool:
        """The oldest, and few enough that a stop need not wait long. Returns whether more are waiting."""
        with self._lock:
            topics = {name: self._topics.get(name) for name in _take_oldest(self._changed_topics)}
            offsets = {path: self._offsets[path] for path in _take_oldest(self._changed_offsets)}
        _publish_topics(session, topics, controller_epoch)
        for path, offset in offsets.items():
            _publish_offset(session, path, offset)
            with self._lock:
                if offset is None and path not in self._changed_offsets:
                    del self._offsets[path]
                    self._on_offset_removed(path)
        return bool(self._changed_topics or self._changed_offsets)

    def _complain(self, error: Exception) -> None:
        """Once for each spell of one kind of trouble."""
        connect = self._config.zookeeper_connect
        conflict = error if isinstance(error, ForeignZooKeeper) else None
        is_heard_at_start_up = self._conclude_first_attempt(conflict)
        if type(error) is self._last_complaint or self._stopping.is_set():
            return
        self._last_complaint = type(error)
        if isinstance(error, ZooKeeperError):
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


def _take_oldest(changed: dict[str, None]) -> list[str]:
    oldest = list(islice(changed, _CHANGES_PER_ROUND))
    for key in oldest:
        del changed[key]
    return oldest


def _publish_topics(session: Session, topics: Mapping[str, TopicState | None], controller_epoch: int) -> None:
    contents: dict[str, bytes] = {}
    partition_lists, unwanted = [], []
    for name, topic in topics.items():
        if topic is None:
            unwanted += [f"{nodes.TOPICS}/{name}", f"{nodes.TOPIC_CONFIGS}/{name}"]
        else:
            contents |= nodes.topic_nodes(name, topic, controller_epoch)
            partition_lists.append(f"{nodes.TOPICS}/{name}/partitions")
    # An earlier topic of the same name may have had more partitions.
    unwanted += [path for path in session.paths_below(partition_lists) if path not in contents]
    session.remove(unwanted)
    session.write(contents)


def _publish_offset(session: Session, path: str, offset: int | None) -> None:
    if offset is not None:
        session.ensure(path.rpartition("/")[0])
        session.write({path: b"%d" % offset})
        return
    while path != nodes.CONSUMERS:
        session.remove_if_childless(path)
        path = path.rpartition("/")[0]
