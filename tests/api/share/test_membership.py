"""Joining and leaving share groups, and administering them, on the wire."""

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsRequestTopic,
)
from kbroker_protocol.messages.list_groups import ListedGroup, ListGroupsRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.share_group_describe import ShareGroupDescribeRequest
from tests.support.batches import batch_of
from tests.support.share import ACCEPT, alter_share_offsets, share_offsets


def describe(wire):
    return wire.call(ShareGroupDescribeRequest(["g"])).groups[0]


def commit(wire, group):
    offsets = [OffsetCommitRequestTopic("jobs", partitions=[OffsetCommitRequestPartition(0, 1)])]
    return wire.call(OffsetCommitRequest(group, topics=offsets), 9).topics[0].partitions[0].error_code


def test_members_share_a_lone_partition_and_split_new_ones_which_are_read_from_their_start(wire, join):
    members = join(), join()
    assert [list(member.assignment.values()) for member in members] == [[[0]], [[0]]]
    wire.call(CreatePartitionsRequest([CreatePartitionsTopic("jobs", 2, None)]))
    wire.produce("jobs", batch_of(b"job"), 1)
    for member in members:
        member.heartbeat()
    assert sorted(member.assignment[member.topic_id] for member in members) == [[0], [1]]
    assert share_offsets(wire, "g") == {("jobs", 0): (-1, -1), ("jobs", 1): (0, 1)}
    assert wire.call(ListGroupsRequest()).groups == [ListedGroup("g", "share", "Stable", "share")]


def test_a_silent_member_is_removed_and_the_others_outlast_a_crash(broker, wire, join):
    silent, steady = join(), join()
    broker.advance(30_000)
    steady.heartbeat()
    broker.advance(15_000)
    assert silent.heartbeat().error_code == ErrorCode.UNKNOWN_MEMBER_ID
    before = describe(wire)
    assert [member.member_id for member in before.members] == [steady.member_id]
    wire = broker.restart(crash=True)
    assert describe(wire) == before
    broker.advance(45_000)
    assert describe(wire).group_state == "Empty"


@pytest.mark.parametrize("group_settings", [{"share.assignment.interval.ms": 10_000}])
def test_a_new_assignment_waits_for_the_interval(broker, wire, join):
    member = join()
    wire.call(CreatePartitionsRequest([CreatePartitionsTopic("jobs", 2, None)]))
    assert member.heartbeat().assignment is None
    broker.advance(10_000)
    assert member.heartbeat().assignment.topic_partitions[0].partitions == [0, 1]


@pytest.mark.parametrize("settings", [{"group.share.max.size": 1}])
def test_a_bad_heartbeat_or_the_wrong_protocol_gets_kafkas_code_and_changes_nothing(wire, join):
    member = join()
    before = describe(wire)
    assert commit(wire, "classic") == ErrorCode.NONE
    joining = {"member_epoch": 0, "subscribed_topic_names": ["jobs"]}
    for fields, code in [
        ({"member_epoch": 9}, ErrorCode.FENCED_MEMBER_EPOCH),
        ({"member_id": "stranger"}, ErrorCode.UNKNOWN_MEMBER_ID),
        ({"member_id": "stranger", "member_epoch": -1}, ErrorCode.UNKNOWN_MEMBER_ID),
        ({"member_id": "stranger", **joining}, ErrorCode.GROUP_MAX_SIZE_REACHED),
        ({"group_id": "missing"}, ErrorCode.GROUP_ID_NOT_FOUND),
        ({"group_id": "classic", **joining}, ErrorCode.GROUP_ID_NOT_FOUND),
        ({"group_id": " "}, ErrorCode.INVALID_REQUEST),
        ({"member_epoch": -2}, ErrorCode.INVALID_REQUEST),
        ({"member_epoch": 0}, ErrorCode.INVALID_REQUEST),
    ]:
        assert member.heartbeat(**fields).error_code == code, fields
    assert commit(wire, "g") == ErrorCode.GROUP_ID_NOT_FOUND
    assert alter_share_offsets(wire, "classic", "jobs", {0: 0}).error_code == ErrorCode.GROUP_ID_NOT_FOUND
    assert describe(wire) == before


def test_only_an_empty_group_has_its_offsets_altered_or_deleted(broker, wire, join):
    delete_offsets = DeleteShareGroupOffsetsRequest("g", [DeleteShareGroupOffsetsRequestTopic("jobs")])
    member = join()
    wire.produce("jobs", batch_of(b"a", b"b", b"c"))
    member.acquire()
    member.acknowledge((0, 2, ACCEPT))
    assert alter_share_offsets(wire, "g", "jobs", {0: 1}).error_code == ErrorCode.NON_EMPTY_GROUP
    assert alter_share_offsets(wire, "g", "missing", {0: 1}).error_code == ErrorCode.NON_EMPTY_GROUP
    assert wire.call(delete_offsets).error_code == ErrorCode.NON_EMPTY_GROUP
    assert wire.call(DeleteGroupsRequest(["g"])).results[0].error_code == ErrorCode.NON_EMPTY_GROUP
    member.leave()

    [altered] = alter_share_offsets(wire, "g", "jobs", {0: 1, 5: 1}).responses
    assert [one.error_code for one in altered.partitions] == [ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION]
    assert member.acquire() == [(1, 2, 1)]
    codes = [wire.call(delete_offsets).responses[0].error_code for _ in range(2)]
    assert codes == [ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION]
    assert share_offsets(wire, "g") == {}

    alter_share_offsets(wire, "g", "jobs", {0: 2})
    assert wire.call(DeleteGroupsRequest(["g"])).results[0].error_code == ErrorCode.NONE
    assert share_offsets(wire, "g") == share_offsets(broker.restart(), "g") == {}


def test_altering_the_offsets_of_a_missing_topic_creates_no_group(wire):
    [altered] = alter_share_offsets(wire, "g", "missing", {0: 1}).responses
    assert [one.error_code for one in altered.partitions] == [ErrorCode.UNKNOWN_TOPIC_OR_PARTITION]
    assert wire.call(DeleteGroupsRequest(["g"])).results[0].error_code == ErrorCode.GROUP_ID_NOT_FOUND
