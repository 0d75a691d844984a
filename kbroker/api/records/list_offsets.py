"""ListOffsets and OffsetForLeaderEpoch: finding an offset by time, by position or by epoch."""

import asyncio
from collections import Counter, defaultdict
from enum import IntEnum
from functools import partial
from typing import Any

from kbroker.api.dispatch.access import each_topic
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.fetching.parked_fetch import READ_COMMITTED
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.batch_work import BatchWork
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.security.resources import Operation, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError, NeedsTime
from kbroker_protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsPartitionResponse,
    ListOffsetsRequest,
    ListOffsetsResponse,
    ListOffsetsTopicResponse,
)
from kbroker_protocol.messages.offset_for_leader_epoch import (
    EpochEndOffset,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition,
    OffsetForLeaderTopicResult,
)
from kbroker_storage.errors import IndexesNotReady
from kbroker_storage.log.partition_log import TimestampOffset


class _Marker(IntEnum):
    """Negative timestamps that name a position."""

    LATEST = -1
    EARLIEST = -2
    MAX_TIMESTAMP = -3
    EARLIEST_LOCAL = -4
    LATEST_TIERED = -5
    EARLIEST_PENDING_UPLOAD = -6


_FIRST_VERSION_OF: dict[int, int] = {
    _Marker.LATEST: 0,
    _Marker.EARLIEST: 0,
    _Marker.MAX_TIMESTAMP: 7,
    _Marker.EARLIEST_LOCAL: 8,
    _Marker.LATEST_TIERED: 9,
    _Marker.EARLIEST_PENDING_UPLOAD: 11,
}
_NO_TIMESTAMP = -1
# A client with this replica id may ask a follower, and sees past the high watermark.
_DEBUGGING_REPLICA_ID = -2
_REBUILD_POLL_S = 0.01


def _refuse_list_offsets(call: Call, request: ListOffsetsRequest, error: KafkaError) -> ListOffsetsResponse:
    topics = [
        ListOffsetsTopicResponse(
            topic.name,
            [ListOffsetsPartitionResponse(wanted.partition_index, error.code) for wanted in topic.partitions],
        )
        for topic in request.topics
    ]
    return ListOffsetsResponse(topics=topics)


@handles(
    ListOffsetsRequest,
    versions=range(12),
    access=each_topic(Operation.DESCRIBE, lambda request: (topic.name for topic in request.topics)),
    refuse=_refuse_list_offsets,
)
@paced
def list_offsets(call: Call, request: ListOffsetsRequest) -> Steps[ListOffsetsResponse]:
    mentions = Counter((topic.name, wanted.partition_index) for topic in request.topics for wanted in topic.partitions)

    def answer(name: str, wanted: ListOffsetsPartition) -> Steps[ListOffsetsPartitionResponse]:
        try:
            call.check(ResourceType.TOPIC, name)
            if call.version == 0:
                return _segment_offsets(call, name, wanted)
            if mentions[name, wanted.partition_index] > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST)
            found = yield from _find_patiently(call, name, wanted, request)
        except KafkaError as error:
            return ListOffsetsPartitionResponse(wanted.partition_index, error.code)
        if found is None:
            return ListOffsetsPartitionResponse(wanted.partition_index)
        return ListOffsetsPartitionResponse(
            wanted.partition_index, timestamp=found.timestamp_ms, offset=found.offset, leader_epoch=found.leader_epoch
        )

    answers: defaultdict[str, dict[int, ListOffsetsPartitionResponse]] = defaultdict(dict)
    for topic in request.topics:
        for wanted in topic.partitions:
            yield None
            answers[topic.name][wanted.partition_index] = yield from answer(topic.name, wanted)
    return ListOffsetsResponse(
        topics=[ListOffsetsTopicResponse(name, list(by_index.values())) for name, by_index in answers.items()]
    )


def _segment_offsets(call: Call, name: str, wanted: ListOffsetsPartition) -> ListOffsetsPartitionResponse:
    from kbroker.broker.fetching.legacy import offsets_before

    replica = call.leader(name, wanted.partition_index)
    offsets = offsets_before(replica, wanted.timestamp, wanted.max_num_offsets, call.cluster.clock.wall_ms())
    return ListOffsetsPartitionResponse(wanted.partition_index, old_style_offsets=offsets)


def _find_patiently(
    call: Call, name: str, wanted: ListOffsetsPartition, request: ListOffsetsRequest
) -> Steps[TimestampOffset | None]:
    work = BatchWork[TimestampOffset | None](call.cluster.batch_thread)
    while True:
        try:
            return _find_offset(call, name, wanted, request, work)
        except NeedsTime:
            awaited: asyncio.Future[Any] = work.pending
        except IndexesNotReady:
            awaited = asyncio.ensure_future(asyncio.sleep(_REBUILD_POLL_S))
        yield awaited


def _find_offset(
    call: Call,
    name: str,
    wanted: ListOffsetsPartition,
    request: ListOffsetsRequest,
    work: BatchWork[TimestampOffset | None],
) -> TimestampOffset | None:
    if wanted.timestamp < 0 and call.version < _FIRST_VERSION_OF.get(wanted.timestamp, call.version + 1):
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
    if is_debugging := request.replica_id == _DEBUGGING_REPLICA_ID:
        replica = call.replica(name, wanted.partition_index)
        replica.check_leader_epoch(wanted.current_leader_epoch)
        end_offset = replica.log.log_end_offset
    else:
        replica = _leader_in_epoch(call, name, wanted.partition_index, wanted.current_leader_epoch)
        end_offset = replica.last_stable_offset if request.isolation_level == READ_COMMITTED else replica.high_watermark
    searcher = partial(work.result_of, key=replica)
    match wanted.timestamp:
        case _Marker.LATEST:
            if not is_debugging:
                _require_current_offsets(call, replica)
            return TimestampOffset(_NO_TIMESTAMP, end_offset, replica.leader_epoch)
        case _Marker.EARLIEST | _Marker.EARLIEST_LOCAL:
            return TimestampOffset(
                _NO_TIMESTAMP, replica.log.log_start_offset, replica.epoch_at(replica.log.log_start_offset)
            )
        case _Marker.LATEST_TIERED | _Marker.EARLIEST_PENDING_UPLOAD:
            return None
        case _Marker.MAX_TIMESTAMP:
            found = replica.log.offset_of_max_timestamp(searcher)
        case timestamp_ms:
            found = replica.log.offset_for_time(timestamp_ms, searcher)
    if found and found.offset < end_offset:
        return found
    if not is_debugging:
        _require_current_offsets(call, replica)
    return None


def _leader_in_epoch(call: Call, name: str, index: int, leader_epoch: int) -> Replica:
    """As in Kafka, a wrong epoch outranks a wrong node."""
    call.replica(name, index).check_leader_epoch(leader_epoch)
    return call.leader(name, index)


def _require_current_offsets(call: Call, leader: Replica) -> None:
    """A new leader's high watermark may be below one that the old leader has told, and offsets must not go back."""
    if leader.followers and leader.high_watermark < leader.epoch_start_offset:
        raise KafkaError(ErrorCode.OFFSET_NOT_AVAILABLE if call.version >= 5 else ErrorCode.LEADER_NOT_AVAILABLE)


def _refuse_epochs(call: Call, request: OffsetForLeaderEpochRequest, error: KafkaError) -> OffsetForLeaderEpochResponse:
    topics = [
        OffsetForLeaderTopicResult(
            topic.topic, [EpochEndOffset(error.code, wanted.partition) for wanted in topic.partitions]
        )
        for topic in request.topics
    ]
    return OffsetForLeaderEpochResponse(topics=topics)


@handles(
    OffsetForLeaderEpochRequest,
    versions=range(2, 5),
    access=each_topic(
        Operation.DESCRIBE, lambda request: (topic.topic for topic in request.topics), Operation.CLUSTER_ACTION
    ),
    refuse=_refuse_epochs,
)
def offset_for_leader_epoch(call: Call, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse:
    def answer(name: str, wanted: OffsetForLeaderPartition) -> EpochEndOffset:
        try:
            end = _leader_in_epoch(call, name, wanted.partition, wanted.current_leader_epoch).end_of_epoch(
                wanted.leader_epoch
            )
            return EpochEndOffset(ErrorCode.NONE, wanted.partition, *end or ())
        except KafkaError as error:
            return EpochEndOffset(error.code, wanted.partition)

    topics = [
        OffsetForLeaderTopicResult(topic.topic, [answer(topic.topic, wanted) for wanted in topic.partitions])
        for topic in request.topics
    ]
    return OffsetForLeaderEpochResponse(topics=topics)
