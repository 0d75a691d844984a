"""InitProducerId: the id that makes a producer's retries idempotent, and the epoch that fences its forerunners."""

from collections.abc import Iterable

from kbroker.api.dispatch.access import Need, on_transactional_id
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.api.transactions.add_and_end import transaction_code
from kbroker.broker.runtime.safe_writes import Steps, until_safe
from kbroker.security.resources import CLUSTER, Operation, ResourceType
from kbroker.transactions.transaction import NO_PRODUCER
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from kbroker_protocol.producer import Producer


def _refuse(call: Call, request: InitProducerIdRequest, error: KafkaError) -> InitProducerIdResponse:
    return InitProducerIdResponse(error_code=transaction_code(error, knows_fenced=call.version >= 4), producer_epoch=-1)


def _needs(call: Call, request: InitProducerIdRequest) -> Iterable[Need]:
    if request.transactional_id is None and not call.may_on_some(Operation.WRITE, ResourceType.TOPIC):
        return [Need(Operation.IDEMPOTENT_WRITE, CLUSTER, True)]
    return on_transactional_id(Operation.WRITE)(call, request)


@handles(InitProducerIdRequest, versions=range(6), uses=Stored.TRANSACTIONS, access=_needs, refuse=_refuse)
@paced
def init_producer_id(call: Call, request: InitProducerIdRequest) -> Steps[InitProducerIdResponse]:
    """A producer without a transactional id gets a new id every time, even if it names its old one."""
    transactional_id, claimed = request.transactional_id, Producer(request.producer_id, request.producer_epoch)
    if (claimed.id == NO_PRODUCER.id) != (claimed.epoch == NO_PRODUCER.epoch):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    if transactional_id is None:
        producer = Producer(call.cluster.producer_ids.allocate(), 0)
    else:
        producer = yield from call.cluster.transactions.init_producer(
            transactional_id, claimed, request.transaction_timeout_ms
        )
    # An earlier request may have reserved the id's block. Until that is synced, a power loss frees the id again.
    yield from until_safe(call.cluster.metadata.when_synced())
    return InitProducerIdResponse(producer_id=producer.id, producer_epoch=producer.epoch)
