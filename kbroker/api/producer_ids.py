"""InitProducerId: the id that makes a producer's retries idempotent."""

from kbroker.api.access import on_transactional_id
from kbroker.api.call import Call
from kbroker.api.handler import handles
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse


def _refuse(call: Call, request: InitProducerIdRequest, error: KafkaError) -> InitProducerIdResponse:
    return InitProducerIdResponse(error_code=error.code, producer_epoch=-1)


@handles(InitProducerIdRequest, versions=range(6), access=on_transactional_id(Operation.WRITE), refuse=_refuse)
def init_producer_id(call: Call, request: InitProducerIdRequest) -> InitProducerIdResponse:
    """A producer without a transactional id gets a new id every time, even if it names its old one."""
    if (request.producer_id == -1) != (request.producer_epoch == -1) or request.transactional_id == "":
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    if request.transactional_id is not None:
        raise KafkaError(ErrorCode.NOT_COORDINATOR)
    return InitProducerIdResponse(producer_id=call.broker.producer_ids.allocate(), producer_epoch=0)
