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
        events = cluster.events
        events.subscribe(MemberJoined, self._on_joined)
        events.subscribe(MemberRemoved, self._on_removed)
        events.subscribe(StaticMemberReplaced, self._on_replaced)
        events.subscribe(RebalanceStarted, self._on_started)
        events.subscribe(RebalanceCompleted, self._on_completed)
        events.subscribe(GroupDeleted, self._on_deleted)
        events.watch(RequestWatch(self._on_join_request, {ApiKey.JOIN_GROUP}))
        events.watch(RequestWatch(self._on_leave_request, {ApiKey.LEAVE_GROUP}))

    def of(self, group_id: str) -> Iterator[Change]:
        """Newest first."""
        return reversed(self._changes.get(group_id, ()))

    def warnings(self, group_id: str) -> Iterator[str]:
        age_ms = self._cluster.clock.age_ms
        recent = [each for each in self.of(group_id) if age_ms(each.started_ms) < _RECENT_MINUTES * 60_000]
        for is_case, words in _PATTERNS:
            for client_id, count in Counter(each.client_id for each in recent if is_case(each)).items():
                if count >= _TIMES_BEFORE_WARNING:
                    times = f"{count} times in the last {_RECENT_MINUTES} minutes"
                    yield f"Client {quoted(client_id)} {words.format(times)}"

    def forget(self) -> None:
        self._changes.clear()
        self.dropped_counts.clear()
        self._total = 0

    def _on_joined(self, event: MemberJoined) -> None:
        for each in self.of(event.group_id):
            # Under the newer protocols, a process keeps its member id.
            each.has_come_back |= each.member_id == event.member_id and each.cause is Cause.MEMBER_LEFT
        self._add(event.group_id, Cause.MEMBER_JOINED, event.member_id, event.client_id, event.client_host)

    def _on_removed(self, event: MemberRemoved) -> None:
        self._add(event.group_id, event.cause, event.member_id, event.client_id, event.client_host)

    def _on_replaced(self, event: StaticMemberReplaced) -> None:
        self._add_for_member(event.group_id, Restart.STATIC, event.new_member_id)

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

    def _on_deleted(self, event: GroupDeleted) -> None:
        self._total -= len(self._changes.pop(event.group_id, ()))
        del self.dropped_counts[event.group_id]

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


def _has_vanished(change: Change) -> bool:
    return change.cause in (Cause.SESSION_TIMED_OUT, Cause.SYNC_TIMED_OUT, Restart.STATIC)


def _has_overrun(change: Change) -> bool:
    """Only Java's classic consumer says so. The others leave without a word, and join again at their next poll."""
    if change.cause is Cause.MEMBER_LEFT:
        return "poll" in change.client_reason if change.client_reason else change.has_come_back
    return change.cause in (Cause.JOIN_TIMED_OUT, Cause.REVOCATION_TIMED_OUT)


_PATTERNS = (
    (_has_vanished, "has stopped without leaving the group {}. It may be in a crash loop; see its log."),
    (
        _has_overrun,
        "has dropped out of the group while running {}. It probably overruns max.poll.interval.ms: raise that, or do "
        "less between polls.",
    ),
)
