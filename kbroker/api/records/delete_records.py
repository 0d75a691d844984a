"""DeleteRecords: raises a partition's log start. The reply waits until that is on the disk, and on the followers."""

from kbroker.api.dispatch.access import each_topic
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.api.dispatch.pacing import paced
from kbroker.broker.runtime.safe_writes import Pending, Steps, until_safe
from kbroker.security.resources import Operation
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.delete_records import (
    DeleteRecordsPartitionResult,
    DeleteRecordsRequest,
    DeleteRecordsResponse,
    DeleteRecordsTopicResult,
)

_NO_OFFSET = -1


def _refuse(call: Call, request: DeleteRecordsRequest, error: KafkaError) -> DeleteRecordsResponse:
    topics = [
        DeleteRecordsTopicResult(
            name, [DeleteRecordsPartitionResult(index, _NO_OFFSET, error.code) for index in offsets]
        )
        for name, offsets in _offsets_by_topic(request).items()
    ]
    return DeleteRecordsResponse(topics=topics)


@handles(
    DeleteRecordsRequest,
    versions=range(3),
    access=each_topic(Operation.DELETE, lambda request: (topic.name for topic in request.topics)),
    refuse=_refuse,
)
@paced
def delete_records(call: Call, request: DeleteRecordsRequest) -> Steps[DeleteRecordsResponse]:
    syncs: list[Pending] = []
    unreplicated: list[tuple[DeleteRecordsPartitionResult, Pending]] = []

    def delete_before(name: str, index: int, offset: int) -> DeleteRecordsPartitionResult:
        try:
            replica = call.leader(name, index)
            if name in INTERNAL_TOPICS:
                raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION)
            syncs.append(replica.delete_records_before(offset))
        except KafkaError as error:
            return DeleteRecordsPartitionResult(index, _NO_OFFSET, error.code)
        result = DeleteRecordsPartitionResult(index, replica.log.log_start_offset)
        if pending := replica.when_deleted_everywhere(request.timeout_ms):
            unreplicated.append((result, pending))
        return result

    topics = [
        DeleteRecordsTopicResult(name, [delete_before(name, *wanted) for wanted in offsets.items()])
        for name, offsets in _offsets_by_topic(request).items()
    ]
    yield from until_safe(*syncs)
    for result, pending in unreplicated:
        yield pending
        if error := pending.result():
            result.low_watermark, result.error_code = _NO_OFFSET, error.code
    return DeleteRecordsResponse(topics=topics)


def _offsets_by_topic(request: DeleteRecordsRequest) -> dict[str, dict[int, int]]:
    """As in Kafka, the last mention of a partition is the one that counts."""
    offsets: dict[str, dict[int, int]] = {}
    for topic in request.topics:
        for wanted in topic.partitions:
            offsets.setdefault(topic.name, {})[wanted.partition_index] = wanted.offset
    return offsets
