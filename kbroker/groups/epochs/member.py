"""A member: what it asked for, what it is meant to have, and what it has."""

import enum
from collections.abc import Mapping
from typing import Generic, Protocol, TypeVar

import msgspec

JOINING_EPOCH = 0
LEAVING_EPOCH = -1
AWAY_EPOCH = -2
"""A static member has left, and its units wait for its successor."""
UNCHANGED_TIMEOUT = -1


class Metadata(Protocol):
    instance_id: str | None
    client_id: str
    client_host: str
    rebalance_timeout_ms: int


MetadataT = TypeVar("MetadataT", bound=Metadata)
UnitT = TypeVar("UnitT")


class MemberState(enum.IntEnum):
    """The values are those of Kafka's consumer groups."""

    STABLE = 0
    REVOKING = 1
    AWAITING_RELEASE = 2


class CurrentAssignment(msgspec.Struct, Generic[UnitT], frozen=True):
    """Each unit comes with the epoch in which the member was given it."""

    epoch: int = JOINING_EPOCH
    previous_epoch: int = LEAVING_EPOCH
    state: MemberState = MemberState.STABLE
    assigned: Mapping[UnitT, int] = {}
    revoking: Mapping[UnitT, int] = {}

    @property
    def held(self) -> dict[UnitT, int]:
        return {**self.assigned, **self.revoking}

    def is_stable_in(self, epoch: int) -> bool:
        return self.state is MemberState.STABLE and self.epoch == epoch


class EpochMember(msgspec.Struct, Generic[MetadataT, UnitT]):
    member_id: str
    metadata: MetadataT
    target: frozenset[UnitT] = frozenset()
    current: CurrentAssignment[UnitT] = CurrentAssignment()

    @property
    def is_classic(self) -> bool:
        """Whether it speaks the classic protocol, as a member of a consumer group may."""
        return False

    @property
    def instance_id(self) -> str | None:
        return self.metadata.instance_id

    @property
    def client_id(self) -> str:
        return self.metadata.client_id

    @property
    def client_host(self) -> str:
        return self.metadata.client_host
