"""Turns a message's declaration into its reader and writer.

Each is compiled on first use, for one version, into a single flat function, as `dataclasses` compiles `__init__`.
`layout` works out what a version holds; `reading` and `writing` turn that into source.
"""

from typing import TypeVar

from kbroker_protocol.codec.reading import reader
from kbroker_protocol.codec.writing import Chunk, writer
from kbroker_protocol.schema import Message

__all__ = ["Chunk", "decode", "encode", "reader", "writer"]

MessageT = TypeVar("MessageT", bound=Message)


def encode(message: Message, version: int) -> bytes:
    return b"".join(map(bytes, writer(type(message), version)(message)))


def decode(message_type: type[MessageT], data: bytes | bytearray | memoryview, version: int) -> MessageT:
    """Raises MalformedRequest. Bytes after the message are ignored, as Kafka ignores them."""
    return reader(message_type, version)(memoryview(data), 0, len(data))
