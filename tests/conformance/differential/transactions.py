"""Two transactional producers that share their partitions and a group, in each flow, in and out of turn."""

import msgspec

from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker_protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, AddPartitionsToTxnTopic
from kbroker_protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.list_transactions import ListTransactionsRequest
from kbroker_protocol.messages.produce import ProduceRequest
from kbroker_protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)
from tests.conformance.differential.batches import Batch
from tests.conformance.differential.dialect import FIRST_PRODUCER_ALIAS
from tests.conformance.differential.groups import Committing
from tests.conformance.differential.records import Reading
from tests.conformance.differential.scenario import LONG_MS, action

_VERSION_2_SINCE = {ProduceRequest: 12, TxnOffsetCommitRequest: 5, EndTxnRequest: 5}
_MADE_UP_PRODUCER_ID = 2 * FIRST_PRODUCER_ALIAS


class _Transactions(Committing, Reading):
    STEP_COUNT = 80
    IS_VERSION_2: bool

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.transactional_ids = [prefix + "first", prefix + "second"]
        self.producers = {}  # the producer id and epoch, by transactional id
        # Kafka remembers the sequence of a write that it refused, and holds it against the next. kbroker does not.
        self.refused = set()

    def opening(self):
        yield from super().opening()
        for transactional_id in self.transactional_ids:
            yield InitProducerIdRequest(transactional_id, LONG_MS), 4

    def ending(self):
        yield from super().ending()
        yield DescribeTransactionsRequest(self.transactional_ids), 0

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if (
            isinstance(request, InitProducerIdRequest | EndTxnRequest)
            and not reply.error_code
            and reply.producer_id >= 0
        ):
            self.producers[request.transactional_id] = reply.producer_id, reply.producer_epoch

    def learn_write(self, place, batch, result):
        super().learn_write(place, batch, result)
        if result.error_code:
            self.refused.add((place, batch.producer_id))

    def _in_flow(self, draw, request_type):
        draw.version_of(request_type, lambda version: (version >= _VERSION_2_SINCE[request_type]) == self.IS_VERSION_2)

    def _producer(self, draw):
        """A transactional id with its producer id and its epoch, or an epoch next to it."""
        transactional_id = draw.mostly(*self.transactional_ids, odds=0.3)
        producer_id, epoch = self.producers[transactional_id]
        return transactional_id, producer_id, draw.mostly(epoch, max(epoch - 1, 0), epoch + 1, odds=0.08)

    def _claimant(self, draw):
        """The same, or someone whom the coordinator does not know."""
        name, producer_id, epoch = self._producer(draw)
        strangers = [(name, _MADE_UP_PRODUCER_ID, epoch), (self.prefix + "unknown", producer_id, epoch)]
        return draw.mostly((name, producer_id, epoch), *strangers, ("", producer_id, epoch), odds=0.08)

    def _places_to_write(self, draw, name):
        return self.places(draw)

    @action(2)
    def init_producer_id(self, draw):
        name, *held = self._claimant(draw)
        claimed = draw.mostly(draw.choice([held, (-1, -1)]), (held[0], -1), odds=0.05)
        return InitProducerIdRequest(name, draw.mostly(LONG_MS, 0, 900_001), *claimed)

    @action(10)
    def produce(self, draw):
        self._in_flow(draw, ProduceRequest)
        name, producer_id, epoch = self._producer(draw)

        def batch_for(place):
            batch = self.sequenced(draw, place, producer_id, epoch, odds=0.05)
            return msgspec.structs.replace(batch, transactional=True)

        places = [
            (topic, [index for index in indexes if ((topic, index), producer_id) not in self.refused])
            for topic, indexes in self._places_to_write(draw, name)
        ]
        return self.write(places, batch_for, transactional_id=name)

    @action(0.3)
    def produce_without_a_transactional_id(self, draw):
        self._in_flow(draw, ProduceRequest)
        _, producer_id, epoch = self._producer(draw)
        batch = Batch(
            [self.earlier_ms], producer_id=producer_id, producer_epoch=epoch, base_sequence=0, transactional=True
        )
        return self.write([(self.topics[1], [1])], lambda _: batch)

    @action(2)
    def produce_plainly(self, draw):
        return self.write(self.places(draw), lambda _: self.batch(draw))

    @action(4)
    def txn_offset_commit(self, draw):
        self._in_flow(draw, TxnOffsetCommitRequest)
        name, *producer = self._producer(draw)
        member = draw.mostly((-1, ""), (1, ""), (1, "nobody"), (-1, "nobody"))
        topics = self.offsets(draw, TxnOffsetCommitRequestTopic, TxnOffsetCommitRequestPartition)
        return TxnOffsetCommitRequest(name, self.group, *producer, *member, None, topics)

    @action(6)
    def end_txn(self, draw):
        self._in_flow(draw, EndTxnRequest)
        return EndTxnRequest(*self._claimant(draw), draw.flip())

    @action(2)
    def describe_transactions(self, draw):
        return DescribeTransactionsRequest(draw.some([*self.transactional_ids, self.prefix + "missing", ""]))

    @action(1)
    def list_transactions(self, draw):
        states = draw.choice([[], draw.some(["Ongoing", "Empty", "CompleteCommit", "CompleteAbort", "ongoing"])])
        producer_ids = draw.mostly([], [self._claimant(draw)[1]], odds=0.3)
        pattern = draw.mostly(None, "", ".*first", "first", "(", odds=0.5)
        return ListTransactionsRequest(states, producer_ids, draw.mostly(-1, 10**13), pattern)


class TransactionsVersion2(_Transactions):
    """A write joins the transaction by itself, and each transaction ends with a new epoch."""

    IS_VERSION_2 = True


class TransactionsVersion1(_Transactions):
    """Partitions and groups are added before they are written to."""

    IS_VERSION_2 = False
    SUBJECTS = (
        ApiKey.INIT_PRODUCER_ID,
        ApiKey.ADD_PARTITIONS_TO_TXN,
        ApiKey.ADD_OFFSETS_TO_TXN,
    )

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.added = {}  # the places of the open transaction's last AddPartitionsToTxn, by transactional id
        self.have_added_the_group = set()

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(request, AddOffsetsToTxnRequest):
            self.have_added_the_group.add(request.transactional_id)
        if isinstance(request, AddPartitionsToTxnRequest):
            places = [(topic.name, topic.partitions) for topic in request.v3_and_below_topics]
            self.added[request.v3_and_below_transactional_id] = places
        if isinstance(request, InitProducerIdRequest | EndTxnRequest) and not reply.error_code:
            self.added.pop(request.transactional_id, None)
            self.have_added_the_group.discard(request.transactional_id)

    def _places_to_write(self, draw, name):
        return draw.mostly(self.added.get(name, []), self.places(draw))

    @action(8)
    def txn_offset_commit(self, draw):
        is_due = self.transactional_ids[0] not in self.have_added_the_group and draw.mostly(True, False, odds=0.25)
        return self.add_offsets(draw) if is_due else super().txn_offset_commit(draw)

    @action(8)
    def add_partitions(self, draw):
        # Kafka echoes a topic without partitions in some replies and not in others. kbroker never does.
        topics = [AddPartitionsToTxnTopic(topic, indexes) for topic, indexes in self.places(draw) if indexes]
        return AddPartitionsToTxnRequest([], *self._claimant(draw), topics)

    @action(1)
    def add_offsets(self, draw):
        return AddOffsetsToTxnRequest(*self._claimant(draw), self.group)
