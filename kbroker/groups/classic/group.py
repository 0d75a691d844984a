"""The state of a classic group, and its stored form.

A group has a leader exactly when it has members, and its members always share at least one protocol. Only a
downgrade stores members without a leader, which says that the group has yet to rebalance.
"""

import enum
from collections import Counter
from collections.abc import Container
from typing import ClassVar

import msgspec

from kbroker.groups.classic.subscriptions import partitions_in, topics_in
from kbroker.groups.group import CONSUMER_PROTOCOL
from kbroker.groups.records import GroupKind, GroupRecord
from kbroker.groups.step import Ticket, Timer, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import GroupMetadataKey, GroupMetadataValue, MemberMetadata


class GroupState(enum.Enum):
    """The values are Kafka's names for the states."""

    EMPTY = "Empty"
    PREPARING_REBALANCE = "PreparingRebalance"
    COMPLETING_REBALANCE = "CompletingRebalance"
    STABLE = "Stable"


class Member(msgspec.Struct, kw_only=True):
    member_id: str
    instance_id: str | None
    client_id: str
    client_host: str
    session_timeout_ms: int
    rebalance_timeout_ms: int
    protocols: dict[str, bytes]
    """The member's metadata for each protocol that it speaks, most preferred first."""
    assignment: bytes = b""
    parked_join: Ticket | None = None
    parked_sync: Ticket | None = None
    is_new: bool = False
    """It has not yet been part of a generation."""
    owes_sync: bool = False


class InitialDelay(msgspec.Struct):
    """An empty group's wait for more members, which goes on while they keep coming."""

    remaining_ms: int
    member_arrived: bool = False


class ClassicGroup(msgspec.Struct, gc=False):
    """Most idle groups are of this kind, so it is kept from the garbage collector. Nothing in it may refer to it."""

    KIND: ClassVar[GroupKind] = GroupKind.CLASSIC

    group_id: str
    state: GroupState = GroupState.EMPTY
    state_changed_wall_ms: int = -1
    generation: int = 0
    protocol_type: str | None = None
    protocol_name: str | None = None
    leader_id: str | None = None
    members: dict[str, Member] = {}
    pending_ids: dict[str, None] = {}  # the collector would look at a set
    """Ids handed out with MEMBER_ID_REQUIRED that have not yet been used to join."""
    initial_delay: InitialDelay | None = None
    subscriptions: tuple[bytes, ...] | None = None
    """Those that the current generation began with. None before the first."""

    @property
    def rebalance_timeout_ms(self) -> int:
        return max([0, *(member.rebalance_timeout_ms for member in self.members.values())])

    @property
    def is_settled(self) -> bool:
        return self.state in (GroupState.STABLE, GroupState.EMPTY)

    def protocol_of(self, member_id: str) -> GroupKind:
        return self.KIND

    def subscribed_topics(self) -> Container[str]:
        """As of the current generation."""
        return topics_in(self.subscriptions) if self.protocol_type == CONSUMER_PROTOCOL else ()

    def assignment_of(self, member_id: str) -> list[tuple[str, list[int]]]:
        return partitions_in(self.members[member_id].assignment) if self.protocol_type == CONSUMER_PROTOCOL else []

    def timer(self, kind: TimerKind, member_id: str = "") -> Timer:
        return Timer(kind, self.group_id, member_id)

    def enter(self, state: GroupState, wall_ms: int) -> None:
        self.state = state
        self.state_changed_wall_ms = wall_ms

    def static_member(self, instance_id: str | None) -> Member | None:
        if instance_id is None:
            return None
        return next((member for member in self.members.values() if member.instance_id == instance_id), None)

    def identify(self, member_id: str, instance_id: str | None) -> Member:
        """The member that a request speaks for. Raises KafkaError if there is none."""
        member = self.members.get(member_id)
        if member is not None and instance_id in (None, member.instance_id):
            return member
        if self.static_member(instance_id) is not None:
            raise KafkaError(ErrorCode.FENCED_INSTANCE_ID)
        raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)

    def identify_in_generation(self, member_id: str, instance_id: str | None, generation: int) -> Member:
        member = self.identify(member_id, instance_id)
        if generation != self.generation:
            raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def all_speak(self, protocol_name: str) -> bool:
        return all(protocol_name in member.protocols for member in self.members.values())

    def elect_protocol(self) -> str:
        """Each member votes for its favourite among the protocols that all speak. The oldest vote breaks a tie."""
        voters = list(self.members.values())
        shared = {name for name in voters[0].protocols if self.all_speak(name)}
        votes = Counter(next(name for name in voter.protocols if name in shared) for voter in voters)
        return votes.most_common(1)[0][0]

    def subscription_of(self, member: Member) -> bytes:
        return member.protocols[self.protocol_name or ""]

    def to_record(self) -> GroupRecord:
        members = [
            MemberMetadata(
                member_id=member.member_id,
                group_instance_id=member.instance_id,
                client_id=member.client_id,
                client_host=member.client_host,
                rebalance_timeout=member.rebalance_timeout_ms,
                session_timeout=member.session_timeout_ms,
                subscription=self.subscription_of(member),
                assignment=member.assignment,
            )
            for member in self.members.values()
        ]
        value = GroupMetadataValue(
            protocol_type=self.protocol_type or "",
            generation=self.generation,
            protocol=self.protocol_name,
            leader=self.leader_id,
            current_state_timestamp=self.state_changed_wall_ms,
            members=members,
        )
        return GroupRecord(GroupMetadataKey(self.group_id), value)

    def apply(self, value: GroupMetadataValue) -> None:
        self.enter(GroupState.STABLE if value.members else GroupState.EMPTY, value.current_state_timestamp)
        self.generation = value.generation
        self.protocol_type = value.protocol_type or None
        self.protocol_name = value.protocol
        self.leader_id = value.leader
        self.members = {stored.member_id: self._restore(stored) for stored in value.members}
        self.subscriptions = tuple(stored.subscription for stored in value.members)

    def _restore(self, stored: MemberMetadata) -> Member:
        # The record holds the chosen protocol alone, so a live member keeps its other ones.
        live = self.members.get(stored.member_id)
        return Member(
            member_id=stored.member_id,
            instance_id=stored.group_instance_id,
            client_id=stored.client_id,
            client_host=stored.client_host,
            session_timeout_ms=stored.session_timeout,
            rebalance_timeout_ms=stored.rebalance_timeout,
            protocols=(live.protocols if live else {}) | {self.protocol_name or "": stored.subscription},
            assignment=stored.assignment,
            owes_sync=live is not None and live.owes_sync,
        )
