"""Produce: each partition's batch is checked and stored, or refused, alone.

A batch that would take long to check, convert or compress again is worked on by another thread, and then stored.
"""

import asyncio
import traceback
from collections.abc import Hashable
from functools import partial
from typing import cast

from kbroker.api.dispatch.access import all_of, each_topic, on_transactional_id
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Answer, Disconnect, handles
from kbroker.api.dispatch.leader_hints import hint_at_leaders
from kbroker.api.dispatch.pacing import once_answered, take_turn
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.safe_writes import NotYetAdmitted, Pending, Steps
from kbroker.security.resources import Operation
from kbroker_protocol.batch import COMPRESSION_MASK, HEADER_BYTES, MAGIC, BatchHeader, WritableBuffer, read_header
from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode, KafkaError, NeedsTime
from kbroker_protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    NodeEndpoint,
    PartitionProduceData,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from kbroker_protocol.producer import Producer
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_protocol.validation import CheckedBatch, InvalidRecords, validate_batch

_NO_ACKS, _LEADER_ACKS, _ALL_ACKS = 0, 1, -1
_NO_ERROR = ErrorCode.NONE.value  # an enum's member is slow to look up
_ADMIN_CLIENT_ID = "__admin_client"
_TRANSACTION_V2_SINCE = 12
_ERRORS_WITHOUT_LOG_START = (ErrorCode.CORRUPT_MESSAGE, ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.KAFKA_STORAGE_ERROR)
_BATCHES_PER_STEP = 4
_FLAGS_POSITION = 22  # the low byte of a batch's attributes, which is 0 in a plain one

_ACCESS = all_of(
    on_transactional_id(Operation.WRITE),
    each_topic(Operation.WRITE, lambda request: (topic.name or topic.topic_id for topic in request.topic_data)),
)


_Unsafe = list[tuple[PartitionProduceResponse, Pending]]
"""The results whose batches are written, but cannot be acknowledged yet."""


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


def _add_hints(call: Call, response: ProduceResponse) -> None:
    parts = ((t.name or t.topic_id, part.index, part) for t in response.responses for part in t.partition_responses)
    response.node_endpoints = [NodeEndpoint(*each) for each in hint_at_leaders(call, parts)]


@handles(
    ProduceRequest,
    versions=range(14),
    access=_ACCESS,
    refuse=_refuse,
    access_key=_access_key,
    add_hints=_add_hints,
    keep_records=_copy_records,
)
def produce(call: Call, request: ProduceRequest) -> Answer:
    unsafe: _Unsafe = []
    topic_data = request.topic_data
    if len(topic_data) == 1 == len(partition_data := (topic := topic_data[0]).partition_data):
        try:  # the hot path has nowhere to pause, and does without steps
            result = _append(call, request, topic, partition_data[0], unsafe)
            topics = [TopicProduceResponse(topic.name, topic.topic_id, [result])]
            if unsafe or request.acks == _NO_ACKS:
                return _answer(call, request, unsafe, topics)
            return ProduceResponse(topics)
        except (NeedsTime, NotYetAdmitted):
            pass
        except KafkaError as error:
            return _refuse(call, request, error)
    appending = take_turn(call, _append_each(call, request, unsafe), before_pause=partial(_copy_records, request))
    return once_answered(appending, partial(_answer, call, request, unsafe))


def _append_each(call: Call, request: ProduceRequest, unsafe: _Unsafe) -> Steps[list[TopicProduceResponse]]:
    topics = []
    batch_count = 0
    for topic in request.topic_data:
        results = []
        for data in topic.partition_data:
            batch_count += 1
            if not batch_count % _BATCHES_PER_STEP:
                yield None
            try:
                results.append((yield from _append_patiently(call, request, topic, data, unsafe)))
            except KafkaError as error:
                results.append(_failure(data, error))
        if results:
            topics.append(TopicProduceResponse(topic.name, topic.topic_id, results))
    return topics


def _append_patiently(
    call: Call, request: ProduceRequest, topic: TopicProduceData, data: PartitionProduceData, unsafe: _Unsafe
) -> Steps[PartitionProduceResponse]:
    checked = None
    while True:
        try:
            return _append(call, request, topic, data, unsafe, checked)
        except NeedsTime:
            checked = _check_off_loop(call, topic, data)
        except NotYetAdmitted as waiting:
            yield waiting.admission
            if error := waiting.admission.result():
                raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, error.message) from None
            continue
        yield checked


def _answer(call: Call, request: ProduceRequest, unsafe: _Unsafe, topics: list[TopicProduceResponse]) -> Answer:
    return take_turn(call, _await_each(request, unsafe, topics)) if unsafe else _acknowledge(request, topics)


def _await_each(request: ProduceRequest, unsafe: _Unsafe, topics: list[TopicProduceResponse]) -> Steps[Answer]:
    for result, pending in unsafe:
        yield pending
        if error := pending.result():
            result.error_code, result.error_message = error.code, error.message
            result.base_offset = result.log_append_time_ms = result.log_start_offset = -1
    return _acknowledge(request, topics)


def _check_off_loop(call: Call, topic: TopicProduceData, data: PartitionProduceData) -> asyncio.Future[CheckedBatch]:
    replica = call.leader(topic.name if call.version < 13 else topic.topic_id, data.index)
    produced, rules, clock = bytearray(cast(memoryview, data.records)), replica.log.config, call.cluster.clock

    def check() -> CheckedBatch:
        try:
            batch = _from_old_client(replica, produced, light_only=False) if call.version < 3 else produced
            return validate_batch(batch, rules, clock.wall_ms())
        except KafkaError as error:
            traceback.clear_frames(error.__traceback__)  # or they hold the decompressed batch until a collection
            raise

    return call.cluster.batch_thread.run(check)


def _from_old_client(replica: Replica, produced: WritableBuffer, *, light_only: bool) -> memoryview:
    from kbroker.broker.fetching.legacy import batch_for

    return memoryview(batch_for(replica, produced, light_only))


def _append(
    call: Call,
    request: ProduceRequest,
    named: TopicProduceData,
    data: PartitionProduceData,
    unsafe: _Unsafe,
    checked: asyncio.Future[CheckedBatch] | None = None,
) -> PartitionProduceResponse:
    """Raises KafkaError or NotYetAdmitted, or NeedsTime for a heavy batch that has not been `checked`."""
    version, acks, index = call.version, request.acks, data.index
    replica = call.leader(named.name if version < 13 else named.topic_id, index)
    batch: memoryview = data.records or b""  # type: ignore[assignment]
    if replica.is_internal and call.client_id != _ADMIN_CLIENT_ID:
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, "Only the broker writes to its internal topics.")
    if version < 3 and not checked:
        batch = _from_old_client(replica, batch, light_only=True)
    header = _first_header(batch) if len(batch) >= HEADER_BYTES and batch[_FLAGS_POSITION] else None
    if version < 7 and header and header.attributes & COMPRESSION_MASK == Compression.ZSTD:
        raise KafkaError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce v7 or later.")
    if acks not in (_ALL_ACKS, _LEADER_ACKS, _NO_ACKS):
        raise KafkaError(ErrorCode.INVALID_REQUIRED_ACKS)
    must_start_at_zero = False
    if header and header.is_transactional:
        _admit(call, request.transactional_id, header, replica.name)
        must_start_at_zero = version >= _TRANSACTION_V2_SINCE
    try:
        if replica.followers and acks == _ALL_ACKS:
            replica.check_enough_replicas()
        result = replica.append(
            batch, must_start_at_zero=must_start_at_zero, light_only=True, checked=checked.result() if checked else None
        )
    except KafkaError as error:
        return _refusal_by_log(data, error, batch, replica)
    base_offset, log_start_offset = result.base_offset, replica.log.log_start_offset
    response = PartitionProduceResponse(index, _NO_ERROR, base_offset, result.log_append_time_ms, log_start_offset)
    if base_offset >= replica.high_watermark:  # a repeated batch waits too, if its original still does
        end_offset = base_offset + 1
        is_for_all = acks == _ALL_ACKS
        if (
            pending := replica.when_safe(end_offset, request.timeout_ms)
            if is_for_all
            else replica.when_stored(end_offset)
        ):
            unsafe.append((response, pending))
    return response


def _first_header(batch: memoryview) -> BatchHeader | None:
    """None unless the bytes begin with a whole batch. The log refuses anything else."""
    if len(batch) < HEADER_BYTES:
        return None
    header = read_header(batch)
    return header if header.magic == MAGIC and header.size_bytes <= len(batch) else None


def _admit(call: Call, transactional_id: str | None, header: BatchHeader, name: TopicPartition) -> None:
    """A write outside its transaction would get no marker, and hold back every read_committed consumer."""
    if transactional_id is None:
        raise KafkaError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    producer, add = Producer(header.producer_id, header.producer_epoch), call.version >= _TRANSACTION_V2_SINCE
    try:
        call.cluster.transactions.admit(call.node.id, transactional_id, producer, name, add=add)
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
        case ErrorCode.NOT_COORDINATOR | ErrorCode.COORDINATOR_NOT_AVAILABLE:
            return KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, error.message)
    return error


def _refusal_by_log(
    data: PartitionProduceData, error: KafkaError, batch: memoryview, replica: Replica
) -> PartitionProduceResponse:
    """A batch that was read and refused is told the log start, by which a producer knows if its records expired."""
    response = _failure(data, error)
    header = _first_header(batch)
    is_alone = header is not None and _first_header(batch[header.size_bytes :]) is None
    if is_alone and error.code not in _ERRORS_WITHOUT_LOG_START:
        response.log_start_offset = replica.log.log_start_offset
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
