"""What a handler knows besides its request: the broker, the version, and who is asking."""

import logging
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import AccessDenied
from kbroker.broker.node import Node
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.replication.controller import Image
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.config import BrokerConfig
from kbroker.events import Peer
from kbroker.security.resources import CLUSTER, OPERATIONS_ON, Operation, Resource, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicPartition

if TYPE_CHECKING:
    from kbroker.broker.login import Login

logger = logging.getLogger(__name__)

_DENIAL_CODES = {
    ResourceType.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ResourceType.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    ResourceType.CLUSTER: ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    ResourceType.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Endpoint(NamedTuple):
    node_id: int
    host: str
    port: int
    rack: str | None


class Session(Peer):
    """What lasts as long as a connection."""

    node: Node
    """The one that the client is connected to."""
    principal: str = "User:ANONYMOUS"
    """Who the client has proved to be, as ACLs name it."""
    login: "Login | None" = None
    """On a SASL listener."""
    plain_routes: dict[tuple[int, int], Any] = msgspec.field(default_factory=dict)
    """The dispatcher's: the API versions for which this connection meets no fault and no watch."""
    watched_counts: dict[int, int] = msgspec.field(default_factory=dict)
    """The dispatcher's: how many requests of each API have been watched."""
    muted_until_ms: int = 0
    """If it has been throttled, when its next request may be served."""
    steps: Generator[Any, None, Any] | None = None
    """What is left of a long request that is giving way to others."""

    def abandon_steps(self) -> None:
        if steps := self.steps:
            self.steps = None
            steps.close()


class Call(msgspec.Struct, gc=False):
    cluster: Cluster
    node: Node
    session: Session
    version: int
    client_id: str

    @property
    def config(self) -> BrokerConfig:
        return self.node.config

    @property
    def image(self) -> Image:
        return self.cluster.controller.image_of(self.node.id)

    @property
    def client_host(self) -> str:
        return self.session.client_host

    def topic(self, name_or_id: str | bytes) -> Topic:
        """Raises the KafkaError that belongs in the topic's part of the reply."""
        return self.cluster.topics.get(name_or_id)

    def partition(self, topic_name_or_id: str | bytes, index: int) -> Partition:
        """Raises the KafkaError that belongs in the partition's part of the reply."""
        partitions = self.topic(topic_name_or_id).partitions
        if not 0 <= index < len(partitions):
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        return partitions[index]

    def replica(self, topic_name_or_id: str | bytes, index: int) -> Replica:
        """This node's, whether it leads or follows. Raises as `partition` does."""
        try:
            return self.node.replicas.by_topic[topic_name_or_id][index]
        except KeyError:
            self.partition(topic_name_or_id, index)
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER) from None

    def leader(self, topic_name_or_id: str | bytes, index: int) -> Replica:
        replica = self.replica(topic_name_or_id, index)
        if not replica.is_leader:
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return replica

    def endpoint_of(self, node_id: int) -> Endpoint:
        """For the listener that this client uses. The nodes share a process, and so a host."""
        node, session = self.cluster.links.nodes[node_id], self.session
        port = session.advertised_port if node is self.node else node.ports[session.listener_name]
        return Endpoint(node_id, session.advertised_host, port, node.config.broker_rack)

    def check(self, resource_type: ResourceType, name: str) -> None:
        """Raises the KafkaError with which the dispatcher refused this resource's part of the request, if it did."""

    def check_partition(self, topic_name: str, index: int) -> None:
        """As `check`, for the topic and then the partition, which need not exist."""

    def require_controller(self) -> None:
        """For a change to the metadata."""
        if not self.cluster.links.reaches_controller(self.node.id):
            raise KafkaError(ErrorCode.REQUEST_TIMED_OUT, "This broker cannot reach the controller.")

    def may(self, operation: Operation, resource: Resource) -> bool:
        acls, session = self.cluster.acls, self.session
        return acls is None or acls.authorizer.allows(session.principal, session.client_host, operation, resource)

    def may_see(self, resource_type: ResourceType, name: str) -> bool:
        """A list leaves out what the caller may not describe."""
        return self.cluster.acls is None or self.may(Operation.DESCRIBE, Resource(resource_type, name))

    def may_on_some(self, operation: Operation, resource_type: ResourceType) -> bool:
        acls, principal = self.cluster.acls, self.session.principal
        return acls is None or acls.authorizer.allows_on_some(principal, self.client_host, operation, resource_type)

    def require(self, operation: Operation, resource: Resource) -> None:
        """For a need that shows only once the handler is under way. Raises KafkaError."""
        if not self.may(operation, resource):
            self.report_denial(operation, resource)
            raise self.refusal(operation, resource.type)

    def report_denial(self, operation: Operation, resource: Resource) -> None:
        denial = AccessDenied(self.session.principal, self.client_host, self.client_id, operation, resource)
        logger.warning("%s", denial)
        self.cluster.events.publish(denial)

    def refusal(self, operation: Operation, resource_type: ResourceType) -> KafkaError:
        """It does not name the resource, which the caller may know only by its id."""
        message = f"{self.session.principal} lacks {operation} on this {resource_type}."
        return KafkaError(_DENIAL_CODES[resource_type], message)

    def authorized_operations(self, resource: Resource) -> int:
        """A bit for each operation that the caller may perform. Those on the cluster are told only with Describe."""
        if resource.type is ResourceType.CLUSTER and not self.may_see(*CLUSTER):
            return 0
        return sum(1 << operation for operation in OPERATIONS_ON[resource.type] if self.may(operation, resource))


class RestrictedCall(Call, gc=False):
    """A call that is refused some of its resources. Each fails alone, where the handler looks it up or checks it."""

    refusals: Mapping[Any, KafkaError]
    """By `Resource` or, for an injected fault, by `TopicPartition`."""

    @classmethod
    def of(cls, call: Call, refusals: Mapping[Any, KafkaError]) -> "RestrictedCall":
        earlier = call.refusals if isinstance(call, RestrictedCall) else {}
        return cls(call.cluster, call.node, call.session, call.version, call.client_id, {**refusals, **earlier})

    def topic(self, name_or_id: str | bytes) -> Topic:
        name = name_or_id if isinstance(name_or_id, str) else self.cluster.topics.get(name_or_id).name
        self.check(ResourceType.TOPIC, name)
        return self.cluster.topics.get(name)

    def partition(self, topic_name_or_id: str | bytes, index: int) -> Partition:
        self.check_partition(self.topic(topic_name_or_id).name, index)
        return super().partition(topic_name_or_id, index)

    def replica(self, topic_name_or_id: str | bytes, index: int) -> Replica:
        self.partition(topic_name_or_id, index)
        return super().replica(topic_name_or_id, index)

    def check(self, resource_type: ResourceType, name: str) -> None:
        self._check(Resource(resource_type, name))

    def check_partition(self, topic_name: str, index: int) -> None:
        self.check(ResourceType.TOPIC, topic_name)
        self._check(TopicPartition(topic_name, index))

    def _check(self, part: Resource | TopicPartition) -> None:
        if refusal := self.refusals.get(part):
            raise KafkaError(refusal.code, refusal.message)
