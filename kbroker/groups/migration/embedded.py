"""Translates between a consumer group's partitions and the bytes that classic members exchange.

Those bytes begin with their version, and name their topics. A later version only adds fields at the end.
"""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from kbroker.groups.classic.group import Member as ClassicMember
from kbroker.groups.group import KnownTopics
from kbroker_protocol import codec
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.messages.consumer_group_records import ClassicMemberMetadata, ClassicProtocol
from kbroker_protocol.messages.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    TopicPartition,
)
from kbroker_protocol.topic_partition import TopicIdPartition, by_topic

_VERSION_BYTES = 2
_LATEST_VERSION = ConsumerProtocolAssignment.VERSIONS[-1]

EmbeddedT = TypeVar("EmbeddedT", ConsumerProtocolSubscription, ConsumerProtocolAssignment)


class _OfOneTopic(Protocol):
    @property
    def topic(self) -> str: ...
    @property
    def partitions(self) -> list[int]: ...


def read(embedded_type: type[EmbeddedT], data: bytes) -> EmbeddedT:
    """Raises MalformedRequest."""
    if (version := _version_of(data)) < 0:
        raise MalformedRequest(f"{version} is not a version of the consumer protocol")
    return codec.decode(embedded_type, data[_VERSION_BYTES:], version)


def existing(named: Iterable[_OfOneTopic], topics: KnownTopics) -> frozenset[TopicIdPartition]:
    return frozenset(
        TopicIdPartition(topic.topic_id, index)
        for each in named
        if (topic := topics.find(each.topic))
        for index in each.partitions
        if 0 <= index < topic.partition_count
    )


def write_assignment(partitions: Iterable[TopicIdPartition], subscription: bytes, topics: KnownTopics) -> bytes:
    """In the version of the member's subscription, which it is sure to understand."""
    found = [(topics.find(topic_id), indexes) for topic_id, indexes in by_topic(partitions)]
    assignment = ConsumerProtocolAssignment([TopicPartition(topic.name, indexes) for topic, indexes in found if topic])
    version = max(_version_of(subscription), 0)
    return version.to_bytes(_VERSION_BYTES) + codec.encode(assignment, version)


def stored_form(member: ClassicMember) -> ClassicMemberMetadata:
    """What a consumer group keeps of a classic member, so that it can become one again."""
    return ClassicMemberMetadata(member.session_timeout_ms, [ClassicProtocol(*one) for one in member.protocols.items()])


def _version_of(data: bytes) -> int:
    return min(int.from_bytes(data[:_VERSION_BYTES], signed=True), _LATEST_VERSION)
