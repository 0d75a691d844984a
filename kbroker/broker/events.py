"""What happens to the running broker, beyond its topics, groups and transactions."""

from enum import StrEnum
from typing import TYPE_CHECKING

from kbroker.config.entry import shorten
from kbroker.controller.partition_state import PartitionState
from kbroker.events import Event
from kbroker.faults import FaultRule
from kbroker.security.resources import Operation, Resource
from kbroker_protocol.topic_partition import TopicPartition

if TYPE_CHECKING:
    from kbroker.security.acls import Acl

_MAX_NAME_CHARS = 255  # enough to write the missing ACL from


class BrokerConfigChanged(Event, frozen=True):
    """For whoever keeps a value worked out from the broker's settings."""

    node_id: int | None
    """None for the defaults of all nodes."""


class ShareSessionEnded(Event, frozen=True):
    group_id: str
    member_id: str
    node_id: int


class NodeChange(StrEnum):
    STARTED = "started"
    STOPPED = "stopped"
    CRASHED = "crashed"
    ISOLATED = "was isolated"
    FENCED = "was fenced"
    RECONNECTED = "was reconnected"
    HELD = "had its replication held"
    RELEASED = "had its replication released"
    BECAME_CONTROLLER = "became the controller"


class NodeChanged(Event, frozen=True):
    node_id: int
    change: NodeChange


class PartitionChanged(Event, frozen=True):
    """Its leader, replicas or in-sync set."""

    name: TopicPartition
    before: PartitionState
    after: PartitionState
    cause: str


class RecordsAppended(Event, frozen=True):
    """Published only while an `AppendFeed` is open. Transaction markers take offsets too."""

    topic: str
    partition: int
    base_offset: int
    end_offset: int


class FaultFired(Event, frozen=True):
    rule: FaultRule
    client_id: str


class TimeAdvanced(Event, frozen=True):
    duration_ms: int


class AclChanged(Event, frozen=True):
    acl: "Acl"
    exists: bool


class AccessDenied(Event, frozen=True):
    principal: str
    host: str
    client_id: str
    operation: Operation
    resource: Resource

    def __str__(self) -> str:
        who = f"{self.principal[:_MAX_NAME_CHARS]!r} at {self.host} (client {shorten(self.client_id)!r})"
        return f"denied: {who} lacks {self.operation} on {self.resource.type} {self.resource.name[:_MAX_NAME_CHARS]!r}"


class DroppedVersionUsed(Event, frozen=True):
    """A request was served in a version that Kafka 4 refuses."""

    client_id: str
    api_key: int
    version: int
