"""InitProducerId: the id that makes a producer's retries idempotent, and the epoch that fences its forerunners."""

from collections.abc import Iterable

from kbroker.api.access import Need, on_transactional_id
from kbroker.api.call import Call
from kbroker.api.handler import Parked, handles
from kbroker.api.transactions import transaction_code
from kbroker.security.resources import CLUSTER, Operation, ResourceType
from kbroker.transactions.transaction import NO_PRODUCER, Producer
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse


def _refuse(call: Call, request: InitProducerIdRequest, error: KafkaError) -> InitProducerIdResponse:
    return InitProducerIdResponse(error_code=transaction_code(error, knows_fenced=call.version >= 4), producer_epoch=-1)


def _needs(call: Call, request: InitProducerIdRequest) -> Iterable[Need]:
    if request.transactional_id is None and not call.may_on_some(Operation.WRITE, ResourceType.TOPIC):
        return [Need(Operation.IDEMPOTENT_WRITE, CLUSTER, True)]
    return on_transactional_id(Operation.WRITE)(call, request)


@handles(InitProducerIdRequest, versions=range(6), access=_needs, refuse=_refuse)
def init_producer_id(
    call: Call, request: InitProducerIdRequest
) -> InitProducerIdResponse | Parked[InitProducerIdResponse]:
    """A producer without a transactional id gets a new id every time, even if it names its old one."""
    transactional_id, claimed = request.transactional_id, Producer(request.producer_id, request.producer_epoch)
    if (claimed.id == NO_PRODUCER.id) != (claimed.epoch == NO_PRODUCER.epoch):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    if transactional_id is None:
        return _grant(call, Producer(call.broker.producer_ids.allocate(), 0))

    timeout_ms = request.transaction_timeout_ms

    def grant_epoch() -> InitProducerIdResponse:
        return _grant(call, call.broker.transactions.grant_epoch(transactional_id, claimed, timeout_ms))

    aborting = call.broker.transactions.make_way(transactional_id, claimed, timeout_ms)
    return Parked(aborting, grant_epoch) if aborting else grant_epoch()


def _grant(call: Call, producer: Producer) -> InitProducerIdResponse:
    """An earlier request may have reserved the id's block. Until that is synced, a power loss frees the id again."""
    metadata_log = call.broker.metadata.journal.partition.log
    if metadata_log.unsynced_messages:
        call.broker.flusher.sync_before_reply(metadata_log)
    return InitProducerIdResponse(producer_id=producer.id, producer_epoch=producer.epoch)
