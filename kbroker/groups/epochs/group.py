"""The epochs and members of a group.

It keeps running counts and indexes, so that a heartbeat costs the same in a group of any size.
"""

import enum
import hashlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Set
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from kbroker.groups.epochs.member import CurrentAssignment, EpochMember, MemberState
from kbroker.groups.group import KnownTopics
from kbroker.groups.records import GroupKind, GroupRecord
from kbroker.groups.step import Timer, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError

T = TypeVar("T")
MemberT = TypeVar("MemberT", bound=EpochMember[Any, Any])

# So that a member that is admitted before the first assignment still leaves the joining epoch.
FIRST_EPOCH = 1


class GroupState(enum.Enum):
    """The values are Kafka's names for the states."""

    EMPTY = "Empty"
    NOT_READY = "NotReady"
    """Only a streams group, whose topics are missing or do not fit its topology."""
    ASSIGNING = "Assigning"
    RECONCILING = "Reconciling"
    STABLE = "Stable"


class EpochGroup(msgspec.Struct, Generic[MemberT]):
    """Each kind writes the methods that are left open here, since a struct cannot be an abstract class."""

    KIND: ClassVar[GroupKind]

    group_id: str
    generation: int = FIRST_EPOCH
    """The group epoch."""
    assignment_epoch: int = FIRST_EPOCH
    assigned_wall_ms: int = 0
    members: dict[str, MemberT] = {}

    # These follow from the members.
    static_members: dict[str, MemberT] = {}
    stable_counts: Counter[int] = msgspec.field(default_factory=Counter)
    """How many members are stable in each epoch."""

    # These are not stored.
    heartbeats_since_assignment: int = 0
    draining_epoch: int | None = None
    """An assignment of nothing, which is not replaced until the members present have given up everything."""

    @property
    def state(self) -> GroupState:
        if not self.members:
            return GroupState.EMPTY
        if self.generation > self.assignment_epoch:
            return GroupState.ASSIGNING
        is_reached = self.stable_counts[self.assignment_epoch] == len(self.members)
        return GroupState.STABLE if is_reached else GroupState.RECONCILING

    def member(self, member_id: str) -> MemberT:
        if member_id not in self.members:
            message = f"Member {member_id} is not a member of group {self.group_id}."
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID, message)
        return self.members[member_id]

    def identify(self, member_id: str, instance_id: str | None) -> MemberT:
        """The member that a request speaks for. Raises KafkaError if there is none."""
        if instance_id is None:
            return self.member(member_id)
        member = self.static_members.get(instance_id)
        if member is None:
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID, f"Instance id {instance_id} is unknown.")
        if member.member_id != member_id:
            message = f"Instance id {instance_id} now belongs to member {member.member_id}."
            raise KafkaError(ErrorCode.FENCED_INSTANCE_ID, message)
        return member

    def timer(self, kind: TimerKind, member_id: str) -> Timer:
        return Timer(kind, self.group_id, member_id)

    @property
    def protocol_type(self) -> str:
        raise NotImplementedError

    @property
    def protocol_name(self) -> str:
        raise NotImplementedError

    @property
    def is_settled(self) -> bool:
        raise NotImplementedError

    def protocol_of(self, member_id: str) -> GroupKind:
        return self.KIND

    def subscribed_topics(self) -> Container[str]:
        raise NotImplementedError

    def assignment_of(self, member_id: str) -> Iterable[tuple[str | bytes, Iterable[int]]]:
        raise NotImplementedError

    def epoch_record(self, epoch: int) -> GroupRecord:
        raise NotImplementedError

    def assignment_record(self, epoch: int, wall_ms: int) -> GroupRecord:
        raise NotImplementedError

    def metadata_record(self, member_id: str, metadata: Any) -> GroupRecord:
        raise NotImplementedError

    def target_record(self, member_id: str, target: Iterable[Any] | None) -> GroupRecord:
        raise NotImplementedError

    def current_record(self, member_id: str, current: CurrentAssignment[Any] | None) -> GroupRecord:
        raise NotImplementedError

    def _new_member(self, member_id: str) -> MemberT:
        raise NotImplementedError

    def _find_or_add(self, member_id: str) -> MemberT:
        if member_id not in self.members:
            self.members[member_id] = self._new_member(member_id)
            self._index(self.members[member_id], +1)
        return self.members[member_id]

    @contextmanager
    def _changing(self, member_id: str) -> Iterator[MemberT]:
        """For a change to its metadata or its current assignment."""
        member = self._find_or_add(member_id)
        self._index(member, -1)
        yield member
        self._index(member, +1)

    def _index(self, member: MemberT, change: int) -> None:
        """In a compacted log, a member may take an instance id or a unit before the last one is seen to let it go."""
        if member.current.state is MemberState.STABLE:
            count(self.stable_counts, member.current.epoch, change)
        if member.instance_id is None:
            return
        if change > 0:
            self.static_members[member.instance_id] = member
        elif self.static_members.get(member.instance_id) is member:
            del self.static_members[member.instance_id]


def count(counts: Counter[T], key: T, change: int) -> None:
    counts[key] += change
    if not counts[key]:
        del counts[key]


def hash_of_topics(names: Set[str], topics: KnownTopics) -> int:
    """Changes when one of the topics is created, grown or deleted. It is 0 while none exists."""
    found = sorted(topic.topic_id + topic.partition_count.to_bytes(4) for topic in map(topics.find, names) if topic)
    return int.from_bytes(hashlib.blake2b(b"".join(found), digest_size=8).digest(), signed=True) if found else 0
