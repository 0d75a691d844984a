"""Avro's numbers and Confluent's message indexes are the same zigzag varints as those inside Kafka's records."""

from kbroker.schemas.errors import CodingError
from kbroker_protocol.varint import read_varlong


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number, and the position after it."""
    try:
        return read_varlong(data, position)
    except IndexError:
        raise CodingError("the data ends too soon") from None
    except ValueError:
        raise CodingError("a number has more than 64 bits") from None
