"""DescribeTransactions and ListTransactions: what the coordinator knows, for tools."""

from collections.abc import Callable

from kbroker.api.dispatch.access import anyone, each
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import check_repeats
from kbroker.security.resources import Operation, ResourceType
from kbroker.transactions.transaction import State
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import describe_transactions as described
from kbroker_protocol.messages import list_transactions as listed

# A filter may also name the two states that Kafka passes through and never stores.
_STATE_NAMES = {state.kafka_name for state in State} | {"Dead", "PrepareEpochFence"}


def _refuse_describe(
    call: Call, request: described.DescribeTransactionsRequest, error: KafkaError
) -> described.DescribeTransactionsResponse:
    states = [described.TransactionState(error.code, name) for name in request.transactional_ids]
    return described.DescribeTransactionsResponse(transaction_states=states)


@handles(
    described.DescribeTransactionsRequest,
    versions=range(1),
    uses=Stored.TRANSACTIONS,
    access=each(ResourceType.TRANSACTIONAL_ID, Operation.DESCRIBE, lambda request: request.transactional_ids),
    refuse=_refuse_describe,
)
def describe_transactions(
    call: Call, request: described.DescribeTransactionsRequest
) -> described.DescribeTransactionsResponse:
    check_repeats(call, request.transactional_ids)
    states = [_describe(call, transactional_id) for transactional_id in request.transactional_ids]
    return described.DescribeTransactionsResponse(transaction_states=states)


def _describe(call: Call, transactional_id: str) -> described.TransactionState:
    try:
        call.check(ResourceType.TRANSACTIONAL_ID, transactional_id)
    except KafkaError as error:
        return described.TransactionState(error.code, transactional_id)
    transaction = call.cluster.transactions.find(transactional_id)
    if transaction is None:
        code = ErrorCode.TRANSACTIONAL_ID_NOT_FOUND if transactional_id else ErrorCode.INVALID_REQUEST
        return described.TransactionState(code, transactional_id)
    return described.TransactionState(
        transactional_id=transactional_id,
        transaction_state=transaction.state.kafka_name,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_start_time_ms=transaction.started_ms,
        producer_id=transaction.producer.id,
        producer_epoch=transaction.producer.epoch,
        topics=[
            described.TopicData(name, indexes)
            for name, indexes in transaction.partitions_by_topic().items()
            if call.may_see(ResourceType.TOPIC, name)
        ],
    )


def _refuse_list(
    call: Call, request: listed.ListTransactionsRequest, error: KafkaError
) -> listed.ListTransactionsResponse:
    return listed.ListTransactionsResponse(error_code=error.code)


@handles(listed.ListTransactionsRequest, versions=range(3), access=anyone, refuse=_refuse_list)
def list_transactions(call: Call, request: listed.ListTransactionsRequest) -> listed.ListTransactionsResponse:
    """An empty filter lets everything through. As in Kafka, a transaction's duration runs on after its end."""
    states, producer_ids = dict.fromkeys(request.state_filters), set(request.producer_id_filters)
    matches = _matcher(request.transactional_id_pattern) if request.transactional_id_pattern else None
    found = [
        listed.TransactionState(transaction.transactional_id, transaction.producer.id, transaction.state.kafka_name)
        for transaction in call.cluster.transactions.coordinated_by(call.node.id)
        if (not states or transaction.state.kafka_name in states)
        and (not producer_ids or transaction.producer.id in producer_ids)
        and (request.duration_filter < 0 or call.cluster.clock.age_ms(transaction.started_ms) > request.duration_filter)
        and (not matches or matches(transaction.transactional_id))
        and call.may_see(ResourceType.TRANSACTIONAL_ID, transaction.transactional_id)
    ]
    unknown = [name for name in states if name not in _STATE_NAMES]
    return listed.ListTransactionsResponse(unknown_state_filters=unknown, transaction_states=found)


def _matcher(pattern: str) -> Callable[[str], object]:
    """RE2 is the dialect that Kafka takes, and it never backtracks, so no pattern can stall the broker."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        fullmatch: Callable[[str], object] = re2.compile(pattern, options).fullmatch
    except re2.error:
        raise KafkaError(ErrorCode.INVALID_REGULAR_EXPRESSION) from None
    return fullmatch
