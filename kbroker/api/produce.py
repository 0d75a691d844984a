"""Produce: each partition's batch is checked and stored, or refused, alone.

A batch that would take long to check, convert or compress again is worked on by another thread, and then stored.
"""

import asyncio
import traceback
from collections.abc import Hashable
from functools import partial
from typing import cast

from kbroker.api.access import all_of, each_topic, on_transactional_id
from kbroker.api.call import Call
from kbroker.api.handler import Answer, Disconnect, handles
from kbroker.api.pacing import Steps, take_turn
from kbroker.broker.partition import Partition
from kbroker.security.resources import Operation
from kbroker_protocol.batch import COMPRESSION_MASK, HEADER_BYTES, MAGIC, BatchHeader, WritableBuffer, read_header
from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode, KafkaError, NeedsTime
from kbroker_protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    PartitionProduceData,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from kbroker_protocol.validation import CheckedBatch, InvalidRecords, validate_batch

_NO_ACKS, _ALL_ACKS = 0, -1
_VALID_ACKS = (_ALL_ACKS, _NO_ACKS, 1)
_ADMIN_CLIENT_ID = "__admin_client"
_TRANSACTION_V2_SINCE = 12
_ERRORS_WITHOUT_LOG_START = (ErrorCode.CORRUPT_MESSAGE, ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.KAFKA_STORAGE_ERROR)
_BATCHES_PER_STEP = 4
_FLAGS_POSITION = 22  # the low byte of a batch's attributes, which is 0 in a plain one

_ACCESS = all_of(
    on_transactional_id(Operation.WRITE),
    each_topic(Operation.WRITE, lambda request: (topic.name or topic.topic_id for topic in request.topic_data)),
)


def _refuse(call: Call, request: ProduceRequest, error: KafkaError) -> ProduceResponse | None:
    topics = [
        TopicProduceResponse(topic.name, topic.topic_id, [_failure(data, error) for data in topic.partition_data])
        for topic in request.topic_data
        if topic.partition_data
    ]
    return _acknowledge(request, topics)


def _access_key(call: Call, request: ProduceRequest) -> Hashable:
    if len(topics := request.topic_data) == 1:
        return request.transactional_id, topics[0].name or topics[0].topic_id
    return request.transactional_id, *[topic.name or topic.topic_id for topic in topics]


def _copy_records(request: ProduceRequest) -> None:
    """The receive buffer will be used again while the request is paused."""
    for topic in request.topic_data:
        for data in topic.partition_data:
            if isinstance(data.records, memoryview):
                data.records = memoryview(bytearray(data.records))


@handles(
    ProduceRequest,
    versions=range(14),
    access=_ACCESS,
    refuse=_refuse,
    access_key=_access_key,
    keep_records=_copy_records,
)
def produce(call: Call, request: ProduceRequest) -> Answer:
    if len(request.topic_data) == 1 == len((topic := request.topic_data[0]).partition_data):
        try:  # the hot path has nowhere to pause, and does without steps
            result = _append(call, request, topic, topic.partition_data[0])
            return _acknowledge(request, [TopicProduceResponse(topic.name, topic.topic_id, [result])])
        except NeedsTime:
            pass
        except KafkaError as error:
            return _refuse(call, request, error)
    return take_turn(call, _append_each(call, request), before_pause=partial(_copy_records, request))


def _append_each(call: Call, request: ProduceRequest) -> Steps[ProduceResponse | None]:
    topics = []
    batch_count = 0
    for topic in request.topic_data:
        results = []
        for data in topic.partition_data:
            batch_count += 1
            if not batch_count % _BATCHES_PER_STEP:
                yield None
            try:
                try:
                    results.append(_append(call, request, topic, data))
                    continue
                except NeedsTime:
                    checked = _check_off_loop(call, topic, data)
                yield checked
                results.append(_append(call, request, topic, data, checked))
            except KafkaError as error:
                results.append(_failure(data, error))
        if results:
            topics.append(TopicProduceResponse(topic.name, topic.topic_id, results))
    return _acknowledge(request, topics)


def _check_off_loop(call: Call, topic: TopicProduceData, data: PartitionProduceData) -> asyncio.Future[CheckedBatch]:
    partition = call.partition(topic.name if call.version < 13 else topic.topic_id, data.index)
    produced, rules, clock = bytearray(cast(memoryview, data.records)), partition.log.config, call.broker.clock

    def check() -> CheckedBatch:
        try:
            batch = _from_old_client(partition, produced, hurried=False) if call.version < 3 else produced
            return validate_batch(batch, rules, clock.wall_ms())
        except KafkaError as error:
            traceback.clear_frames(error.__traceback__)  # or they hold the decompressed batch until a collection
            raise

    return call.broker.on_batch_thread(check)


def _from_old_client(partition: Partition, produced: WritableBuffer, *, hurried: bool) -> memoryview:
    from kbroker.broker.legacy import batch_for

    return memoryview(batch_for(partition, produced, hurried))


def _append(
    call: Call,
    request: ProduceRequest,
    named: TopicProduceData,
    data: PartitionProduceData,
    checked: asyncio.Future[CheckedBatch] | None = None,
) -> PartitionProduceResponse:
    """Raises KafkaError, or NeedsTime for a heavy batch that has not been `checked`."""
    name_or_id = named.name if call.version < 13 else named.topic_id
    partition = call.partition(name_or_id, data.index)
    topic = call.broker.topics.get(name_or_id)
    batch = cast(memoryview, data.records or b"")
    if topic.is_internal and call.client_id != _ADMIN_CLIENT_ID:
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, "Only the broker writes to its internal topics.")
    if call.version < 3 and not checked:
        batch = _from_old_client(partition, batch, hurried=True)
    header = _first_header(batch) if len(batch) >= HEADER_BYTES and batch[_FLAGS_POSITION] else None
    if header and header.attributes & COMPRESSION_MASK == Compression.ZSTD and call.version < 7:
        raise KafkaError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce v7 or later.")
    if request.acks not in _VALID_ACKS:
        raise KafkaError(ErrorCode.INVALID_REQUIRED_ACKS)
    must_start_at_zero = False
    if header and header.is_transactional:
        _admit(call, request.transactional_id, header, topic.name, data.index)
        must_start_at_zero = call.version >= _TRANSACTION_V2_SINCE
    try:
        if call.broker.config.replication_enforced and request.acks == _ALL_ACKS:
            _check_in_sync_replicas(partition)
        result = partition.append(batch, must_start_at_zero, True, checked.result() if checked else None)
    except KafkaError as error:
        return _refusal_by_log(data, error, batch, partition)
    return PartitionProduceResponse(
        data.index, ErrorCode.NONE, result.base_offset, result.log_append_time_ms, partition.log.log_start_offset
    )


def _first_header(batch: memoryview) -> BatchHeader | None:
    """None unless the bytes begin with a whole batch. The log refuses anything else."""
    if len(batch) < HEADER_BYTES:
        return None
    header = read_header(batch)
    return header if header.magic == MAGIC and header.size_bytes <= len(batch) else None


def _admit(call: Call, transactional_id: str | None, header: BatchHeader, topic: str, index: int) -> None:
    """A write outside its transaction would get no marker, and hold back every read_committed consumer."""
    if transactional_id is None:
        raise KafkaError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    add = call.version >= _TRANSACTION_V2_SINCE
    try:
        call.broker.transactions.admit(
            transactional_id, header.producer_id, header.producer_epoch, topic, index, add=add
        )
    except KafkaError as error:
        raise _for_producer(error, call.version) from None


def _for_producer(error: KafkaError, version: int) -> KafkaError:
    """Says the coordinator's refusal in a code that this version's clients know."""
    match error.code:
        case ErrorCode.PRODUCER_FENCED:
            return KafkaError(ErrorCode.INVALID_PRODUCER_EPOCH)
        case ErrorCode.TRANSACTION_ABORTABLE if version < 11:
            return KafkaError(ErrorCode.INVALID_TXN_STATE, "The partition has not been added to the transaction.")
        case ErrorCode.CONCURRENT_TRANSACTIONS if version < _TRANSACTION_V2_SINCE:
            return KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, "The previous transaction is still being completed.")
        case ErrorCode.NOT_COORDINATOR:
            return KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, error.message)
    return error


def _check_in_sync_replicas(partition: Partition) -> None:
    if partition.config.min_insync_replicas > 1:
        message = f"min.insync.replicas is {partition.config.min_insync_replicas}, and there is only 1 replica."
        raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, message)


def _refusal_by_log(
    data: PartitionProduceData, error: KafkaError, batch: memoryview, partition: Partition
) -> PartitionProduceResponse:
    """A batch that was read and refused is told the log start, by which a producer knows if its records expired."""
    response = _failure(data, error)
    header = _first_header(batch)
    is_alone = header is not None and _first_header(batch[header.size_bytes :]) is None
    if is_alone and error.code not in _ERRORS_WITHOUT_LOG_START:
        response.log_start_offset = partition.log.log_start_offset
    return response


def _failure(data: PartitionProduceData, error: KafkaError) -> PartitionProduceResponse:
    response = PartitionProduceResponse(data.index, error.code, base_offset=-1, error_message=error.message)
    if isinstance(error, InvalidRecords):
        response.record_errors = [BatchIndexAndErrorMessage(*fault) for fault in error.record_errors]
    return response


def _acknowledge(request: ProduceRequest, topics: list[TopicProduceResponse]) -> ProduceResponse | None:
    """Without acks there is no reply to carry an error. Closing the connection makes the client look again."""
    if request.acks != _NO_ACKS:
        return ProduceResponse(topics)
    for topic in topics:
        for result in topic.partition_responses:
            if result.error_code:
                cause = result.error_message or ErrorCode(result.error_code).name
                name = topic.name or topic.topic_id.hex()
                raise Disconnect(f"a write with acks=0 to {name!r}, partition {result.index}, failed: {cause}")
    return None
