"""A transactional producer at the level of single requests, in either flow. Its calls return the error code."""

import time
import uuid

from kbroker_protocol.batch import split_batches
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.markers import read_marker
from kbroker_protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker_protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, AddPartitionsToTxnTopic
from kbroker_protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.records import read_records
from tests.support.batches import batch_of
from tests.support.waiting import wait_until

READ_COMMITTED = 1
LATEST = -1
_TRANSACTION_KEY = 1


class WireProducer:
    def __init__(self, wire, transactional_id=None, *, version_2=False):
        self.wire = wire
        self.transactional_id = f"txn-{uuid.uuid4().hex[:12]}" if transactional_id is None else transactional_id
        self.version_2 = version_2
        self.id = self.epoch = -1
        self._sequences = {}

    def start(self, timeout_ms=60_000):
        """Waits out the errors that Apache Kafka gives while its coordinator loads or aborts."""
        self.wire.call(FindCoordinatorRequest(key=self.transactional_id, key_type=_TRANSACTION_KEY), 3)
        wait_until(lambda: self.init(timeout_ms) == ErrorCode.NONE, "a producer id")
        return self

    def init(self, timeout_ms=60_000, *, resume=False, version=None):
        claimed = (self.id, self.epoch) if resume else (-1, -1)
        return self._adopt(self.wire.call(InitProducerIdRequest(self.transactional_id, timeout_ms, *claimed), version))

    def add(self, topic, *partitions, version=3):
        """Returns a code for each partition, in the order given."""
        request = AddPartitionsToTxnRequest([], *self._identity, [AddPartitionsToTxnTopic(topic, list(partitions))])
        [answer] = self.wire.call(request, version).results_by_topic_v3_and_below
        codes = {result.partition_index: result.partition_error_code for result in answer.results_by_partition}
        return [ErrorCode(codes[partition]) for partition in partitions]

    def add_offsets(self, group, *, version=None):
        return ErrorCode(self.wire.call(AddOffsetsToTxnRequest(*self._identity, group), version).error_code)

    def produce(self, topic, value, partition=0, *, version=None, sequence=None):
        place = topic, partition, self.id, self.epoch
        sequence = self._sequences.get(place, 0) if sequence is None else sequence
        sender = {"producer_id": self.id, "producer_epoch": self.epoch, "base_sequence": sequence}
        batch = batch_of(value, timestamp_ms=time.time_ns() // 1_000_000, transactional=True, **sender)
        version = version or (12 if self.version_2 else 11)
        answer = self.wire.produce(topic, batch, partition, version=version, transactional_id=self.transactional_id)
        if answer.error_code == ErrorCode.NONE:
            self._sequences[place] = sequence + 1
        return ErrorCode(answer.error_code)

    def write(self, topic, value, partition=0):
        """Adds the partition if the flow calls for it, and must succeed."""
        assert self.version_2 or self.add(topic, partition) == [ErrorCode.NONE]
        assert self.produce(topic, value, partition) == ErrorCode.NONE

    def commit(self, *, version=None):
        return self.end(True, version=version)

    def abort(self, *, version=None):
        return self.end(False, version=version)

    def end(self, committed, *, version=None):
        version = (5 if self.version_2 else 4) if version is None else version
        return self._adopt(self.wire.call(EndTxnRequest(*self._identity, committed), version))

    def describe(self):
        return self.wire.call(DescribeTransactionsRequest([self.transactional_id])).transaction_states[0]

    @property
    def _identity(self):
        return self.transactional_id, self.id, self.epoch

    def _adopt(self, response):
        if response.error_code == ErrorCode.NONE and response.producer_id != -1:
            self.id, self.epoch = response.producer_id, response.producer_epoch
        return ErrorCode(response.error_code)


def last_stable_offset(wire, topic, partition=0):
    return wire.list_offset(topic, LATEST, partition, isolation_level=READ_COMMITTED).offset


def contents(wire, topic, partition=0):
    """Each record's value, with "commit" or "abort" for a marker."""
    found = []
    for header, batch in split_batches(wire.fetch(topic, 0, partition).records):
        if header.is_control:
            found.append("commit" if read_marker(batch).committed else "abort")
        else:
            found += [record.value for record in read_records(batch)]
    return found
