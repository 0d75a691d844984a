"""One broker's thread, which holds its ZooKeeper session, so that the loop never waits for ZooKeeper.

It registers the broker and runs for `/controller`. While it holds that, it also publishes the topics and offsets.
"""

import logging
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.zookeeper import nodes
from kbroker.zookeeper.claim import check_is_ours, raise_controller_epoch, take
from kbroker.zookeeper.errors import ForeignZooKeeper, ZooKeeperError
from kbroker.zookeeper.nodes import Endpoint
from kbroker.zookeeper.publisher import Publisher
from kbroker.zookeeper.session import Session, open_session

logger = logging.getLogger(__name__)

_RETRY_S = 1
_LAST_ROUNDS_MS = 500
# Longer than a retry, since the brokers find a ZooKeeper that has returned one by one.
_HEAD_START_MS = 3000


class Role(NamedTuple):
    """What the cluster makes of a broker."""

    is_live: bool
    may_control: bool
    controller_id: int


class Loop(Protocol):
    """What a member asks of the event loop, from its own thread."""

    def remember_session(self, node_id: int, session_id: int) -> None:
        """Returns only once the id would survive a kill."""

    def note_election(self, node_id: int) -> None: ...


class Members:
    """What the members of one cluster share."""

    def __init__(self, cluster_id: str, size: int, publisher: Publisher, earlier_session_ids: Iterable[int]) -> None:
        self.cluster_id = cluster_id
        self.size = size
        self.publisher = publisher
        self.session_ids = set(earlier_session_ids)
        """Whatever these own is not another cluster's."""
        self.open_session_ids: dict[int, int] = {}
        """By broker."""
        self.registering = threading.Lock()
        self.last_complaint: type[Exception] | None = None


class Member:
    def __init__(
        self,
        node_id: int,
        config: BrokerConfig,
        clock: Clock,
        endpoints: list[Endpoint],
        members: Members,
        loop: Loop,
    ) -> None:
        self.first_attempt: Future[ForeignZooKeeper | None] = Future()
        """Done once the broker is registered or ZooKeeper has failed. Gives the conflict, if it met one."""
        self.is_connected = False
        self._id = node_id
        self._path = f"{nodes.BROKER_IDS}/{node_id}"
        self._config = config
        self._clock = clock
        self._endpoints = endpoints
        self._members = members
        self._loop = loop
        self._role = Role(is_live=False, may_control=False, controller_id=node_id)
        self._must_leave = False
        self._is_controller = False
        self._last_holder_session_id: int | None = None
        self._vacant_since_ms: int | None = None
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._give_up_ms = 0

    def set_role(self, role: Role) -> None:
        if role != self._role:
            self._role = role
            if not role.is_live:  # its session ends even if it is back before the thread has looked
                self._must_leave = True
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
        while True:
            self._woken.clear()
            self._must_leave = False
            if self._stopping.is_set():
                return
            if not self._role.is_live:
                self._woken.wait()
            elif not self._hold_a_session():
                self._stopping.wait(_RETRY_S)

    def _hold_a_session(self) -> bool:
        """False if trouble ended it."""
        try:
            with open_session(self._config, self._wake) as session:
                self.is_connected = True
                self._members.open_session_ids[self._id] = session.id
                if not self._stopping.is_set():  # a stop that came while it was connecting has not waited
                    self._serve(session)
        except Exception as error:
            self._complain(error)
            return False
        finally:
            self._resign()
            self._members.open_session_ids.pop(self._id, None)
            self._last_holder_session_id = self._vacant_since_ms = None
            self.is_connected = False
        return True

    def _wake(self, _event: object = None) -> None:
        self._woken.set()

    def _serve(self, session: Session) -> None:
        members = self._members
        while True:
            self._woken.clear()
            is_stopping = self._stopping.is_set()
            if self._must_leave:
                return
            if not session.is_connected:
                raise ZooKeeperError("the connection was lost")
            session.watch(nodes.CONTROLLER, self._wake)
            owners = check_is_ours(session, members.cluster_id, members.session_ids, on_change=self._wake)
            # Deleting /controller is how an operator forces an election.
            is_deposed = self._is_controller and owners.get(nodes.CONTROLLER) != session.id
            if is_deposed:
                self._resign()
            if owners.get(self._path) != session.id or (is_deposed and members.size == 1):
                self._register(session)
                self._woken.set()
            elif not is_stopping:
                self._follow_election(session, owners.get(nodes.CONTROLLER))
            is_in_line = not (self._is_controller and members.publisher.publish_some_changes(session))
            if is_stopping and (is_in_line or self._clock.monotonic_ms() >= self._give_up_ms):
                return
            if is_in_line:
                members.last_complaint = None
                self._conclude_first_attempt(None)
                self._woken.wait(None if self._vacant_since_ms is None else _RETRY_S)

    def _register(self, session: Session) -> None:
        members = self._members
        self._resign()
        with members.registering:
            owners = check_is_ours(session, members.cluster_id, members.session_ids)
            in_use = set(members.open_session_ids.copy().values()) - {session.id}
            session.remove([path for path, owner in owners.items() if owner not in in_use])
            self._loop.remember_session(self._id, session.id)
            members.session_ids.add(session.id)
            for path in nodes.BROKER_IDS, nodes.TOPICS, nodes.TOPIC_CONFIGS, nodes.CONSUMERS, "/cluster":
                session.ensure(path)
            if self._role.controller_id == self._id:
                self._run_for_controller(session)
            session.write({nodes.CLUSTER_ID: nodes.cluster_id_node(members.cluster_id)})
        take(session, self._path, nodes.broker_node(self._endpoints, self._config.broker_rack, self._clock.wall_ms()))
        logger.info("Registered in the ZooKeeper at %s", self._config.zookeeper_connect)

    def _follow_election(self, session: Session, holder_session_id: int | None) -> None:
        role = self._role
        if holder_session_id is None and role.may_control:
            if not self._gives_head_start_to(role.controller_id):
                self._run_for_controller(session)
                self._woken.set()
            return
        self._last_holder_session_id, self._vacant_since_ms = holder_session_id, None
        if self._is_controller and not role.may_control:
            self._resign()
            session.remove([nodes.CONTROLLER])
        elif self._is_controller and role.controller_id != self._id:
            self._loop.note_election(self._id)

    def _gives_head_start_to(self, chosen_id: int) -> bool:
        """The cluster does not wait for ZooKeeper, and the broker that it has chosen should not be unseated at once."""
        last_holder = self._last_holder_session_id
        if chosen_id == self._id or (last_holder and last_holder == self._members.open_session_ids.get(chosen_id)):
            return False
        if self._vacant_since_ms is None:
            self._vacant_since_ms = self._clock.monotonic_ms()
        return self._clock.monotonic_ms() < self._vacant_since_ms + _HEAD_START_MS

    def _run_for_controller(self, session: Session) -> None:
        content = nodes.controller_node(self._id, self._clock.wall_ms())
        if take(session, nodes.CONTROLLER, content, self._members.session_ids):
            self._is_controller = True
            self._members.publisher.take_over(session, raise_controller_epoch(session), self._wake)

    def _resign(self) -> None:
        self._is_controller = False
        self._members.publisher.let_go(self._wake)

    def _complain(self, error: Exception) -> None:
        """Once for each spell of one kind of trouble, however many brokers meet it."""
        connect = self._config.zookeeper_connect
        conflict = error if isinstance(error, ForeignZooKeeper) else None
        is_heard_at_start_up = self._conclude_first_attempt(conflict)
        last_complaint, self._members.last_complaint = self._members.last_complaint, type(error)
        if type(error) is last_complaint or self._stopping.is_set():
            return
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
