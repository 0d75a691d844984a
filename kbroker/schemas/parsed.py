"""The contract between a format and the rest of the registry. A parsed schema never changes."""

from abc import ABC, abstractmethod
from typing import Any, Self


class ParsedSchema(ABC):
    # The text that is stored, and the one that is stored under `normalize`.
    canonical: str
    normalized: str
    # The name of the record, the title or the first message.
    name: str | None

    def standalone(self, *, normalize: bool) -> str | None:
        """The text with its references written into it, if the format has such a form."""
        return None

    def serialized(self) -> str | None:
        """What `format=serialized` asks for, if the format has such a form."""
        return None

    def check_strictly(self) -> None:
        """Raises InvalidSchema for a fault that is refused only under `normalize`."""
        return

    @abstractmethod
    def cannot_read(self, writer: Self) -> list[str]:
        """The reasons why this schema cannot read all that `writer` can write."""

    @abstractmethod
    def decode(self, payload: bytes) -> tuple[Any, str | None]:
        """The JSON value of the bytes after the id, and the name of its type. Raises CodingError."""

    @abstractmethod
    def encode(self, value: Any, message_name: str | None = None) -> tuple[bytes, bytes]:
        """What follows the id (Protobuf's message indexes), and the data. Raises CodingError."""
