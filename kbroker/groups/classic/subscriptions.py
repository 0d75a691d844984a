"""What consumers put in the bytes that a classic group passes on. Bytes that cannot be read are no error.

Every version of a subscription or an assignment begins with the fields of version 0.
"""

from collections.abc import Container, Iterable

from kbroker_protocol import codec
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.messages.consumer_protocol import ConsumerProtocolAssignment, ConsumerProtocolSubscription

_VERSION_BYTES = 2


class _EveryTopic:
    def __contains__(self, topic: object) -> bool:
        return True


def topics_in(subscriptions: Iterable[bytes] | None) -> Container[str]:
    """Consumers whose topics are not known may be reading any."""
    if subscriptions is None:
        return _EveryTopic()
    try:
        read = [codec.decode(ConsumerProtocolSubscription, each[_VERSION_BYTES:], 0) for each in subscriptions]
    except MalformedRequest:
        return _EveryTopic()
    return {topic for subscription in read for topic in subscription.topics}


def partitions_in(assignment: bytes) -> list[tuple[str, list[int]]]:
    try:
        read = codec.decode(ConsumerProtocolAssignment, assignment[_VERSION_BYTES:], 0)
    except MalformedRequest:
        return []
    return [(each.topic, each.partitions) for each in read.assigned_partitions]
