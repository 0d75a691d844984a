"""Records, their locks and share sessions, on the wire. The codes and the counts are those of Apache Kafka 4.4."""

import select
import time

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.share_fetch import FetchPartition, FetchTopic, ForgottenTopic
from kbroker_protocol.records import Record, build_batch
from tests.support.batches import batch_of, values_in
from tests.support.share import (
    ACCEPT,
    CLOSE,
    GAP,
    REJECT,
    RELEASE,
    RENEW,
    ShareMember,
    acquired_in,
    configure_group,
    share_offsets,
)
from tests.support.transactions import WireProducer

LOCK_MS = 30_000
LONG_MS = 600_000


def produce(wire, *sizes, partition=0):
    for size in sizes:
        assert not wire.produce("jobs", batch_of(*[b"job"] * size), partition).error_code


def standing(wire):
    return share_offsets(wire, "g")["jobs", 0]


def test_members_get_different_records_and_only_released_ones_come_back(wire, join):
    first, second = join(), join()
    produce(wire, 5, 5, 5)
    assert first.acquire(max_records=3) == [(0, 4, 1)]
    assert second.acquire(max_records=2, share_acquire_mode=1) == [(5, 6, 1)]
    assert first.acknowledge((0, 4, ACCEPT, RELEASE, ACCEPT, REJECT, GAP)) == ErrorCode.NONE
    assert standing(wire) == (1, 11)
    assert second.acquire((5, 6, ACCEPT)) == [(1, 1, 2), (7, 14, 1)]
    assert first.acquire() == []


def test_a_lock_expires_unless_it_is_renewed(broker, wire, join):
    slow, other = join(), join()
    produce(wire, 2)
    slow.acquire()
    broker.advance(LOCK_MS - 5000)
    assert slow.acknowledge((0, 0, RENEW), is_renew_ack=True) == ErrorCode.NONE
    other.send(other.fetch_request(max_wait_ms=LONG_MS))
    broker.advance(5000)
    assert acquired_in(other.receive()) == [(1, 1, 2)]
    assert slow.acknowledge((1, 1, ACCEPT)) == ErrorCode.INVALID_RECORD_STATE
    assert slow.acknowledge((0, 0, ACCEPT)) == ErrorCode.NONE
    assert not configure_group(wire, "g", {"share.renew.acknowledge.enable": "false"})
    other.session_epoch = 1
    assert other.acknowledge((1, 1, RENEW), is_renew_ack=True) == ErrorCode.INVALID_RECORD_STATE


def test_a_record_that_keeps_coming_back_goes_in_smaller_company_and_is_then_given_up(wire, join):
    member, deliveries = join(), []
    produce(wire, 4)
    while runs := member.acquire():
        deliveries += runs
        member.acknowledge(*[(first, last, RELEASE) for first, last, _ in runs])
    whole = [(0, 3, 1), (0, 3, 2), (0, 3, 3)]
    assert deliveries == [*whole, (0, 1, 4), (0, 0, 5), (1, 1, 5), (2, 3, 4), (2, 2, 5), (3, 3, 5)]
    assert standing(wire) == (4, 0)


@pytest.mark.parametrize("group_settings", [{"share.partition.max.record.locks": 4}])
def test_an_unfinished_record_holds_delivery_back_and_a_waiting_fetch_wakes_when_it_is_finished(broker, wire, join):
    first, second = join(), join()
    produce(wire, 2, 2, 2)
    assert first.acquire() == [(0, 3, 1)]
    assert first.acquire((1, 3, ACCEPT)) == []
    second.send(second.fetch_request(max_wait_ms=LONG_MS))
    broker.settle()
    first.acknowledge((0, 0, ACCEPT))
    assert acquired_in(second.receive()) == [(4, 5, 1)]


def test_a_fetch_waits_for_its_bytes_and_one_that_is_beaten_to_them_waits_on(broker, wire, join):
    members = join(), join()
    for member in members:
        member.send(member.fetch_request(max_wait_ms=20_000, min_bytes=len(batch_of(b"job")) + 1))
        broker.settle()
    produce(wire, 1, 1)
    broker.advance(20_000)
    assert sorted(acquired_in(member.receive()) for member in members) == [[], [(0, 1, 1)]]


@pytest.mark.parametrize("ending", ["fetch", "acknowledge", "disconnect"])
def test_the_end_of_a_session_frees_its_records_and_leaving_the_group_does_not(wire, join, ending):
    leaver, other = join(), join()
    produce(wire, 2)
    leaver.acquire()
    leaver.leave()
    assert other.acquire() == []
    if ending == "disconnect":
        leaver.close()
    else:
        (leaver.share_fetch if ending == "fetch" else leaver.acknowledge)(share_session_epoch=CLOSE)
    assert other.acquire(max_wait_ms=LONG_MS) == [(0, 1, 2)]


def test_a_bad_acknowledgement_gets_kafkas_code_and_changes_nothing(wire, join):
    member, other = join(), join()
    produce(wire, 3, 3)
    member.acquire(max_records=3)
    other.acquire()
    for batches, code in [
        ([(0, 0, ACCEPT), (3, 3, ACCEPT)], ErrorCode.INVALID_RECORD_STATE),
        ([(0, 1, ACCEPT), (1, 2, ACCEPT)], ErrorCode.INVALID_RECORD_STATE),
        ([(0, 2**62, ACCEPT)], ErrorCode.INVALID_REQUEST),
        ([(2, 2, ACCEPT), (0, 0, ACCEPT)], ErrorCode.INVALID_REQUEST),
        ([(1, 0, ACCEPT)], ErrorCode.INVALID_REQUEST),
        ([(0, 2, ACCEPT, ACCEPT)], ErrorCode.INVALID_REQUEST),
        ([(0, 0)], ErrorCode.INVALID_REQUEST),
        ([(0, 0, 5)], ErrorCode.INVALID_REQUEST),
        ([(0, 0, RENEW)], ErrorCode.INVALID_REQUEST),
    ]:
        assert member.acknowledge(*batches) == code, batches
    assert standing(wire) == (0, 6)
    assert member.acknowledge((0, 2, ACCEPT)) == ErrorCode.NONE
    assert member.acknowledge((0, 2, REJECT)) == ErrorCode.NONE, "below the start offset"


@pytest.mark.parametrize("settings", [{"group.share.max.share.sessions": 1}])
def test_a_request_out_of_its_session_gets_kafkas_code_and_changes_nothing(wire, join):
    member, other = join(), join()
    produce(wire, 1)
    assert member.share_fetch(share_session_epoch=1).error_code == ErrorCode.SHARE_SESSION_NOT_FOUND
    assert member.acknowledge() == ErrorCode.INVALID_SHARE_SESSION_EPOCH
    member.acquire()
    for fields, code in [
        ({"share_session_epoch": 2}, ErrorCode.INVALID_SHARE_SESSION_EPOCH),
        ({"share_session_epoch": 0}, ErrorCode.INVALID_REQUEST),
        ({"member_id": ""}, ErrorCode.INVALID_REQUEST),
        ({"group_id": None}, ErrorCode.INVALID_REQUEST),
        ({"is_renew_ack": True}, ErrorCode.INVALID_REQUEST),
    ]:
        assert member.share_fetch((0, 0, ACCEPT), **fields).error_code == code, fields
    assert other.share_fetch().error_code == ErrorCode.SHARE_SESSION_LIMIT_REACHED
    assert standing(wire) == (0, 1)
    assert member.acknowledge((0, 0, ACCEPT)) == ErrorCode.NONE


def test_a_session_remembers_its_partitions_and_takes_them_in_turn(broker, wire):
    wire.create_topic("jobs", 2)
    with ShareMember(broker.address, "g", "jobs") as member:

        def served(**fields):
            [topic] = member.share_fetch(max_records=1, **{"topics": []} | fields).responses
            return [one.partition_index for one in topic.partitions if one.acquired_records]

        member.join()
        assert served(topics=[FetchTopic(member.topic_id, [FetchPartition(0), FetchPartition(1)])]) == []
        for partition in range(2):
            produce(wire, 1, 1, 1, 1, partition=partition)
        assert [served(), served(), served()] == [[1], [0], [1]]
        assert [served(forgotten_topics_data=[ForgottenTopic(member.topic_id, [0])]), served()] == [[1], [1]]


@pytest.mark.parametrize(("reset", "first_offset"), [("latest", 2), ("earliest", 0), ("by_duration:PT1H30M", 1)])
def test_a_new_group_begins_where_its_setting_says(wire, join, reset, first_offset):
    for age_hours in (2, 1):
        wire.produce("jobs", batch_of(b"job", timestamp_ms=int(time.time() - age_hours * 3600) * 1000))
    assert not configure_group(wire, "g", {"share.auto.offset.reset": reset})
    member = join()
    assert standing(wire) == (-1, -1)
    member.acquire()
    assert standing(wire) == (first_offset, 2 - first_offset)


def test_a_bad_group_setting_is_refused(wire):
    bad = [("auto.offset.reset", text) for text in ("none", "EARLIEST", "by_duration:", "by_duration:-PT1H")]
    bad += [("auto.offset.reset", "by_duration:P1M"), ("isolation.level", "x"), ("delivery.count.limit", 11)]
    for name, value in [*bad, ("record.lock.duration.ms", 60_001), ("session.timeout.ms", 250)]:
        assert configure_group(wire, "g", {f"share.{name}": value}) == ErrorCode.INVALID_CONFIG, (name, value)


@pytest.mark.parametrize("group_settings", [{"share.isolation.level": "read_committed"}])
def test_a_group_that_reads_committed_gets_markers_but_no_open_or_aborted_record(wire, join):
    member, producer = join(), WireProducer(wire, version_2=True).start()
    producer.write("jobs", b"aborted")
    assert member.acquire() == []
    producer.abort()
    producer.write("jobs", b"committed")
    producer.commit()
    reply = member.share_fetch(max_wait_ms=LONG_MS, min_bytes=300)
    assert acquired_in(reply) == [(1, 3, 1)]
    assert b"aborted" not in values_in(reply.responses[0].partitions[0])
    member.acknowledge((1, 3, GAP, ACCEPT, GAP))
    assert standing(wire) == (4, 0)


def test_offsets_that_compaction_has_emptied_are_passed_over(broker, wire):
    wire.create_topic("jobs", configs={"cleanup.policy": "compact"})
    configure_group(wire, "g", {"share.auto.offset.reset": "earliest"})
    for key in b"xxaxxbx":
        wire.produce("jobs", build_batch([Record(bytes([key]), b"job", timestamp_ms=1000)]))
    broker.run(broker.server.cluster.time_jumps.advance, 1)
    with ShareMember(broker.address, "g", "jobs") as member:
        assert member.join().acquire() == [(2, 2, 1), (5, 6, 1)]
        member.acknowledge((2, 2, ACCEPT), (5, 6, ACCEPT))
    assert standing(wire) == (7, 0)


def test_deleted_records_leave_the_window_whoever_holds_them(wire, join):
    member = join()
    produce(wire, 4, 4)
    member.acquire(max_records=4)
    member.acknowledge((0, 0, RELEASE))
    wire.call(DeleteRecordsRequest([DeleteRecordsTopic("jobs", [DeleteRecordsPartition(0, 6)])]))
    assert standing(wire) == (6, 2)
    assert member.acquire((1, 3, ACCEPT)) == [(6, 7, 1)]


def test_deleting_the_topic_ends_a_waiting_fetch_and_the_groups_state(broker, wire, join):
    member = join()
    produce(wire, 1)
    member.acquire()
    member.send(member.fetch_request(max_wait_ms=LONG_MS))
    broker.settle()
    wire.call(DeleteTopicsRequest(topic_names=["jobs"]), 5)
    assert member.receive().responses[0].partitions[0].error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert share_offsets(wire, "g") == {}
    member.heartbeat()
    assert member.assignment == {}
    broker.advance(LOCK_MS)
    assert share_offsets(broker.restart(), "g") == {}


def test_a_session_whose_group_is_deleted_waits_and_gets_nothing(broker, wire, join):
    member = join()
    produce(wire, 1)
    member.acquire()
    member.leave()
    assert wire.call(DeleteGroupsRequest(["g"])).results[0].error_code == ErrorCode.NONE
    assert member.acknowledge((0, 0, ACCEPT)) == ErrorCode.UNKNOWN_SERVER_ERROR
    member.send(member.fetch_request(max_wait_ms=LOCK_MS))
    broker.settle()
    assert not select.select([member.socket], [], [], 0)[0]
    broker.advance(LOCK_MS)
    assert acquired_in(member.receive()) == []


def test_the_partitions_of_a_fetch_get_even_shares_of_its_bytes(broker, wire):
    wire.create_topic("jobs", 2)
    configure_group(wire, "g", {"share.auto.offset.reset": "earliest"})
    for partition in range(2):
        produce(wire, *[1] * 4, partition=partition)
    with ShareMember(broker.address, "g", "jobs").join() as member:
        topics = [FetchTopic(member.topic_id, [FetchPartition(0), FetchPartition(1)])]
        assert member.acquire(topics=topics, max_bytes=4 * len(batch_of(b"job"))) == [(0, 1, 1)] * 2
