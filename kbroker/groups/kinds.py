"""The kinds of group. This is the one place that imports them, each on first use, since start-up time counts."""

from functools import cache
from typing import Any

from kbroker.groups.group import GroupRules
from kbroker.groups.records import KIND_OF_RECORD_TYPE, PREFIX, GroupKind, GroupRecord
from kbroker_protocol import codec
from kbroker_protocol.schema import CoordinatorKey, Message


def load_rules(kind: GroupKind) -> type[GroupRules[Any]]:
    match kind:
        case GroupKind.CLASSIC:
            from kbroker.groups.classic.rules import ClassicRules

            return ClassicRules
        case GroupKind.CONSUMER:
            from kbroker.groups.migration.rules import MixedRules

            return MixedRules
        case GroupKind.SHARE:
            from kbroker.groups.share.rules import ShareRules

            return ShareRules
        case GroupKind.STREAMS:
            from kbroker.groups.streams.rules import StreamsRules

            return StreamsRules


def decode_record(key: bytes, value: bytes | None) -> GroupRecord:
    key_type, value_type = _format_of(PREFIX.unpack_from(key)[0])
    decoded_key = codec.decode(key_type, key[PREFIX.size :], 0)
    if value is None:
        return GroupRecord(decoded_key, None)
    return GroupRecord(decoded_key, codec.decode(value_type, value[PREFIX.size :], PREFIX.unpack_from(value)[0]))


@cache
def _format_of(record_type: int) -> tuple[type[CoordinatorKey], type[Message]]:
    declared = vars(load_rules(KIND_OF_RECORD_TYPE[record_type]).RECORDS)
    names = {getattr(each, "RECORD_TYPE", None): name for name, each in declared.items()}
    return declared[names[record_type]], declared[names[record_type].removesuffix("Key") + "Value"]
