"""The topics that a group of consumers reads, whose offsets must be kept.

This is the one look that the broker takes inside a subscription, and one that it cannot read is no error.
"""

from collections.abc import Container

from kbroker.groups.classic.group import ClassicGroup
from kbroker_protocol import codec
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.messages.consumer_protocol import ConsumerProtocolSubscription

CONSUMER_PROTOCOL = "consumer"

_VERSION_BYTES = 2


class _EveryTopic:
    def __contains__(self, topic: object) -> bool:
        return True


def subscribed_topics(group: ClassicGroup) -> Container[str]:
    """As of the current generation. Consumers whose topics are not known may be reading any."""
    if group.protocol_type != CONSUMER_PROTOCOL:
        return ()
    if group.subscriptions is None:
        return _EveryTopic()
    try:
        # Every version begins with the fields of version 0.
        read = [codec.decode(ConsumerProtocolSubscription, each[_VERSION_BYTES:], 0) for each in group.subscriptions]
    except MalformedRequest:
        return _EveryTopic()
    return {topic for subscription in read for topic in subscription.topics}
