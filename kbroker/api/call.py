"""What a handler knows besides its request: the broker, the version, and who is asking."""

from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from kbroker.broker.broker import Broker
from kbroker.broker.partition import Partition
from kbroker.broker.topic_manager import Topic
from kbroker.events import Peer
from kbroker.security.resources import OPERATIONS_ON, Resource, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError

if TYPE_CHECKING:
    from kbroker.api.login import Login


class Session(Peer):
    """What lasts as long as a connection."""

    served_versions: Mapping[int, range]
    principal: str = "User:ANONYMOUS"
    """Who the client has proved to be, as ACLs name it."""
    login: "Login | None" = None
    """On a SASL listener."""
    plain_routes: dict[tuple[int, int], Any] = msgspec.field(default_factory=dict)
    """The dispatcher's: the API versions for which this connection meets no fault and no watch."""
    watched_counts: dict[int, int] = msgspec.field(default_factory=dict)
    """The dispatcher's: how many requests of each API have been watched."""
    steps: Generator[Any, None, Any] | None = None
    """What is left of a long request that is giving way to others."""

    def abandon_steps(self) -> None:
        if steps := self.steps:
            self.steps = None
            steps.close()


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


class RestrictedCall(Call, gc=False):
    """A call that is refused some of its resources. Each fails alone, where the handler looks it up."""

    refusals: Mapping[Resource, ErrorCode]

    def topic(self, name_or_id: str | bytes) -> Topic:
        name = name_or_id if isinstance(name_or_id, str) else self.broker.topics.get(name_or_id).name
        if code := self.refusals.get(Resource(ResourceType.TOPIC, name)):
            raise KafkaError(code)
        return self.broker.topics.get(name)
