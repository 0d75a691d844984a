"""What happens to groups, and why."""

import enum
from typing import TYPE_CHECKING, NamedTuple

from kbroker.events import Event
from kbroker_protocol.topic_partition import TopicPartition

if TYPE_CHECKING:
    from kbroker.groups.records import GroupKind


class Cause(enum.Enum):
    """Why a member was removed or a rebalance began. A value reads as the end of "because ..."."""

    MEMBER_JOINED = "a member joined"
    MEMBER_LEFT = "a member left"
    SESSION_TIMED_OUT = "a member sent no heartbeat within its session timeout"
    JOIN_TIMED_OUT = "a member did not rejoin within the rebalance timeout"
    SYNC_TIMED_OUT = "a member did not ask for its assignment within the rebalance timeout"
    REVOCATION_TIMED_OUT = "a member did not give up partitions within the rebalance timeout"
    TOPICS_CHANGED = "a subscribed topic was created, grown or deleted"
    METADATA_CHANGED = "a member changed its subscription, its assignors or the partitions it owns"
    SETTINGS_CHANGED = "the settings of the assignor changed"
    LEADER_REJOINED = "the leader rejoined"
    STATIC_MEMBER_RETURNED = "a static member returned and cannot keep its assignment"
    DOWNGRADED = "no member uses group.protocol=consumer any more"
    GROUP_TOO_LARGE = "the group has more members than group.max.size"
    WRITE_FAILED = "the group could not be written to disk"
    FORCED = "a rebalance was forced"


class DeletionCause(enum.Enum):
    """Why offsets or a group were deleted. A value reads as the end of "because ..."."""

    REQUESTED = "somebody asked for it"
    EXPIRED = "they were unused for offsets.retention.minutes"
    TOPIC_DELETED = "their topic was deleted"


class GroupEvent(Event, frozen=True):
    group_id: str


class MemberJoined(GroupEvent, frozen=True):
    member_id: str
    client_id: str
    client_host: str


class MemberRemoved(GroupEvent, frozen=True):
    member_id: str
    client_id: str
    client_host: str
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


class GroupConverted(GroupEvent, frozen=True):
    """A group has changed its kind, and kept its members."""

    kind: "GroupKind"


class TopicsChecked(GroupEvent, frozen=True):
    """A change of topics has turned out not to concern the group, which need not be waited for any longer."""


class PartitionOffset(NamedTuple):
    topic: str
    partition: int
    offset: int


class OffsetsCommitted(GroupEvent, frozen=True):
    offsets: tuple[PartitionOffset, ...]
    api_version: int | None
    """The version of the OffsetCommit, or None if a transaction or the broker itself has committed them."""


class OffsetsDeleted(GroupEvent, frozen=True):
    partitions: tuple[TopicPartition, ...]
    cause: DeletionCause


class GroupDeleted(GroupEvent, frozen=True):
    """Follows the deletion of its offsets."""

    cause: DeletionCause
