"""What injected errors leave of groups, transactions and share groups, as real clients meet them."""

import contextlib

import pytest
from confluent_kafka import AcknowledgeType, KafkaException, ShareConsumer, TopicPartition
from confluent_kafka.admin import AdminClient

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.sync_group import SyncGroupRequest
from kbroker_protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)
from tests.support.clients import Client
from tests.support.share import ACCEPT, ShareMember, share_offsets
from tests.support.transactions import WireProducer
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

SELDOM = {"heartbeat.interval.ms": 100_000, "session.timeout.ms": 200_000}
QUICK_HEARTBEATS = {
    f"group.{kind}.{bound}heartbeat.interval.ms": 20 for kind in ("consumer", "share") for bound in ("", "min.")
}


def member_ids(settings):
    admin = AdminClient(settings)
    return [
        each.member_id for each in admin.describe_consumer_groups(["billing"])["billing"].result(PATIENCE_S).members
    ]


def commit_error(consumer):
    try:
        consumer.commit(offsets=[TopicPartition("orders", 0, 1)], asynchronous=False)
    except KafkaException as error:
        return ErrorCode(error.args[0].code()).name
    return None


@pytest.mark.parametrize("error", ["UNKNOWN_MEMBER_ID", pytest.param("ILLEGAL_GENERATION", marks=pytest.mark.full)])
def test_a_member_that_was_told_it_is_gone_is_gone_and_rejoins_at_once(kafka_broker, inject, member, settings, error):
    kafka_broker.produce("orders", b"a")
    consumer = member()
    assert consumer.poll(PATIENCE_S).value() == b"a"
    [first_id] = member_ids(settings)
    inject("Heartbeat", error)
    assert consumer.poll(PATIENCE_S).value() == b"a"
    [second_id] = member_ids(settings)
    assert second_id != first_id


def test_each_librarys_member_rejoins_without_waiting_for_its_old_self(kafka_broker, inject, driver):
    kafka_broker.produce("orders", b"a")
    own = {
        "group.id": "billing",
        "enable.auto.commit": False,
        "heartbeat.interval.ms": 50,
        "session.timeout.ms": 200_000,
    }
    with Client(driver, kafka_broker.bootstrap_servers) as client:
        consumer = client.consumer("orders", own)
        consumer.subscribe()
        consumer.take(1)
        fault = inject("Heartbeat", "UNKNOWN_MEMBER_ID")
        wait_until(lambda: fault.fired and dict(consumer.poll().rebalances).get("assigned"), "a new assignment")


@pytest.mark.kafka_config(QUICK_HEARTBEATS)
def test_a_member_of_the_consumer_protocol_is_gone_too(kafka_broker, inject, member, settings):
    kafka_broker.produce("orders", b"a")
    consumer = member({"group.protocol": "consumer"})
    assert consumer.poll(PATIENCE_S).value() == b"a"
    with inject("ConsumerGroupHeartbeat", "UNKNOWN_MEMBER_ID"):
        kafka_broker.wait_for_group("billing", members=0)
    assert consumer.poll(PATIENCE_S).value() == b"a"


def test_only_a_static_member_is_fenced(kafka_broker, inject, member):
    kafka_broker.produce("orders", b"a")
    fault = inject("OffsetCommit", "FENCED_INSTANCE_ID")
    dynamic = member()
    dynamic.poll(PATIENCE_S)
    assert (commit_error(dynamic), fault.fired) == (None, 0)
    dynamic.unsubscribe()
    wait_until(lambda: dynamic.poll(0.01) or not dynamic.assignment(), "the member to leave")
    static = member(SELDOM | {"group.instance.id": "one"})
    wait_until(lambda: static.poll(0.01) or static.assignment(), "an assignment")
    assert commit_error(static) == "FENCED_INSTANCE_ID"
    kafka_broker.wait_for_group("billing", members=0)


def test_a_rebalance_that_was_announced_reaches_the_other_members(kafka_broker, inject, member):
    revoked = []
    told, other = member(), member()

    def poll_both():
        return told.poll(0.01) or other.poll(0.01)

    def are_assigned():
        return poll_both() or len(told.assignment()) == len(other.assignment()) == 1

    other.subscribe(["orders"], on_revoke=lambda _, partitions: revoked.append(partitions))
    wait_until(are_assigned, "both to be assigned")
    revoked.clear()
    inject("OffsetCommit", "REBALANCE_IN_PROGRESS")
    assert commit_error(told) == "REBALANCE_IN_PROGRESS"
    wait_until(lambda: poll_both() or revoked, "the other member to give up its partition")
    wait_until(are_assigned, "both to be assigned again")
    assert kafka_broker.committed("billing") == {}


def test_a_refused_commit_stays_refused_until_a_failover_forgets_the_rebalance(kafka_cluster):
    kafka_cluster.create_topic("orders")
    with Wire(kafka_cluster.coordinator("billing").address) as wire:
        protocols = [JoinGroupRequestProtocol("range", b"")]
        joined = wire.call(JoinGroupRequest("billing", 200_000, 200_000, protocol_type="x", protocols=protocols), 3)
        sender = "billing", joined.generation_id, joined.member_id
        wire.call(SyncGroupRequest(*sender), 2)
        topics = [OffsetCommitRequestTopic("orders", partitions=[OffsetCommitRequestPartition(0, 1)])]
        request = OffsetCommitRequest(*sender, topics=topics)
        kafka_cluster.faults.error("OffsetCommit", "REBALANCE_IN_PROGRESS", realistic=True)
        for _ in range(2):
            assert wire.call(request).topics[0].partitions[0].error_code == ErrorCode.REBALANCE_IN_PROGRESS
    kafka_cluster.coordinator("billing").crash()
    with Wire(kafka_cluster.coordinator("billing").address) as wire:
        wire.call(request)
    assert kafka_cluster.committed("billing") == {("orders", 0): 1}


def test_a_commit_that_timed_out_is_stored(kafka_broker, inject, member):
    kafka_broker.produce("orders", b"a")
    consumer = member()
    consumer.poll(PATIENCE_S)
    with inject("OffsetCommit", "REQUEST_TIMED_OUT"):
        assert commit_error(consumer) == "REQUEST_TIMED_OUT"
    assert kafka_broker.committed("billing") == {("orders", 0): 1}


def test_a_commit_fails_for_one_partition(kafka_broker, inject, member):
    kafka_broker.produce("orders", b"a")
    consumer = member()
    consumer.poll(PATIENCE_S)
    inject("OffsetCommit", "OFFSET_METADATA_TOO_LARGE", partition=1)
    with contextlib.suppress(KafkaException):
        consumer.commit(offsets=[TopicPartition("orders", index, 1) for index in (0, 1)], asynchronous=False)
    assert kafka_broker.committed("billing") == {("orders", 0): 1}


def test_a_group_that_was_not_found_is_gone(kafka_broker, inject, commit, settings):
    commit("billing", "orders", 1)
    inject("DeleteGroups", "GROUP_ID_NOT_FOUND", group="billing")
    admin = AdminClient(settings)
    outcome = admin.delete_consumer_groups(["billing"])["billing"]
    assert outcome.exception(PATIENCE_S).args[0].code() == ErrorCode.GROUP_ID_NOT_FOUND
    assert kafka_broker.committed("billing") == {}


def test_a_coordinator_that_is_loading_lets_only_a_heartbeat_pass(inject, connect):
    for api in "Heartbeat", "SyncGroup":
        inject(api, "COORDINATOR_LOAD_IN_PROGRESS")
    assert connect().call(HeartbeatRequest("billing")).error_code == ErrorCode.NONE
    assert connect().call(SyncGroupRequest("billing")).error_code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS


def test_an_old_commit_is_never_told_that_its_group_was_not_found(inject, connect):
    fault, wire = inject("OffsetCommit", "GROUP_ID_NOT_FOUND"), connect()
    topics = [OffsetCommitRequestTopic("orders", partitions=[OffsetCommitRequestPartition(0, 1)])]
    for version, fired in (8, 0), (9, 1):
        wire.call(OffsetCommitRequest("billing", 1, "someone", topics=topics), version)
        assert fault.fired == fired


def test_a_stale_epoch_in_a_transaction_costs_no_membership(kafka_broker, inject, member, transactional):
    kafka_broker.produce("orders", b"a")
    consumer = member({"group.protocol": "consumer"})
    consumer.poll(PATIENCE_S)
    inject("TxnOffsetCommit", "ILLEGAL_GENERATION")
    transactional.begin_transaction()
    offsets = [TopicPartition("orders", 0, 1)]
    with pytest.raises(KafkaException, match="ILLEGAL_GENERATION"):
        transactional.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE_S)
    kafka_broker.wait_for_group("billing", members=1, timeout=0)


@pytest.mark.parametrize(
    ("api", "error", "state"),
    [
        ("EndTxn", "PRODUCER_FENCED", "Empty"),
        ("EndTxn", "INVALID_TXN_STATE", "CompleteAbort"),
        ("EndTxn", "INVALID_PRODUCER_ID_MAPPING", ""),
        ("Produce", "INVALID_PRODUCER_EPOCH", "CompleteAbort"),
    ],
)
def test_a_transaction_whose_producer_is_shut_out_holds_nobody_back(
    kafka_broker, inject, transactional, connect, api, error, state
):
    transactional.begin_transaction()
    transactional.produce("orders", b"open", partition=0)
    transactional.flush(PATIENCE_S)
    inject(api, error)
    transactional.produce("orders", b"last", partition=0)
    with pytest.raises(KafkaException):
        transactional.commit_transaction(PATIENCE_S)
    kafka_broker.produce("orders", b"later", partition=0)
    assert [record.value for record in kafka_broker.records("orders")] == [b"later"]
    assert connect().call(DescribeTransactionsRequest(["ledger"])).transaction_states[0].transaction_state == state


def test_a_fenced_producer_that_sends_offsets_is_told_of_its_epoch(inject, connect):
    producer = WireProducer(connect(), version_2=True).start()
    producer.write("orders", b"open")
    inject("TxnOffsetCommit", "PRODUCER_FENCED")
    topics = [TxnOffsetCommitRequestTopic("orders", partitions=[TxnOffsetCommitRequestPartition(0, 1)])]
    request = TxnOffsetCommitRequest(producer.transactional_id, "billing", producer.id, producer.epoch, topics=topics)
    assert producer.wire.call(request, 5).topics[0].partitions[0].error_code == ErrorCode.INVALID_PRODUCER_EPOCH
    assert producer.abort() == ErrorCode.PRODUCER_FENCED


def test_no_batch_overtakes_one_that_waits_for_the_previous_transaction(inject, connect):
    producer = WireProducer(connect(), version_2=True).start()
    inject("Produce", "CONCURRENT_TRANSACTIONS")
    codes = [producer.produce("orders", b"a", sequence=sequence) for sequence in (0, 1, 0, 1)]
    assert codes == [ErrorCode.CONCURRENT_TRANSACTIONS] * 2 + [ErrorCode.NONE] * 2


def test_a_fenced_producer_stays_fenced_in_a_cluster(kafka_cluster):
    kafka_cluster.create_topic("orders", replication_factor=3)
    coordinator = kafka_cluster.coordinator(transactional_id="ledger")
    kafka_cluster.move_leader("orders", 0, coordinator)
    with Wire(coordinator.address) as wire:
        producer = WireProducer(wire, "ledger", version_2=True).start()
        producer.write("orders", b"open")
        kafka_cluster.faults.error("EndTxn", "PRODUCER_FENCED", realistic=True)
        assert [producer.commit(), producer.abort()] == [ErrorCode.PRODUCER_FENCED] * 2


@pytest.mark.kafka_config(QUICK_HEARTBEATS)
@pytest.mark.parametrize("error", ["INVALID_RECORD_STATE", "SHARE_SESSION_NOT_FOUND"])
def test_a_record_whose_acknowledgement_failed_is_delivered_again(kafka_broker, inject, settings, error):
    consumer = ShareConsumer(settings | {"group.id": "jobs", "share.acknowledgement.mode": "explicit"})
    with contextlib.closing(consumer):
        consumer.subscribe(["orders"])
        consumer.poll(0)
        kafka_broker.wait_for_group("jobs")
        kafka_broker.produce("orders", b"a")
        [first] = wait_until(lambda: consumer.poll(0.05), "the record")
        inject("ShareAcknowledge", error)
        consumer.acknowledge(first, AcknowledgeType.ACCEPT)
        consumer.commit_sync()
        [second] = wait_until(lambda: consumer.poll(0.05), "the record again", timeout_s=20)  # a lock lasts 30 s
        assert (second.value(), second.delivery_count()) == (b"a", 2)


@pytest.mark.kafka_config(QUICK_HEARTBEATS)
def test_a_share_fetch_whose_acknowledgement_fails_goes_on_to_fetch(kafka_broker, inject, settings):
    fault = inject("ShareFetch", "INVALID_RECORD_STATE", realistic=False)
    with contextlib.closing(ShareConsumer(settings | {"group.id": "jobs"})) as consumer:
        consumer.subscribe(["orders"])
        consumer.poll(0)
        kafka_broker.wait_for_group("jobs")
        kafka_broker.produce("orders", b"a")
        deliveries = [wait_until(lambda: consumer.poll(0.05), "the record", timeout_s=20)[0] for _ in range(2)]
    assert ([each.delivery_count() for each in deliveries], fault.fired) == ([1, 2], 1)


def test_a_share_fetch_tells_of_the_failure_beside_its_records(kafka_broker, inject):
    with ShareMember(kafka_broker.bootstrap_servers, "jobs", "orders") as sharer:
        sharer.join().acquire()
        kafka_broker.produce("orders", b"a", partition=0)
        inject("ShareFetch", "INVALID_RECORD_STATE")
        assert sharer.acquire() == [(0, 0, 1)]
        [part] = sharer.share_fetch((0, 0, ACCEPT)).responses[0].partitions
        assert (part.error_code, part.acknowledge_error_code) == (ErrorCode.NONE, ErrorCode.INVALID_RECORD_STATE)
        inject("ShareGroupHeartbeat", "UNKNOWN_MEMBER_ID")
        assert [sharer.heartbeat().error_code for _ in range(2)] == [ErrorCode.UNKNOWN_MEMBER_ID] * 2


def test_a_share_fetch_that_meets_a_corrupt_record_has_acknowledged_the_last(kafka_broker, inject):
    with ShareMember(kafka_broker.bootstrap_servers, "jobs", "orders") as sharer:
        sharer.join().acquire()
        kafka_broker.produce("orders", b"a", partition=0)
        assert sharer.acquire() == [(0, 0, 1)]
        kafka_broker.produce("orders", b"b", partition=0)
        inject("ShareFetch", "CORRUPT_MESSAGE")
        [part] = sharer.share_fetch((0, 0, ACCEPT)).responses[0].partitions
        assert (part.error_code, part.acknowledge_error_code) == (ErrorCode.CORRUPT_MESSAGE, ErrorCode.NONE)
        assert share_offsets(sharer, "jobs")["orders", 0] == (1, 1)
        assert sharer.acquire() == [(1, 1, 1)]
