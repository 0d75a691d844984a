"""Records: produced plainly, idempotently and badly, then fetched, looked up and deleted."""

from collections import defaultdict

import msgspec

from kbroker_protocol.compression import Compression
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.describe_producers import DescribeProducersRequest, TopicRequest
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.messages.offset_for_leader_epoch import (
    OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition,
    OffsetForLeaderTopic,
)
from kbroker_protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from tests.conformance.differential.batches import Batch, Flaw
from tests.conformance.differential.scenario import LONG_MS, Scenario, action

_PLENTY_BYTES = 2**20
_LATEST, _EARLIEST, _MAX_TIMESTAMP = -1, -2, -3


class Reading(Scenario):
    """The actions that read logs, and the means to write them."""

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.end_offsets = defaultdict(int)
        self.accepted = defaultdict(list)  # batches by topic, partition, producer id and epoch

    def ending(self):
        whole = [FetchPartition(index, partition_max_bytes=_PLENTY_BYTES) for index in (0, 1)]
        for isolation_level in (0, 1):
            topics = [FetchTopic(topic, partitions=whole) for topic in self.topics]
            yield FetchRequest(isolation_level=isolation_level, topics=topics), 12

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(request, ProduceRequest):
            sent = {
                (topic.name, data.index): data.records for topic in request.topic_data for data in topic.partition_data
            }
            names = {topic.topic_id: topic.name for topic in request.topic_data}
            for topic in reply.responses:
                for result in topic.partition_responses:
                    place = topic.name or names[topic.topic_id], result.index
                    self.learn_write(place, sent[place], result)

    def learn_write(self, place, batch, result):
        if not result.error_code and result.base_offset >= self.end_offsets[place]:
            self.end_offsets[place] = result.base_offset + len(batch.timestamps_ms)
            self.accepted[*place, batch.producer_id, batch.producer_epoch].append(batch)

    def has_broker_times(self, topic):
        """If so, whether two records share the largest timestamp depends on the machine's speed."""
        return True

    def batch(self, draw):
        timestamps_ms = [self.earlier_ms + draw.randrange(10) for _ in range(draw.randint(1, 3))]
        return Batch(timestamps_ms, compression=draw.mostly(Compression.NONE, *Compression, odds=0.4))

    def sequenced(self, draw, place, producer_id, epoch, odds):
        """The producer's next batch, or at these odds a repeated or misnumbered one."""
        earlier = self.accepted[*place, producer_id, epoch]
        if earlier and draw.random() < odds:
            return draw.choice(earlier[-7:])
        due = earlier[-1].base_sequence + len(earlier[-1].timestamps_ms) if earlier else 0
        sequence = draw.mostly(due, 0, due + 1, due - 1, -1, 2**31 - 2, odds=odds)
        sender = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": _wrapped(sequence)}
        return msgspec.structs.replace(self.batch(draw), **sender)

    def write(self, places, batch_for, acks=-1, transactional_id=None):
        topics = [
            TopicProduceData(
                topic, self.id_of(topic), [PartitionProduceData(i, batch_for((topic, i))) for i in indexes]
            )
            for topic, indexes in places
        ]
        return ProduceRequest(transactional_id, acks, LONG_MS, topics)

    def offset(self, draw, *place):
        end = self.end_offsets[place]
        return draw.mostly(draw.randint(0, end), end, end + 1, end + 100, -1, -2, odds=0.25)

    @action(6)
    def fetch(self, draw):
        def partition(topic, index):
            return FetchPartition(
                index,
                current_leader_epoch=_leader_epoch(draw),
                fetch_offset=self.offset(draw, topic, index),
                last_fetched_epoch=draw.mostly(-1, 0, 0, 1),
                partition_max_bytes=_limit_bytes(draw),
            )

        topics = [
            FetchTopic(topic, self.id_of(topic), [partition(topic, i) for i in indexes + draw.mostly([], indexes[:1])])
            for topic, indexes in self.places(draw)
        ]
        # Kafka fills a limit with part of a batch, which leaves less for the next partition than kbroker has.
        is_single = sum(len(topic.partitions) for topic in topics) == 1
        return FetchRequest(
            max_wait_ms=draw.mostly(0, 5, -1),
            min_bytes=draw.choice([0, 1, _PLENTY_BYTES]),
            max_bytes=_limit_bytes(draw) if is_single else draw.mostly(_PLENTY_BYTES, 0, 1),
            isolation_level=draw.randrange(2),
            session_epoch=draw.mostly(-1, 0, 0, 2),
            topics=topics,
        )

    @action(4)
    def list_offsets(self, draw):
        def partition(topic, index):
            special = [_LATEST, _LATEST, _EARLIEST, draw.randint(-7, -4)]
            special += [] if self.has_broker_times(topic) else [_MAX_TIMESTAMP] * 2
            timestamp = draw.choice([*special, 0, *(self.earlier_ms + draw.randrange(12) for _ in range(3))])
            return ListOffsetsPartition(index, _leader_epoch(draw), timestamp)

        topics = [
            ListOffsetsTopic(topic, [partition(topic, index) for index in indexes + draw.mostly([], indexes[:1])])
            for topic, indexes in self.places(draw)
        ]
        return ListOffsetsRequest(-1, draw.randrange(2), topics, LONG_MS)

    @action(1)
    def describe_producers(self, draw):
        return DescribeProducersRequest([TopicRequest(*place) for place in self.places(draw)])


class Records(Reading):
    """Topic `a` is plain. `b` is compacted, stamps records itself and takes only small batches."""

    SUBJECTS = (
        ApiKey.PRODUCE,
        ApiKey.FETCH,
        ApiKey.LIST_OFFSETS,
        ApiKey.DELETE_RECORDS,
        ApiKey.OFFSET_FOR_LEADER_EPOCH,
    )

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.epochs = {}  # by producer id

    def opening(self):
        strict = {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime", "max.message.bytes": "500"}
        yield self.create(dict(zip(self.topics, [{}, strict], strict=True)))
        yield InitProducerIdRequest(None), 4

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(request, InitProducerIdRequest) and not reply.error_code:
            self.epochs[reply.producer_id] = reply.producer_epoch

    def learn_write(self, place, batch, result):
        super().learn_write(place, batch, result)
        if not result.error_code and batch.producer_id in self.epochs:
            self.epochs[batch.producer_id] = batch.producer_epoch

    def has_broker_times(self, topic):
        return topic == self.topics[1]

    @action(4)
    def produce(self, draw):
        return self.write(self.places(draw), lambda _: self.batch(draw), draw.mostly(-1, 1, 1, 0, 0, 2, odds=0.4))

    @action(4)
    def produce_badly(self, draw):
        def batch_for(_):
            faults = [{"key": None}, {"value_bytes": 600}, {"timestamps_ms": [self.earlier_ms, 2**50]}]
            fault = draw.choice(faults + [{"flaw": flaw} for flaw in Flaw])
            return msgspec.structs.replace(self.batch(draw), **fault)

        return self.write(self.places(draw), batch_for, draw.mostly(-1, 0))

    @action(8)
    def produce_idempotently(self, draw):
        producer_id, epoch = draw.choice(list(self.epochs.items())[-2:])
        epoch = draw.mostly(epoch, epoch + 1, max(epoch - 1, 0))
        places = draw.mostly([(self.topics[0], [0])], self.places(draw), odds=0.4)
        return self.write(places, lambda place: self.sequenced(draw, place, producer_id, epoch, odds=0.2))

    @action(1)
    def init_producer_id(self, draw):
        claimed = draw.mostly((-1, -1), *self.epochs.items(), (-1, 0), odds=0.4)
        return InitProducerIdRequest(draw.mostly(None, ""), draw.choice([LONG_MS, -1]), *claimed)

    @action(1)
    def delete_records(self, draw):
        topics = [
            DeleteRecordsTopic(topic, [DeleteRecordsPartition(i, self.offset(draw, topic, i)) for i in indexes])
            for topic, indexes in self.places(draw)
        ]
        return DeleteRecordsRequest(topics, LONG_MS)

    @action(1)
    def offset_for_leader_epoch(self, draw):
        def partition(index):
            return OffsetForLeaderPartition(index, _leader_epoch(draw), draw.randint(-1, 1))

        topics = [OffsetForLeaderTopic(topic, list(map(partition, indexes))) for topic, indexes in self.places(draw)]
        return OffsetForLeaderEpochRequest(-1, topics)


def _leader_epoch(draw):
    return draw.mostly(draw.choice([-1, 0]), 1, -2)


def _limit_bytes(draw):
    return draw.mostly(_PLENTY_BYTES, 0, 1, 100, 250, odds=0.3)


def _wrapped(sequence):
    return sequence - 2**31 if sequence >= 2**31 else sequence
