"""The records of `__consumer_offsets`, against bytes that Apache Kafka 4.4 wrote there."""

import pytest
from msgspec.structs import replace

from kbroker.groups.consumer.group import ConsumerGroup
from kbroker.groups.consumer.member import NO_METADATA
from kbroker.groups.epochs.member import CurrentAssignment, MemberState
from kbroker.groups.kinds import decode_record
from kbroker.groups.records import GroupRecord, encode_record
from kbroker.groups.streams.group import StreamsGroup
from kbroker.groups.streams.tasks import Role, Task
from kbroker.groups.streams.topology import Topology
from kbroker_protocol.messages.group_records import (
    GroupMetadataKey,
    GroupMetadataValue,
    MemberMetadata,
    OffsetCommitKey,
    OffsetCommitValue,
)
from kbroker_protocol.messages.streams_group_records import StreamsGroupTopologyKey
from tests.groups.streams import counting

OFFSET_KEY, OFFSET_KEY_HEX = OffsetCommitKey("gd-fmt", "gd-t2", 0), "0001000667642d666d74000567642d743200000000"
GROUP_KEY, GROUP_KEY_HEX = GroupMetadataKey("gd-fmt"), "0002000667642d666d74"
MEMBER_ID = "a-eb75304d-94d4-417e-8004-0b9338cd87c1"
MEMBER = MemberMetadata(MEMBER_ID, "a", "a", "/127.0.0.1", 250_000, 100_000, b"a", b"a")
TOPIC_ID = bytes.fromhex("4407c23732874669bc6509a79629e471")

STREAMS, STANDBY = StreamsGroup("g", topics=None), Task("1", 1, Role.STANDBY)
CONSUMERS, READ_ID = ConsumerGroup("fm2f", offered_assignors=[]), bytes.fromhex("1897e79dedde4cddb70c1dbfeca4c555")
PROFILE = replace(
    NO_METADATA,
    client_id="wire",
    client_host="/127.0.0.1",
    subscribed_topic_names=["fm2f"],
    rebalance_timeout_ms=20_000,
)

WRITTEN_BY_KAFKA = {
    "offset": (
        GroupRecord(OFFSET_KEY, OffsetCommitValue(42, 3, "note", 1798233349474, topic_id=TOPIC_ID)),
        OFFSET_KEY_HEX,
        "0004000000000000002a00000003056e6f7465000001a2af0f5d620100104407c23732874669bc6509a79629e471",
    ),
    "offset with its own retention": (
        GroupRecord(OFFSET_KEY, OffsetCommitValue(42, -1, "note", 1798233349480, 1798233409480)),
        OFFSET_KEY_HEX,
        "0001000000000000002a00046e6f7465000001a2af0f5d68000001a2af1047c8",
    ),
    "deleted offset": (GroupRecord(OFFSET_KEY, None), OFFSET_KEY_HEX, None),
    "stable group": (
        GroupRecord(GROUP_KEY, GroupMetadataValue("consumer", 1, "range", MEMBER_ID, 1798233304049, [MEMBER])),
        GROUP_KEY_HEX,
        f"00030008636f6e73756d657200000001000572616e67650026{MEMBER_ID.encode().hex()}000001a2af0eabf100000001"
        f"0026{MEMBER_ID.encode().hex()}000161000161000a2f3132372e302e302e310003d090000186a000000001610000000161",
    ),
    "empty group": (
        GroupRecord(GROUP_KEY, GroupMetadataValue("consumer", 2, None, None, 1798233304386)),
        GROUP_KEY_HEX,
        "00030008636f6e73756d657200000002ffffffff000001a2af0ead4200000000",
    ),
    "group epoch": (
        CONSUMERS.epoch_record(2, 3189675614906816994),
        "00030004666d3266",
        "0000000000020100082c440112773f19e2",
    ),
    "member": (
        CONSUMERS.metadata_record("b", PROFILE),
        "00050004666d3266000162",
        "0000000005776972650b2f3132372e302e302e310205666d32660100004e200001000100",
    ),
    "assignment epoch": (
        CONSUMERS.assignment_record(2, 1798278000811),
        "00060004666d3266",
        "000000000002010008000001a2b1b8b0ab",
    ),
    "target": (
        CONSUMERS.target_record("b", [(READ_ID, 1)]),
        "00070004666d3266000162",
        f"000002{READ_ID.hex()}02000000010000",
    ),
    "member in the middle of a revocation": (
        CONSUMERS.current_record(
            "a", CurrentAssignment(2, 2, MemberState.REVOKING, {(READ_ID, 0): 2}, {(READ_ID, 1): 2})
        ),
        "00080004666d3266000161",
        f"000000000002000000020102{READ_ID.hex()}0200000000010005020000000202{READ_ID.hex()}0200000001010005020000000200",
    ),
    "topology": (
        GroupRecord(StreamsGroupTopologyKey("g"), Topology.checked(counting("o", "r-")).value),
        "0017000167",
        "00000000000003023002026f0101020e722d7265706172746974696f6e01010002310101020c722d6368616e67656c6f670000000000"
        "00020f636c65616e75702e706f6c69637908636f6d70616374000001020e722d7265706172746974696f6e0000000000000100010000",
    ),
    "target tasks": (
        STREAMS.target_record("a", [Task("0", 0), Task("1", 0), STANDBY]),
        "0015000167000161",
        "000003023002000000000002310200000000000202310200000001000100",
    ),
    "tasks being revoked": (
        STREAMS.current_record(
            "a",
            CurrentAssignment(
                2,
                2,
                MemberState.REVOKING,
                {Task("0", 0): 2, Task("1", 0): 2, STANDBY: 0},
                {Task("0", 1): 2, Task("1", 1): 2},
            ),
        ),
        "0016000167000161",
        "000000000002000000020203023002000000000100050200000002023102000000000100050200000002020231020000000100010302"
        "3002000000010100050200000002023102000000010100050200000002010100",
    ),
}


@pytest.mark.parametrize(("record", "key_hex", "value_hex"), WRITTEN_BY_KAFKA.values(), ids=WRITTEN_BY_KAFKA)
def test_records_are_written_and_read_byte_for_byte_as_kafka_does(record, key_hex, value_hex):
    stored = bytes.fromhex(key_hex), value_hex and bytes.fromhex(value_hex)
    assert encode_record(record) == stored
    assert decode_record(*stored) == record
