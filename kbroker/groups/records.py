"""The records of `__consumer_offsets`, in Kafka's formats.

A key starts with its int16 record type and a value with its int16 version. A null value deletes the key.
"""

import enum
import struct
from typing import NamedTuple

from kbroker_protocol import codec
from kbroker_protocol.messages.group_records import GroupMetadataValue, OffsetCommitValue
from kbroker_protocol.schema import CoordinatorKey, Message

NO_EXPIRY = -1

PREFIX = struct.Struct(">h")


class GroupKind(enum.StrEnum):
    """The values are Kafka's names for the types of group."""

    CLASSIC = "classic"
    CONSUMER = "consumer"
    SHARE = "share"
    STREAMS = "streams"


KIND_OF_RECORD_TYPE = {
    **dict.fromkeys((1, 2), GroupKind.CLASSIC),
    **dict.fromkeys((3, 5, 6, 7, 8, 16), GroupKind.CONSUMER),
    **dict.fromkeys((10, 11, 14), GroupKind.SHARE),
    **dict.fromkeys((17, 19, 20, 21, 22, 23), GroupKind.STREAMS),
}
DEFAULT_KIND = GroupKind.CLASSIC
"""Of a group that only keeps offsets, as in Kafka."""


class GroupRecord(NamedTuple):
    key: CoordinatorKey
    value: Message | None


def encode_record(record: GroupRecord) -> tuple[bytes, bytes | None]:
    key = PREFIX.pack(record.key.RECORD_TYPE) + codec.encode(record.key, 0)
    if record.value is None:
        return key, None
    version = _version_for(record.value)
    return key, PREFIX.pack(version) + codec.encode(record.value, version)


def group_id_in(key: CoordinatorKey) -> str:
    """Every key begins with it, under one name or another."""
    group_id: str = getattr(key, key.__struct_fields__[0])
    return group_id


def _version_for(value: Message) -> int:
    if isinstance(value, OffsetCommitValue):
        # Only version 1 has room for a client's own retention time, and only version 4 for the topic id.
        return 4 if value.expire_timestamp == NO_EXPIRY else 1
    return 3 if isinstance(value, GroupMetadataValue) else 0
