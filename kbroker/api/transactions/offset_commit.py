"""TxnOffsetCommit: an OffsetCommit that takes effect only if its producer's transaction does."""

from collections.abc import Mapping

from kbroker.api.dispatch.access import all_of, on_group, on_transactional_id
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.api.groups.offset_commit import TOPICS_ACCESS, answer_commit, refuse_commit
from kbroker.broker.runtime.safe_writes import NotYetAdmitted, Steps
from kbroker.groups.shard import require_group_id
from kbroker.security.resources import Operation
from kbroker.topics.names import CONSUMER_OFFSETS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
    OffsetCommitResponse,
)
from kbroker_protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
    TxnOffsetCommitResponsePartition,
    TxnOffsetCommitResponseTopic,
)
from kbroker_protocol.producer import Producer
from kbroker_protocol.topic_partition import TopicPartition

_ABORTABLE_SINCE = 4
_JOINS_TRANSACTION_SINCE = 5
_TOPIC_IDS_SINCE = 6

_ACCESS = all_of(on_transactional_id(Operation.WRITE), on_group(Operation.READ), TOPICS_ACCESS)


def _refuse(call: Call, request: TxnOffsetCommitRequest, error: KafkaError) -> TxnOffsetCommitResponse:
    return _as_transactional(refuse_commit(call, _as_plain(request), error))


@handles(TxnOffsetCommitRequest, versions=range(7), uses=Stored.GROUPS, access=_ACCESS, refuse=_refuse)
@paced
def txn_offset_commit(call: Call, request: TxnOffsetCommitRequest) -> Steps[TxnOffsetCommitResponse]:
    producer = Producer(request.producer_id, request.producer_epoch)
    by_id = call.version >= _TOPIC_IDS_SINCE

    def commit(known: OffsetCommitRequest, topic_ids: Mapping[str, bytes]) -> list[ErrorCode]:
        require_group_id(known.group_id)
        _admit(call, request, producer)
        try:
            return call.cluster.groups.run(
                known.group_id, lambda shard, step: shard.commit_in_transaction(step, known, producer, topic_ids)
            )
        except KafkaError as error:
            # Before topic ids, a producer knew only the classic protocol's code for these.
            is_missing = error.code is ErrorCode.GROUP_ID_NOT_FOUND and not call.cluster.groups.find(known.group_id)
            if not by_id and (is_missing or error.code is ErrorCode.STALE_MEMBER_EPOCH):
                raise KafkaError(ErrorCode.ILLEGAL_GENERATION) from error
            raise

    while True:
        try:
            return _as_transactional(answer_commit(call, _as_plain(request), commit, by_id=by_id))
        except NotYetAdmitted as waiting:
            yield waiting.admission
            if error := waiting.admission.result():
                is_disk = error.code == ErrorCode.KAFKA_STORAGE_ERROR
                code = error.code if is_disk else ErrorCode.COORDINATOR_NOT_AVAILABLE
                raise KafkaError(code, error.message) from None


def _admit(call: Call, request: TxnOffsetCommitRequest, producer: Producer) -> None:
    """Offsets stored outside their producer's transaction would get no marker, and stay pending for ever."""
    offsets_topic = call.cluster.internal_topics[CONSUMER_OFFSETS]
    name = TopicPartition(offsets_topic.ensure().name, offsets_topic.partition_for(request.group_id))
    add = call.version >= _JOINS_TRANSACTION_SINCE
    try:
        call.cluster.transactions.admit(call.node.id, request.transactional_id, producer, name, add=add)
    except KafkaError as error:
        if error.code == ErrorCode.PRODUCER_FENCED:
            raise KafkaError(ErrorCode.INVALID_PRODUCER_EPOCH) from error
        if error.code == ErrorCode.TRANSACTION_ABORTABLE and call.version < _ABORTABLE_SINCE:
            raise KafkaError(ErrorCode.INVALID_TXN_STATE) from error
        raise


def _as_plain(request: TxnOffsetCommitRequest) -> OffsetCommitRequest:
    topics = [
        OffsetCommitRequestTopic(
            topic.name,
            topic.topic_id,
            partitions=[
                OffsetCommitRequestPartition(
                    each.partition_index,
                    each.committed_offset,
                    each.committed_leader_epoch,
                    committed_metadata=each.committed_metadata,
                )
                for each in topic.partitions
            ],
        )
        for topic in request.topics
    ]
    generation = request.generation_id_or_member_epoch
    return OffsetCommitRequest(
        request.group_id, generation, request.member_id, request.group_instance_id, topics=topics
    )


def _as_transactional(response: OffsetCommitResponse) -> TxnOffsetCommitResponse:
    topics = [
        TxnOffsetCommitResponseTopic(
            topic.name,
            topic.topic_id,
            partitions=[TxnOffsetCommitResponsePartition(p.partition_index, p.error_code) for p in topic.partitions],
        )
        for topic in response.topics
    ]
    return TxnOffsetCommitResponse(topics=topics)
