"""Offsets committed in a transaction: hidden until its marker, and the same after a restart."""

import pytest

from kbroker.groups.events import OffsetsCommitted
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestTopic
from kbroker_protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)
from tests.groups.members import GROUP, Member, form_group
from tests.groups.offsets import commit_alone, committed, group_ids
from tests.support.transactions import WireProducer
from tests.support.waiting import wait_until

UNSTABLE = ErrorCode.UNSTABLE_OFFSET_COMMIT, -1


@pytest.fixture(autouse=True)
def orders(wire):
    wire.create_topic("orders")


@pytest.fixture
def producer(wire):
    return WireProducer(wire, version_2=True).start()


def send_offset(producer, offset, version=5, **member):
    topics = [TxnOffsetCommitRequestTopic("orders", partitions=[TxnOffsetCommitRequestPartition(0, offset)])]
    request = TxnOffsetCommitRequest(
        producer.transactional_id, GROUP, producer.id, producer.epoch, topics=topics, **member
    )
    return producer.wire.call(request, version).topics[0].partitions[0].error_code


def stable(wire):
    request = OffsetFetchRequest(GROUP, [OffsetFetchRequestTopic("orders", [0])], require_stable=True)
    found = wire.call(request, 7).topics[0].partitions[0]
    return found.error_code, found.committed_offset


@pytest.mark.parametrize("version", range(6))
@pytest.mark.parametrize(("commits", "outcome"), [(True, 2), (False, 1)])
def test_an_offset_waits_for_its_marker_even_through_a_crash(broker, wire, version, commits, outcome):
    commit_alone(wire, "orders", 1)
    producer = WireProducer(wire, version_2=version == 5).start()
    assert version == 5 or producer.add_offsets(GROUP) == ErrorCode.NONE
    assert send_offset(producer, 2, version) == ErrorCode.NONE
    assert (committed(wire), stable(wire)) == ({"orders": 1}, UNSTABLE)
    wire = producer.wire = broker.restart(crash=True)
    assert (committed(wire), stable(wire)) == ({"orders": 1}, UNSTABLE)
    assert producer.end(commits) == ErrorCode.NONE
    assert stable(wire) == stable(broker.restart()) == (ErrorCode.NONE, outcome)


def test_a_later_plain_commit_outranks_a_transaction_that_ends_after_it(broker, wire, producer):
    send_offset(producer, 1)
    commit_alone(wire, "orders", 2)
    assert stable(wire) == UNSTABLE
    producer.commit()
    assert committed(wire) == committed(broker.restart()) == {"orders": 2}


@pytest.mark.parametrize(("later_commits", "outcome"), [(True, 2), (False, 1)])
def test_of_two_transactions_the_later_offset_wins_whichever_ends_last(broker, wire, producer, later_commits, outcome):
    later = WireProducer(wire, version_2=True).start()
    send_offset(producer, 1)
    send_offset(later, 2)
    later.end(later_commits)
    producer.commit()
    assert committed(wire) == committed(broker.restart()) == {"orders": outcome}


@pytest.mark.parametrize("deletion", [DeleteGroupsRequest([GROUP]), DeleteTopicsRequest(topic_names=["orders"])])
def test_a_commit_does_not_bring_back_what_was_deleted_while_it_was_pending(broker, wire, producer, deletion):
    send_offset(producer, 1)
    wire.call(deletion, 2)
    assert stable(wire) == (ErrorCode.NONE, -1)
    assert producer.commit() == ErrorCode.NONE
    assert committed(wire) == committed(broker.restart()) == {}


def test_a_group_with_only_pending_offsets_does_not_expire(broker, wire, producer):
    send_offset(producer, 1)
    broker.run(broker.server.cluster.groups.expire)
    assert group_ids(wire) == [GROUP]


def test_offsets_are_announced_when_their_transaction_commits(broker, producer):
    heard = []
    broker.server.events.subscribe(OffsetsCommitted, heard.append)
    send_offset(producer, 1)
    assert heard == []
    producer.commit()
    assert heard == [OffsetsCommitted(GROUP, (("orders", 0, 1),), api_version=None)]


@pytest.mark.parametrize(("version", "code"), [(3, ErrorCode.INVALID_TXN_STATE), (4, ErrorCode.TRANSACTION_ABORTABLE)])
def test_offsets_outside_the_transaction_are_refused(wire, version, code):
    assert send_offset(WireProducer(wire).start(), 1, version) == code
    assert stable(wire) == (ErrorCode.NONE, -1)


def test_a_fenced_producer_is_refused_and_its_pending_offsets_are_dropped(wire, producer):
    send_offset(producer, 1)
    WireProducer(wire, producer.transactional_id).start()
    assert send_offset(producer, 2) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert stable(wire) == (ErrorCode.NONE, -1)


def test_a_producer_that_names_a_member_must_name_a_current_one(broker, producer):
    assert send_offset(producer, 1, generation_id_or_member_epoch=1) == ErrorCode.ILLEGAL_GENERATION
    [a] = form_group(Member(broker, "a"))
    assert send_offset(producer, 1, generation_id_or_member_epoch=0, member_id=a.id) == ErrorCode.ILLEGAL_GENERATION
    assert send_offset(producer, 1, generation_id_or_member_epoch=1, member_id="b") == ErrorCode.UNKNOWN_MEMBER_ID
    assert send_offset(producer, 1, generation_id_or_member_epoch=1, member_id=a.id) == ErrorCode.NONE
    assert send_offset(producer, 1) == ErrorCode.NONE


@pytest.mark.parametrize("settings", [{"transaction.partition.verification.enable": False}])
def test_offsets_of_no_producer_are_refused_even_without_verification(wire):
    assert send_offset(WireProducer(wire), 1, version=3) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    assert stable(wire) == (ErrorCode.NONE, -1)


@pytest.mark.parametrize(("commits", "outcome"), [(True, 3), (False, 1)])
def test_a_pending_offset_outlasts_compaction_and_a_crash(broker, wire, producer, commits, outcome):
    def compact_and_crash():
        topics = broker.server.cluster.topics
        journals = [topics.get(name).partitions[0].leader for name in ("__consumer_offsets", "__transaction_state")]
        for journal in journals:
            broker.run(journal.roll)
        broker.advance(16_000)
        wait_until(lambda: all(each.log.cleaner_offset == each.last_stable_offset for each in journals), "compaction")
        producer.wire = broker.restart(crash=True)

    for offset, end in ((1, producer.commit), (2, producer.abort)):
        assert [send_offset(producer, offset), end()] == [ErrorCode.NONE] * 2
    send_offset(producer, 3)
    compact_and_crash()
    assert stable(producer.wire) == UNSTABLE
    assert producer.end(commits) == ErrorCode.NONE
    compact_and_crash()
    assert stable(producer.wire) == (ErrorCode.NONE, outcome)
