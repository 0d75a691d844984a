"""OffsetCommit and OffsetFetch, on the wire."""

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitRequestTopic
from kbroker_protocol.messages.offset_commit import OffsetCommitRequestPartition as Commit
from kbroker_protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchRequestTopic,
    OffsetFetchRequestTopics,
)
from tests.groups.members import GROUP, Member, form_group, join_together

NOTHING = (-1, -1, "")


@pytest.fixture(autouse=True)
def topics(wire):
    wire.create_topic("orders", 2)
    wire.create_topic("refunds")


def commit(wire, topics, version=9, group=GROUP, **fields):
    asked = [OffsetCommitRequestTopic(name, partitions=partitions) for name, partitions in topics.items()]
    response = wire.call(OffsetCommitRequest(group, topics=asked, **fields), version)
    return [(t.name, p.partition_index, p.error_code) for t in response.topics for p in t.partitions]


def fetch(wire, topics=None, version=9, group=GROUP):
    layout = OffsetFetchRequestTopics if version >= 8 else OffsetFetchRequestTopic
    asked = topics and [layout(name, partition_indexes=indexes) for name, indexes in topics.items()]
    response = wire.call(OffsetFetchRequest(group, asked, [OffsetFetchRequestGroup(group, topics=asked)]), version)
    answer = response.groups[0] if version >= 8 else response
    found = {(t.name, p.partition_index): p for t in answer.topics for p in t.partitions}
    assert not any(each.error_code for each in (answer, *found.values()))
    return {place: (p.committed_offset, p.committed_leader_epoch, p.metadata) for place, p in found.items()}


@pytest.mark.parametrize("version", range(10))
def test_an_offset_reads_back_as_given_in_every_version_and_after_a_restart(broker, wire, version):
    given = Commit(1, 42, committed_leader_epoch=3, committed_metadata="naïve")
    assert commit(wire, {"orders": [given]}, version) == [("orders", 1, ErrorCode.NONE)]
    expected = {("orders", 1): (42, 3 if version >= 6 else -1, "naïve"), ("orders", 0): NOTHING, ("absent", 0): NOTHING}
    asked = {"orders": [1, 0], "absent": [0]}
    assert fetch(wire, asked, version) == expected
    assert fetch(broker.restart(crash=True), asked, version) == expected


@pytest.mark.parametrize("version", [2, 7, 8])
def test_null_topics_means_every_commit_and_no_topics_means_none(wire, version):
    commit(wire, {"orders": [Commit(1, 5, committed_metadata=None)], "refunds": [Commit(0, 6)]})
    assert fetch(wire, None, version) == {("orders", 1): (5, -1, ""), ("refunds", 0): (6, -1, "")}
    assert fetch(wire, [], version) == fetch(wire, None, version, group="absent") == {}


def test_one_fetch_reads_several_groups_and_the_empty_group_id_is_one(wire):
    commit(wire, {"orders": [Commit(0, 1)]}, group="")
    commit(wire, {"orders": [Commit(0, 2)]}, group="other")
    request = OffsetFetchRequest(groups=[OffsetFetchRequestGroup(name, topics=None) for name in ("other", "")])
    found = [(group.group_id, group.topics[0].partitions[0].committed_offset) for group in wire.call(request).groups]
    assert found == [("other", 2), ("", 1)]


def test_partitions_that_do_not_exist_fail_alone_and_are_listed_first(wire):
    asked = {"refunds": [Commit(0, 1)], "orders": [Commit(0, 2), Commit(2, 3), Commit(-1, 4)], "absent": [Commit(0, 5)]}
    assert commit(wire, asked) == [
        ("orders", 2, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ("orders", -1, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ("orders", 0, ErrorCode.NONE),
        ("absent", 0, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ("refunds", 0, ErrorCode.NONE),
    ]
    assert fetch(wire).keys() == {("orders", 0), ("refunds", 0)}


@pytest.mark.parametrize("longest", ["x" * 4096, "é" * 4096, "😀" * 2048], ids=["ascii", "accented", "astral"])
def test_metadata_is_limited_in_utf16_units(wire, longest):
    asked = [Commit(0, 1, committed_metadata=longest), Commit(1, 1, committed_metadata=longest + "x")]
    assert [code for *_, code in commit(wire, {"orders": asked})] == [0, ErrorCode.OFFSET_METADATA_TOO_LARGE]
    assert fetch(wire) == {("orders", 0): (1, -1, longest)}


@pytest.mark.parametrize("retention_ms", [60_000, 2**63 - 1])
def test_a_commit_with_its_own_retention_time_outlasts_a_restart(broker, wire, retention_ms):
    commit(wire, {"orders": [Commit(0, 1)]}, 4, retention_time_ms=retention_ms)
    assert fetch(broker.restart()) == {("orders", 0): (1, -1, "")}


@pytest.mark.parametrize(("version", "code"), [(8, ErrorCode.ILLEGAL_GENERATION), (9, ErrorCode.GROUP_ID_NOT_FOUND)])
def test_a_generation_of_a_group_that_does_not_exist_is_refused(wire, version, code):
    assert commit(wire, {"orders": [Commit(0, 1)]}, version, generation_id_or_member_epoch=0) == [("orders", 0, code)]


def test_a_commit_creates_its_group_even_if_every_partition_is_refused(wire):
    commit(wire, {"orders": [Commit(0, 1, committed_metadata="x" * 4097)]})
    refusal = commit(wire, {"orders": [Commit(0, 1)]}, generation_id_or_member_epoch=0)
    assert refusal == [("orders", 0, ErrorCode.UNKNOWN_MEMBER_ID)]


def test_an_outsider_may_commit_only_while_the_group_is_empty(broker, wire):
    [member] = form_group(Member(broker, "a"))
    assert commit(wire, {"orders": [Commit(0, 1)]}) == [("orders", 0, ErrorCode.UNKNOWN_MEMBER_ID)]
    member.leave()
    assert commit(wire, {"orders": [Commit(0, 1)]}) == [("orders", 0, ErrorCode.NONE)]


def test_a_member_commits_while_joins_are_collected_but_not_while_the_assignment_is_awaited(broker, wire):
    a, b = join_together(Member(broker, "a"), Member(broker, "b"))
    assert b.commit("orders", 1) == ErrorCode.REBALANCE_IN_PROGRESS
    a.sync([a, b])
    a.begin_join()
    assert b.commit("orders", 2) == ErrorCode.NONE
    b.join()
    stale = {"member_id": b.id, "generation_id_or_member_epoch": b.joined.generation_id - 1}
    assert commit(wire, {"orders": [Commit(0, 3)]}, **stale) == [("orders", 0, ErrorCode.ILLEGAL_GENERATION)]
    assert fetch(wire) == {("orders", 0): (2, -1, "")}


def test_a_topic_made_anew_has_no_offsets(broker, wire):
    commit(wire, {"orders": [Commit(0, 1)], "refunds": [Commit(0, 2)]}, 4, retention_time_ms=60_000)
    wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5)
    wire.create_topic("orders")
    assert fetch(wire) == fetch(broker.restart()) == {("refunds", 0): (2, -1, "")}


def test_the_newest_versions_name_topics_by_id_and_an_unknown_id_fails_alone(wire):
    known, unknown = wire.create_topic("invoices").topic_id, b"no such topic id"
    topics = [OffsetCommitRequestTopic("", each, [Commit(0, 7)]) for each in (known, unknown)]
    answered = wire.call(OffsetCommitRequest(GROUP, topics=topics), 10).topics
    assert {t.topic_id: t.partitions[0].error_code for t in answered} == {known: 0, unknown: ErrorCode.UNKNOWN_TOPIC_ID}
    assert fetch(wire) == {("invoices", 0): (7, -1, "")}

    def fetch_by_id(asked):
        [group] = wire.call(OffsetFetchRequest(groups=[OffsetFetchRequestGroup(GROUP, topics=asked)]), 10).groups
        return {t.topic_id: (p.committed_offset, p.error_code) for t in group.topics for p in t.partitions}

    assert fetch_by_id(None) == {known: (7, ErrorCode.NONE)}
    asked = [OffsetFetchRequestTopics("", each, [0]) for each in (known, unknown)]
    assert fetch_by_id(asked) == {known: (7, ErrorCode.NONE), unknown: (-1, ErrorCode.UNKNOWN_TOPIC_ID)}
