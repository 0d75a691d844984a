"""What happened in a test's broker, across its restarts, and what that says about why the test failed.

While the broker runs, its methods are for the broker's thread.
"""

import logging

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import DroppedVersionUsed, FaultFired
from kbroker.clock import Clock
from kbroker.control.diagnosis.hints import Hints, dropped_version_hint
from kbroker.control.diagnosis.likely_causes import LikelyCauses
from kbroker.control.diagnosis.timeline import Timeline
from kbroker.events import BugFound, ConnectionOpened, DataFolderLost, EventBus
from kbroker.web.state.history import History

logger = logging.getLogger(__name__)


class Diary:
    def __init__(self) -> None:
        self.timeline = Timeline(Clock())
        self.fired: list[str] = []
        self.address: str | None = None
        self.has_lost_folder = False
        self.was_consulted = False
        """Whether the test has read from the broker or waited on it."""
        self.version_hint: str | None = None
        """For the end of the run, so it outlasts `forget`."""
        self._bugs: list[BugFound] = []
        self._losses: list[str] = []
        self._warnings: set[str] = set()
        self._cluster: Cluster | None = None
        self._causes = LikelyCauses()
        self._blocker: str | None = None
        self._has_new_clients = False

    @property
    def is_idle(self) -> bool:
        """Since `forget`."""
        return not (self.was_consulted or self._has_new_clients or self._losses or self.timeline.lines())

    def listen(self, events: EventBus) -> None:
        """Before the data is opened, which may go wrong too."""
        events.subscribe(BugFound, lambda bug: self._bugs.append(bug))
        events.subscribe(DataFolderLost, self._on_loss)
        events.subscribe(FaultFired, lambda fired: self.fired.append(str(fired.rule)))
        events.subscribe(ConnectionOpened, self._on_connection)
        events.subscribe(DroppedVersionUsed, self._on_dropped_version)
        self._causes.listen(events)

    def follow(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.hints = Hints(cluster)
        self.history = History(cluster)
        self.timeline.follow(cluster)

    def let_go(self) -> None:
        """Before the broker stops, since the hints need its state."""
        self._gather_evidence()
        self._cluster = None

    def forget(self) -> None:
        """A shared broker's next test starts with a clean sheet."""
        self.timeline.clear()
        self.fired.clear()
        self._warnings.clear()
        self._causes.forget()
        self._blocker = None
        self.was_consulted = self._has_new_clients = False
        if self._cluster:
            self.hints.forget()
            self.history.forget()

    def note_read(self, topic: str, *, uncommitted: bool) -> None:
        self.was_consulted, self._causes.last_read = True, topic
        self.hints.note_reader(topic, "the test reads", uncommitted=uncommitted)

    def warn_once(self, warning: str | None) -> None:
        """In the log, since Python's warnings fail the suites that run with -W error."""
        if warning and warning not in self._warnings:
            self._warnings.add(warning)
            logger.warning(warning)

    def note_wait(self, topic: str) -> None:
        self._causes.last_read = None
        self.hints.note_reader(topic, "the test waits for")

    def causes_of_timeout(self, blocker: str | None) -> list[str]:
        """`blocker` names the wait, if it kept an event loop from running."""
        self._blocker, self._causes.last_read = blocker, None
        return self.likely_causes(needs_clients=True)

    def likely_causes(self, *, needs_clients: bool) -> list[str]:
        """`needs_clients` says that the failure could come from the lack of any."""
        self._gather_evidence()
        causes = self._losses + self._causes.texts(self.address if needs_clients and not self._blocker else None)
        if self._blocker:
            causes.append(
                f"{self._blocker}() blocked the running event loop, so no client or task on that loop could work; "
                f"use `await {self._blocker}_async(...)`"
            )
        return causes

    def raise_bug(self) -> None:
        """Each is raised once."""
        __tracebackhide__ = True
        bugs, self._bugs = self._bugs, []
        if bugs:
            message = f"kbroker hit a bug, which is no fault of the test: {bugs[0].description}"
            raise AssertionError(message) from bugs[0].exception

    def raise_loss(self) -> None:
        __tracebackhide__ = True
        losses, self._losses = self._losses, []
        if losses:
            raise AssertionError(f"kbroker lost its data: {losses[0]}. Stop the broker before you change its folder")

    def _gather_evidence(self) -> None:
        if self._cluster:
            self._causes.gather(self._cluster, self.hints)

    def _on_connection(self, _: ConnectionOpened) -> None:
        self._has_new_clients = True

    def _on_dropped_version(self, used: DroppedVersionUsed) -> None:
        self.version_hint = self.version_hint or dropped_version_hint(used)

    def _on_loss(self, lost: DataFolderLost) -> None:
        self._losses.append(lost.cause)
        self.has_lost_folder = True
