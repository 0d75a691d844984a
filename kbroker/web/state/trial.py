"""What is kept for a test that runs over HTTP: its timeline, its chaos, and the bugs that it met.

It outlasts a restart. The timeline and chaos watch every request, so each begins only when it is asked for.
"""

from collections import Counter
from functools import partial

from kbroker.api.dispatch.call import Session
from kbroker.broker.cluster import Cluster
from kbroker.broker.events import FaultFired
from kbroker.control.chaos.abandoned_joins import AbandonedJoins
from kbroker.control.chaos.node_changes import NodeChanges
from kbroker.control.chaos.outages import Outages
from kbroker.control.chaos.rules import chaos_rules
from kbroker.control.diagnosis.likely_causes import LikelyCauses
from kbroker.control.diagnosis.timeline import Timeline
from kbroker.events import BugFound, RequestAnswered, RequestWatch
from kbroker.faults import FaultRule


class Trial:
    def __init__(self) -> None:
        self.timeline: Timeline | None = None
        self.causes = LikelyCauses()
        self.node_changes = NodeChanges()
        self.first_bug: BugFound | None = None
        self.has_waited_in_vain = False
        self.seed: int | None = None
        """Of the latest chaos, which may have ended."""
        self.fired: Counter[str] = Counter()
        self._rules: list[FaultRule] = []
        self._outages: Outages | None = None

    def follow(self, cluster: Cluster) -> None:
        """For each start of the broker."""
        self._cluster, self._is_ready_for_chaos = cluster, False
        cluster.events.subscribe(BugFound, self._note_bug)
        self.causes.listen(cluster.events)
        if self.timeline:
            self.timeline.follow(cluster)
        if self._outages:
            self._let_chaos_in()

    def begin_timeline(self) -> None:
        if self.timeline is None:
            self.timeline = Timeline(self._cluster.clock)
            self.timeline.follow(self._cluster)
        self.timeline.clear()

    def note(self, text: str) -> None:
        if self.timeline:
            self.timeline.note(text)

    async def begin_chaos(self, seed: int) -> None:
        await self.end_chaos()
        self.seed, self.fired = seed, Counter()
        self._withdraw_rules()  # of a caller that came in the pause
        self._rules, self._outages = chaos_rules(seed), Outages(seed, self._count)
        self._let_chaos_in()

    async def end_chaos(self) -> None:
        """On return, a node that it had taken down is back."""
        self._withdraw_rules()
        await self.node_changes.finish()

    def forget(self) -> None:
        """The next test starts with a clean sheet."""
        self.first_bug, self.has_waited_in_vain, self.seed, self.fired = None, False, None, Counter()
        self.causes.forget()
        if self.timeline:
            self.timeline.clear()

    def _withdraw_rules(self) -> None:
        for rule in self._rules:
            self._cluster.faults.remove(rule)
        self._rules, self._outages = [], None

    def _let_chaos_in(self) -> None:
        cluster = self._cluster
        for rule in self._rules:
            cluster.faults.add(rule)
        if not self._is_ready_for_chaos:
            self._is_ready_for_chaos = True
            cluster.events.subscribe(FaultFired, self._note_fault)
            AbandonedJoins(cluster, lambda: self._outages is not None)
            if len(cluster.links.nodes) > 1:
                cluster.events.watch(RequestWatch(partial(self._cause_outages, cluster)))

    def _cause_outages(self, cluster: Cluster, answered: RequestAnswered) -> None:
        if self._outages and isinstance(answered.peer, Session):
            self._outages.follow(cluster, self.node_changes, answered.peer.node.id, answered)

    def _note_fault(self, fired: FaultFired) -> None:
        if fired.rule in self._rules:
            self._count(str(fired.rule))

    def _count(self, fault: str) -> None:
        self.fired[fault] += 1

    def _note_bug(self, bug: BugFound) -> None:
        self.first_bug = self.first_bug or bug
