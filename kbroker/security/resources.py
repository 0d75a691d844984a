"""The things that a request can touch and the operations on them, numbered as on the wire."""

from enum import IntEnum
from typing import NamedTuple


class Term(IntEnum):
    """It prints as Kafka's tools spell it, such as DescribeConfigs."""

    def __str__(self) -> str:
        return self.name.title().replace("_", "")


class ResourceType(Term):
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class Operation(Term):
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


class Resource(NamedTuple):
    type: ResourceType
    name: str


CLUSTER = Resource(ResourceType.CLUSTER, "kafka-cluster")

_DESCRIBE_AND_CONFIGURE = {Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS}
_ADMINISTER = _DESCRIBE_AND_CONFIGURE | {Operation.CREATE, Operation.ALTER}

OPERATIONS_ON = {
    ResourceType.TOPIC: _ADMINISTER | {Operation.READ, Operation.WRITE, Operation.DELETE},
    ResourceType.GROUP: _DESCRIBE_AND_CONFIGURE | {Operation.READ, Operation.DELETE},
    ResourceType.CLUSTER: _ADMINISTER | {Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE},
    ResourceType.TRANSACTIONAL_ID: {Operation.WRITE, Operation.DESCRIBE},
}
