"""The records of `__consumer_offsets`, in Kafka's formats.

A key starts with its int16 record type and a value with its int16 version. A null value deletes the key.
"""

import struct
from typing import NamedTuple

from kbroker_protocol import codec
from kbroker_protocol.messages.group_records import (
    GroupMetadataKey,
    GroupMetadataValue,
    OffsetCommitKey,
    OffsetCommitValue,
)
from kbroker_protocol.schema import CoordinatorKey, Message

NO_EXPIRY = -1

_PREFIX = struct.Struct(">h")
_FORMATS: dict[int, tuple[type[CoordinatorKey], type[Message]]] = {
    OffsetCommitKey.RECORD_TYPE: (OffsetCommitKey, OffsetCommitValue),
    GroupMetadataKey.RECORD_TYPE: (GroupMetadataKey, GroupMetadataValue),
}


class GroupRecord(NamedTuple):
    key: CoordinatorKey
    value: Message | None


def encode_record(record: GroupRecord) -> tuple[bytes, bytes | None]:
    key = _PREFIX.pack(record.key.RECORD_TYPE) + codec.encode(record.key, 0)
    if record.value is None:
        return key, None
    version = _version_for(record.value)
    return key, _PREFIX.pack(version) + codec.encode(record.value, version)


def decode_record(key: bytes, value: bytes | None) -> GroupRecord:
    key_type, value_type = _FORMATS[_PREFIX.unpack_from(key)[0]]
    decoded_key = codec.decode(key_type, key[_PREFIX.size :], 0)
    if value is None:
        return GroupRecord(decoded_key, None)
    return GroupRecord(decoded_key, codec.decode(value_type, value[_PREFIX.size :], _PREFIX.unpack_from(value)[0]))


def _version_for(value: Message) -> int:
    if isinstance(value, OffsetCommitValue):
        # Only version 1 has room for a client's own retention time, and only version 4 for the topic id.
        return 4 if value.expire_timestamp == NO_EXPIRY else 1
    return 3
