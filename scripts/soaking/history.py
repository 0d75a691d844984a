"""What the clients did and were told, and what the logs held in the end."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

PLAIN, TRANSACTIONAL, COMPACTED, EXPIRING, COPIED = "plain", "transactional", "compacted", "expiring", "copied"
CONSUMED_TOPICS = [PLAIN, TRANSACTIONAL]
PARTITION_COUNT = 3
RETENTION_S = 10


class Place(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


class Outcome(Enum):
    ACKNOWLEDGED = auto()
    """Of a transaction's write: its commit was."""
    ABORTED = auto()
    UNKNOWN = auto()


class Write(Struct, gc=False):
    writer: str
    number: int
    """Rises with each write of this writer."""
    place: Place
    sent_s: float
    key: bytes | None = None
    """No two writers share a key."""
    is_tombstone: bool = False
    transaction: int | None = None
    outcome: Outcome = Outcome.UNKNOWN
    offset: int | None = None
    """If the broker named one."""

    @property
    def label(self) -> str:
        """What its record is known by."""
        return f"{self.writer}:{self.number}"


class Assigned(Struct, gc=False):
    member: str
    place: Place


class Delivered(Struct, gc=False):
    member: str
    place: Place
    offset: int
    label: str


class Committed(Struct, gc=False):
    """The broker acknowledged that the group is done with all that lies below this offset."""

    place: Place
    offset: int


class Accepted(Struct, gc=False):
    """The broker acknowledged that a share group is done with this record."""

    place: Place
    offset: int


GroupEvent = Assigned | Delivered | Committed | Accepted


class Log(Struct):
    start_offset: int = 0
    labels: dict[int, str] = {}
    """By offset, in order, as a read_committed consumer sees them."""


class History(Struct):
    writes: list[Write] = []
    groups: dict[str, list[GroupEvent]] = {}
    """Each group's events, in the order in which they happened."""
    logs: dict[Place, Log] = {}
    cleanup_ended_s: float = 0
    """No retention or compaction ran after this time."""
