"""What happens to groups, and why."""

import enum

from kbroker.events import Event


class Cause(enum.Enum):
    """Why a member was removed or a rebalance began. A value reads as the end of "because ..."."""

    MEMBER_JOINED = "a member joined"
    MEMBER_LEFT = "a member left"
    SESSION_TIMED_OUT = "a member sent no heartbeat within its session timeout"
    JOIN_TIMED_OUT = "a member did not rejoin within the rebalance timeout"
    SYNC_TIMED_OUT = "a member did not ask for its assignment within the rebalance timeout"
    METADATA_CHANGED = "a member changed its subscription, its assignors or the partitions it owns"
    LEADER_REJOINED = "the leader rejoined"
    STATIC_MEMBER_RETURNED = "a static member returned and cannot keep its assignment"
    GROUP_TOO_LARGE = "the group has more members than group.max.size"
    WRITE_FAILED = "the group could not be written to disk"


class GroupEvent(Event, frozen=True):
    group_id: str


class MemberJoined(GroupEvent, frozen=True):
    member_id: str
    client_id: str
    client_host: str


class MemberRemoved(GroupEvent, frozen=True):
    member_id: str
    cause: Cause


class StaticMemberReplaced(GroupEvent, frozen=True):
    instance_id: str
    old_member_id: str
    new_member_id: str


class RebalanceStarted(GroupEvent, frozen=True):
    cause: Cause
    member_id: str | None = None
    client_reason: str | None = None
    """The member's own words, which newer clients send."""


class RebalanceCompleted(GroupEvent, frozen=True):
    """The group is stable, or empty if it has no members."""

    generation: int
    member_ids: tuple[str, ...]


class OffsetsCommitted(GroupEvent, frozen=True):
    """The group's committed offsets have moved."""
