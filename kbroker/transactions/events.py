"""What happens to transactions, and why."""

import enum

from kbroker.events import Event
from kbroker_protocol.topic_partition import TopicPartition


class AbortCause(enum.Enum):
    """A value reads as the end of "because ..."."""

    REQUESTED = "its producer aborted it"
    TIMED_OUT = "it was open for longer than its transaction.timeout.ms"
    FENCED = "a producer started with the same transactional.id"
    UNKNOWN_WRITES = "it had written to a partition that the coordinator had no record of"
    CLEARED = "the broker was cleared"
    INJECTED = "an injected fault stands for that"
    DECIDED_BEFORE_RESTART = "that was decided before the broker restarted"


class TransactionEvent(Event, frozen=True):
    transactional_id: str
    producer_id: int


class TransactionBegun(TransactionEvent, frozen=True):
    """It has its first partition."""


class TransactionCommitted(TransactionEvent, frozen=True):
    """Every marker is written."""

    partitions: frozenset[TopicPartition]


class TransactionAborted(TransactionEvent, frozen=True):
    """Every marker is written."""

    partitions: frozenset[TopicPartition]
    cause: AbortCause
