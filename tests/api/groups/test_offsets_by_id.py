"""The offset calls that name topics by id, where they meet faults, transactions and a topic that is made again."""

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import offset_commit as plain
from kbroker_protocol.messages import txn_offset_commit as transactional
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopics
from tests.support.share import ShareMember
from tests.support.wire import Wire


@pytest.fixture
def wire(kafka_broker):
    with Wire(kafka_broker.bootstrap_servers) as connected:
        yield connected


def commit(wire, *topic_ids):
    partitions = [plain.OffsetCommitRequestPartition(index, 7) for index in (0, 1)]
    topics = [plain.OffsetCommitRequestTopic("", each, partitions) for each in topic_ids]
    answered = wire.call(plain.OffsetCommitRequest("billing", topics=topics), 10).topics
    codes = {(t.topic_id, p.partition_index): p.error_code for t in answered for p in t.partitions}
    return [codes[each, index] for each in topic_ids for index in (0, 1)]


def fetch(wire, topic_id):
    asked = OffsetFetchRequestGroup("billing", topics=[OffsetFetchRequestTopics("", topic_id, [0, 1])])
    [topic] = wire.call(OffsetFetchRequest(groups=[asked]), 10).groups[0].topics
    return [(each.committed_offset, each.error_code) for each in topic.partitions]


@pytest.mark.parametrize(("narrowing", "hit"), [({}, [1, 1, 0, 0]), ({"partition": 1}, [0, 1, 0, 0])])
def test_a_fault_finds_its_topic_and_partition(kafka_broker, wire, narrowing, hit):
    orders, refunds = (wire.create_topic(name, 2).topic_id for name in ("orders", "refunds"))
    code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
    kafka_broker.faults.error("OffsetCommit", code.name, topic="orders", **narrowing)
    assert commit(wire, orders, refunds) == [code * each for each in hit]
    kafka_broker.faults.error("OffsetFetch", code.name, topic="refunds", partition=0)
    assert fetch(wire, refunds) == [(-1, code), (7, ErrorCode.NONE)]


def test_the_id_of_a_deleted_topic_does_not_reach_its_successor(wire):
    old = wire.create_topic("orders", 2).topic_id
    assert commit(wire, old) == [ErrorCode.NONE] * 2
    wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5)
    new = wire.create_topic("orders", 2).topic_id
    assert commit(wire, old) == [ErrorCode.UNKNOWN_TOPIC_ID] * 2
    assert (fetch(wire, old), fetch(wire, new)) == ([(-1, ErrorCode.UNKNOWN_TOPIC_ID)] * 2, [(-1, ErrorCode.NONE)] * 2)


def test_a_transaction_tells_a_share_group_from_a_missing_one_as_kafka_does(kafka_broker, wire):
    partitions = [transactional.TxnOffsetCommitRequestPartition(0, 7)]
    topics = [transactional.TxnOffsetCommitRequestTopic("orders", wire.create_topic("orders").topic_id, partitions)]
    producer = wire.call(InitProducerIdRequest("ledger", 60_000))

    def code(group, version):
        identity = producer.producer_id, producer.producer_epoch, 1, "member"
        reply = wire.call(transactional.TxnOffsetCommitRequest("ledger", group, *identity, topics=topics), version)
        return ErrorCode(reply.topics[0].partitions[0].error_code).name

    with ShareMember(kafka_broker.bootstrap_servers, "workers", "orders") as member:
        member.join()
        assert code("workers", 5) == code("workers", 6) == "GROUP_ID_NOT_FOUND"
    assert (code("missing", 5), code("missing", 6)) == ("ILLEGAL_GENERATION", "GROUP_ID_NOT_FOUND")
