import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.messages.offset_for_leader_epoch import (
    OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition,
    OffsetForLeaderTopic,
)
from tests.support.batches import batch_of


@pytest.fixture(autouse=True)
def _orders(wire):
    wire.create_topic("orders")
    for timestamp_ms in (100, 300, 200):
        wire.produce("orders", batch_of(b"a", b"b", timestamp_ms=timestamp_ms))


def test_each_kind_of_timestamp_finds_its_offset(wire):
    expected = {
        -1: (6, -1),
        -2: (0, -1),
        -3: (3, 301),
        -4: (0, -1),
        -5: (-1, -1),
        -6: (-1, -1),
        0: (0, 100),
        101: (1, 101),
        150: (2, 300),  # the first in offset order, not the nearest in time
        302: (-1, -1),
    }
    found = {timestamp: wire.list_offset("orders", timestamp) for timestamp in expected}
    assert {timestamp: (answer.offset, answer.timestamp) for timestamp, answer in found.items()} == expected
    assert {answer.error_code for answer in found.values()} == {ErrorCode.NONE}


@pytest.mark.parametrize(("timestamp", "version"), [(-3, 6), (-4, 7), (-7, 11)])
def test_a_marker_that_the_version_lacks_is_unsupported(wire, timestamp, version):
    assert wire.list_offset("orders", timestamp, version=version).error_code == ErrorCode.UNSUPPORTED_VERSION


def test_a_partition_named_twice_is_refused(wire):
    request = ListOffsetsRequest(topics=[ListOffsetsTopic("orders", [ListOffsetsPartition(0)] * 2)])
    assert {answer.error_code for answer in wire.call(request).topics[0].partitions} == {ErrorCode.INVALID_REQUEST}


def test_only_the_current_epoch_has_an_end_offset(wire):
    wanted = [OffsetForLeaderPartition(0, -1, 0), OffsetForLeaderPartition(0, -1, 1), OffsetForLeaderPartition(0, 1, 0)]
    [topic] = wire.call(OffsetForLeaderEpochRequest(topics=[OffsetForLeaderTopic("orders", wanted)])).topics
    assert [(end.error_code, end.leader_epoch, end.end_offset) for end in topic.partitions] == [
        (ErrorCode.NONE, 0, 6),
        (ErrorCode.NONE, -1, -1),
        (ErrorCode.UNKNOWN_LEADER_EPOCH, -1, -1),
    ]


def test_the_reply_names_each_partition_once_and_no_topic_without_one(wire):
    twice = ListOffsetsTopic("orders", [ListOffsetsPartition(0, timestamp=-1)] * 2)
    [topic] = wire.call(ListOffsetsRequest(-1, topics=[twice, ListOffsetsTopic("other")])).topics
    assert [answer.error_code for answer in topic.partitions] == [ErrorCode.INVALID_REQUEST]
