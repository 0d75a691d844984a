"""What a handler knows besides its request: the broker, the version, and who is asking."""

from collections.abc import Mapping

import msgspec

from kbroker.broker.broker import Broker
from kbroker.broker.partition import Partition
from kbroker.broker.topic_manager import Topic
from kbroker.security.resources import OPERATIONS_ON, Resource
from kbroker_protocol.errors import ErrorCode, KafkaError


class Session(msgspec.Struct):
    """What lasts as long as a connection."""

    listener_name: str
    advertised_host: str
    advertised_port: int
    client_host: str
    client_port: int
    served_versions: Mapping[int, range]


class Call(msgspec.Struct, gc=False):
    broker: Broker
    session: Session
    version: int
    client_id: str

    @property
    def client_host(self) -> str:
        return self.session.client_host

    def topic(self, name_or_id: str | bytes) -> Topic:
        """Raises the KafkaError that belongs in the topic's part of the reply."""
        return self.broker.topics.get(name_or_id)

    def partition(self, topic_name_or_id: str | bytes, index: int) -> Partition:
        """Raises the KafkaError that belongs in the partition's part of the reply."""
        partitions = self.topic(topic_name_or_id).partitions
        if not 0 <= index < len(partitions):
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        return partitions[index]

    def authorized_operations(self, resource: Resource) -> int:
        """A bit for each operation that the caller may perform."""
        return sum(1 << operation for operation in OPERATIONS_ON[resource.type])
