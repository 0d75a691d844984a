"""The vocabulary of message declarations: wire types, and the versions in which a field exists."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Generic, Protocol, TypeVar

import msgspec

NEVER = 32767
"""A version that no message reaches."""

ZERO_UUID = bytes(16)

MAX_STRING_BYTES = 32767


class Fixed(msgspec.Struct, frozen=True):
    """Marks a value of fixed width, by its `struct` format."""

    format: str


class Wire(msgspec.Struct, frozen=True):
    """Where a field appears. Outside its versions it is not written, and is read as its default."""

    since: int = 0
    until: int = NEVER
    tag: int | None = None
    # For a field typed `| None`. In its other versions None is written as empty.
    null_since: int = 0
    null_until: int = NEVER


MIN_SENDFILE_BYTES = 32 * 1024  # below this, a copy of records costs less than the extra system calls


class RecordSource(Protocol):
    """Record batches that are still on disk, and may be sent from there."""

    def __len__(self) -> int: ...

    def __bytes__(self) -> bytes: ...

    def read_from(self, skip_bytes: int, max_bytes: int | None = None, /) -> bytes: ...

    def send_to(self, socket_fd: int, skip_bytes: int = 0, /) -> int: ...

    def pin(self, on_cut: Callable[[str], None], /) -> None:
        """Keeps them readable in later turns of the loop, until `unpin` or until `on_cut` is told why not."""

    def unpin(self) -> None: ...


class Borrowed:
    """Marks bytes that the codec never copies: the reader gives a view of its input."""


Bool = Annotated[bool, Fixed("?")]
Int8 = Annotated[int, Fixed("b")]
Int16 = Annotated[int, Fixed("h")]
Uint16 = Annotated[int, Fixed("H")]
Int32 = Annotated[int, Fixed("i")]
Int64 = Annotated[int, Fixed("q")]
Float64 = Annotated[float, Fixed("d")]
Uuid = Annotated[bytes, Fixed("16s")]
ProducedRecords = Annotated[bytes | bytearray | memoryview, Borrowed]
FetchedRecords = Annotated[bytes | memoryview | RecordSource, Borrowed]


class Struct(msgspec.Struct, gc=False):
    """A group of fields, in wire order. Messages are trees, so the cycle collector can ignore them."""


class Message(Struct):
    """A structure that is encoded on its own, in one of several versions."""

    VERSIONS: ClassVar[range]
    FLEXIBLE_SINCE: ClassVar[int] = NEVER


ResponseT = TypeVar("ResponseT", bound=Message)


class Request(Message, Generic[ResponseT]):
    API_KEY: ClassVar[int]
    RESPONSE: ClassVar[type[Message]]


class CoordinatorKey(Message):
    """The key of a record in an internal topic. On disk it follows its int16 record type."""

    RECORD_TYPE: ClassVar[int]
