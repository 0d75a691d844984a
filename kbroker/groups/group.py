"""What groups of every kind have in common: how one is read, and what its kind must do for the shard.

A kind is a package with a subclass of `GroupRules`, which `kinds` loads. Each request that only this kind knows is a
`Command` in that package.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from types import ModuleType
from typing import ClassVar, Generic, NamedTuple, Protocol, TypeVar

from kbroker.config import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.groups.records import GroupKind, GroupRecord
from kbroker.groups.step import Step, Timer
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest
from kbroker_protocol.schema import CoordinatorKey

CONSUMER_PROTOCOL = "consumer"


class KnownTopic(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def topic_id(self) -> bytes: ...
    @property
    def partition_count(self) -> int: ...


class KnownTopics(Protocol):
    def __iter__(self) -> Iterator[KnownTopic]: ...
    def find(self, name_or_id: str | bytes) -> KnownTopic | None: ...


class GroupContext(NamedTuple):
    """All that a group may read besides its own state."""

    config: BrokerConfig
    topics: KnownTopics
    config_of: Callable[[str], GroupConfig]


class GroupMember(Protocol):
    @property
    def member_id(self) -> str: ...
    @property
    def instance_id(self) -> str | None: ...
    @property
    def client_id(self) -> str: ...
    @property
    def client_host(self) -> str: ...


class Group(Protocol):
    KIND: ClassVar[GroupKind]

    @property
    def group_id(self) -> str: ...
    @property
    def members(self) -> Mapping[str, GroupMember]: ...
    @property
    def protocol_type(self) -> str | None: ...

    @property
    def state(self) -> enum.Enum:
        """Its value is Kafka's name for the state."""

    @property
    def is_settled(self) -> bool:
        """Stable or empty."""

    @property
    def generation(self) -> int:
        """Or the group epoch."""

    @property
    def protocol_name(self) -> str | None:
        """The assignor."""

    def protocol_of(self, member_id: str) -> GroupKind:
        """The member's group.protocol. It is the group's kind, except for a classic member of a consumer group."""

    def subscribed_topics(self) -> Container[str]:
        """A set, if they are known."""

    def assignment_of(self, member_id: str) -> Iterable[tuple[str | bytes, Iterable[int]]]:
        """Each topic, by name or by id, with the partitions of it that the member has now."""


class Expiry(NamedTuple):
    unused_since_wall_ms: int | None
    """None if each offset's age counts from its own commit."""
    ends_with_its_offsets: bool


GroupT = TypeVar("GroupT", bound=Group)


class GroupRules(ABC, Generic[GroupT]):
    """The defaults suit a kind that changes only in `apply`, and keeps no committed offsets."""

    RECORDS: ModuleType
    """Declares each `...Key` that the kind stores, and its `...Value`."""
    GROUP_KEY: ClassVar[type[CoordinatorKey]]
    """The key whose deletion ends the group."""

    def __init__(self, context: GroupContext) -> None:
        self.context = context

    @abstractmethod
    def new_group(self, group_id: str) -> GroupT: ...

    @abstractmethod
    def apply(self, group: GroupT, record: GroupRecord) -> None:
        """After compaction, any record may be the first, and a deletion may find nothing to delete."""

    @abstractmethod
    def resume(self, step: Step, group: GroupT) -> None:
        """Arms the timers of a group that was just loaded."""

    @abstractmethod
    def on_timer(self, step: Step, group: GroupT, timer: Timer) -> None: ...

    @abstractmethod
    def force_rebalance(self, step: Step, group: GroupT) -> None:
        """The group has members."""

    @abstractmethod
    def dismiss_members(self, step: Step, group: GroupT) -> None:
        """As if all had left."""

    @abstractmethod
    def erase(self, step: Step, group: GroupT) -> None:
        """Deletes each record of an empty group, that of `GROUP_KEY` last."""

    def abandon(self, step: Step, group: GroupT) -> None:
        """The step's records for this group could not be stored, so the timers must fit the group as it was."""
        step.timers = {timer: due_ms for timer, due_ms in step.timers.items() if timer.group_id != group.group_id}
        self.resume(step, group)

    def on_topic_changed(self, step: Step, group: GroupT, name: str) -> None:
        """The topic was created, grown or deleted."""

    def leave(self, step: Step, group: GroupT, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        """LeaveGroup, which admin tools send too. The outcome for each leaver."""
        return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)

    def dismiss_member(self, step: Step, group: GroupT, member_id: str) -> None:
        """As if it had left. It may be gone already."""
        self.leave(step, group, [MemberIdentity(member_id)])

    def allow_commit(self, step: Step, group: GroupT, request: OffsetCommitRequest, version: int | None) -> None:
        """Raises KafkaError unless the sender may commit these offsets now. In a transaction the version is None."""
        raise wrong_kind(group.group_id, GroupKind.CONSUMER)

    def allow_offset_fetch(self, group: GroupT, member_id: str | None, member_epoch: int) -> None:
        """Raises KafkaError unless the sender may read the offsets."""

    def allow_offset_delete(self, group: GroupT) -> None:
        """Raises KafkaError unless the offsets of topics that nobody subscribes to may be deleted."""
        raise wrong_kind(group.group_id, GroupKind.CONSUMER)

    def expiry(self, group: GroupT) -> Expiry | None:
        """None while nothing of the group may expire."""
        return None


def wrong_kind(group_id: str, wanted: GroupKind) -> KafkaError:
    return KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} is not a {wanted} group.")
