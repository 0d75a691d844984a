"""Who joined and left each group and why it rebalanced, and the members that keep making it do so."""

import enum
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.control.wording import cut, quoted
from kbroker.events import Peer, RequestAnswered, RequestWatch
from kbroker.groups.events import (
    Cause,
    GroupDeleted,
    GroupEvent,
    MemberJoined,
    MemberRemoved,
    RebalanceCompleted,
    RebalanceStarted,
    StaticMemberReplaced,
)
from kbroker_protocol.messages import ApiKey

if TYPE_CHECKING:
    from kbroker_protocol.messages.join_group import JoinGroupRequest
    from kbroker_protocol.messages.leave_group import LeaveGroupRequest

_MAX_EVENTS_PER_GROUP = 100
_MAX_EVENTS = 10_000
_RECENT_MINUTES = 30
_TIMES_BEFORE_WARNING = 3


class Restart(enum.Enum):
    STATIC = "a static member restarted, and took its own place"


class Change(msgspec.Struct, kw_only=True):
    started_ms: int
    cause: Cause | Restart
    member_id: str | None
    client_id: str | None
    host: str | None
    instance_id: str | None = None
    """Of a static member that restarted."""
    client_reason: str | None = None
    has_begun_rebalance: bool = False
    duration_ms: int | None = None
    generation: int | None = None
    member_count: int | None = None
    left_from: tuple[str, int] | None = None
    """The connection that its LeaveGroup came on."""
    has_come_back: bool = False
    """The same process has joined again, after leaving."""

    @property
    def is_unfinished(self) -> bool:
        return self.generation is None and self.cause is not Restart.STATIC


class GroupHistory:
    def __init__(self, cluster: Cluster) -> None:
        self.dropped_counts: Counter[str] = Counter()
        self._cluster = cluster
        self._changes: dict[str, list[Change]] = {}  # the group that changed last is last
        self._total = 0
        cluster.events.watch(RequestWatch(self._on_join_request, {ApiKey.JOIN_GROUP}))
        cluster.events.watch(RequestWatch(self._on_leave_request, {ApiKey.LEAVE_GROUP}))

    def note(self, event: GroupEvent) -> None:
        match event:
            case MemberJoined():
                self._on_joined(event)
            case MemberRemoved():
                self._add(event.group_id, event.cause, event.member_id, event.client_id, event.client_host)
            case StaticMemberReplaced():
                change = self._add_for_member(event.group_id, Restart.STATIC, event.new_member_id)
                change.instance_id = cut(event.instance_id)
            case RebalanceStarted():
                self._on_started(event)
            case RebalanceCompleted():
                self._on_completed(event)
            case GroupDeleted():
                self._total -= len(self._changes.pop(event.group_id, ()))
                del self.dropped_counts[event.group_id]

    def of(self, group_id: str) -> Iterator[Change]:
        """Newest first."""
        return reversed(self._changes.get(group_id, ()))

    def warnings(self, group_id: str) -> Iterator[str]:
        age_ms = self._cluster.clock.age_ms
        recent = [each for each in self.of(group_id) if age_ms(each.started_ms) < _RECENT_MINUTES * 60_000]
        for culprit_of, words in _PATTERNS:
            counts = Counter(filter(None, map(culprit_of, recent)))
            for culprit, count in counts.items():
                if count >= _TIMES_BEFORE_WARNING:
                    yield f"{culprit} {words.format(_times(count))}"
        # A client id may be made anew at each start, as from a pod's name.
        seldom = [
            count for count in Counter(filter(None, map(_vanisher, recent))).values() if count < _TIMES_BEFORE_WARNING
        ]
        if sum(seldom) >= _TIMES_BEFORE_WARNING:
            yield (
                f"Members with different client ids have stopped without leaving the group {_times(sum(seldom))}. "
                "If one application takes a new id at each start, it may be in a crash loop; see its log."
            )

    def forget(self) -> None:
        self._changes.clear()
        self.dropped_counts.clear()
        self._total = 0

    def _on_joined(self, event: MemberJoined) -> None:
        for each in self.of(event.group_id):
            # Under the newer protocols, a process keeps its member id.
            each.has_come_back |= each.member_id == event.member_id and each.cause is Cause.MEMBER_LEFT
        self._add(event.group_id, Cause.MEMBER_JOINED, event.member_id, event.client_id, event.client_host)

    def _on_started(self, event: RebalanceStarted) -> None:
        """It follows the arrival or removal that is its cause, if that is what it is."""
        change = self._find(event.group_id, event.cause, event.member_id)
        if change is None or change.has_begun_rebalance or not change.is_unfinished:
            change = self._add_for_member(event.group_id, event.cause, event.member_id)
        change.has_begun_rebalance, change.client_reason = True, cut(event.client_reason)

    def _on_completed(self, event: RebalanceCompleted) -> None:
        """All that happened during a rebalance ends with it."""
        for each in self.of(event.group_id):
            if each.is_unfinished:
                each.duration_ms = self._cluster.clock.wall_ms() - each.started_ms
                each.generation, each.member_count = event.generation, len(event.member_ids)

    def _on_leave_request(self, event: RequestAnswered) -> None:
        request = cast("LeaveGroupRequest", event.request)
        leavers = {each.member_id: each.reason for each in request.members} or {request.member_id: None}
        for each in self.of(request.group_id):
            if each.cause is Cause.MEMBER_LEFT and each.member_id in leavers and each.left_from is None:
                each.left_from, each.client_reason = _address(event.peer), cut(leavers[each.member_id])

    def _on_join_request(self, event: RequestAnswered) -> None:
        for each in self.of(cast("JoinGroupRequest", event.request).group_id):
            each.has_come_back |= each.left_from == _address(event.peer)

    def _find(self, group_id: str, cause: Cause, member_id: str | None) -> Change | None:
        return next(
            (each for each in self.of(group_id) if (each.cause, each.member_id) == (cause, cut(member_id))), None
        )

    def _add_for_member(self, group_id: str, cause: Cause | Restart, member_id: str | None) -> Change:
        group = self._cluster.groups.find(group_id)
        if member := group.members.get(member_id) if group and member_id else None:
            return self._add(group_id, cause, member_id, member.client_id, member.client_host)
        return self._add(group_id, cause, member_id)

    def _add(
        self,
        group_id: str,
        cause: Cause | Restart,
        member_id: str | None,
        client_id: str | None = None,
        host: str | None = None,
    ) -> Change:
        change = Change(
            started_ms=self._cluster.clock.wall_ms(),
            cause=cause,
            member_id=cut(member_id),
            client_id=client_id and cut(client_id),
            host=host and host.removeprefix("/"),
        )
        changes = self._changes[group_id] = self._changes.pop(group_id, [])
        changes.append(change)
        self._total += 1
        if len(changes) > _MAX_EVENTS_PER_GROUP:
            self._drop_oldest(group_id)
        elif self._total > _MAX_EVENTS:
            self._drop_oldest(next(iter(self._changes)))
        return change

    def _drop_oldest(self, group_id: str) -> None:
        del self._changes[group_id][0]
        if not self._changes[group_id]:
            del self._changes[group_id]
        self._total -= 1
        self.dropped_counts[group_id] += 1


def _address(peer: Peer) -> tuple[str, int]:
    return peer.client_host, peer.client_port


def _times(count: int) -> str:
    return f"{count} times in the last {_RECENT_MINUTES} minutes"


def _vanisher(change: Change) -> str | None:
    has_vanished = change.cause in (Cause.SESSION_TIMED_OUT, Cause.SYNC_TIMED_OUT)
    return f"Client {quoted(change.client_id)}" if has_vanished else None


def _restarter(change: Change) -> str | None:
    """By its instance id, since a rolling restart of members that share a client id is no loop."""
    return f"Static member {quoted(change.instance_id)}" if change.cause is Restart.STATIC else None


def _overrunner(change: Change) -> str | None:
    return f"Client {quoted(change.client_id)}" if _has_overrun(change) else None


def _has_overrun(change: Change) -> bool:
    """Only Java's classic consumer says so. The others leave without a word, and join again at their next poll."""
    if change.cause is Cause.MEMBER_LEFT:
        return "poll" in change.client_reason if change.client_reason else change.has_come_back
    return change.cause in (Cause.JOIN_TIMED_OUT, Cause.REVOCATION_TIMED_OUT)


_PATTERNS = (
    (_vanisher, "has stopped without leaving the group {}. It may be in a crash loop; see its log."),
    (_restarter, "has restarted {}. It may be in a crash loop; see its log."),
    (
        _overrunner,
        "has dropped out of the group while running {}. It probably overruns max.poll.interval.ms: raise that, or do "
        "less between polls.",
    ),
)
