"""What the coordinator knows of one transactional id: its current producer, and that producer's latest transaction."""

import enum

import msgspec

from kbroker.transactions.events import AbortCause
from kbroker_protocol.producer import Producer
from kbroker_protocol.topic_partition import TopicPartition

NO_EPOCH = -1
NO_START_TIME = -1


NO_PRODUCER = Producer(-1, NO_EPOCH)


class State(enum.IntEnum):
    """Numbered as in `__transaction_state`."""

    EMPTY = 0
    ONGOING = 1
    PREPARE_COMMIT = 2
    PREPARE_ABORT = 3
    COMPLETE_COMMIT = 4
    COMPLETE_ABORT = 5

    @property
    def kafka_name(self) -> str:
        return self.name.title().replace("_", "")


DECIDED = frozenset({State.PREPARE_COMMIT, State.PREPARE_ABORT})
"""The outcome is stored, and some markers may not be."""
COMMITTED = frozenset({State.PREPARE_COMMIT, State.COMPLETE_COMMIT})
IDLE = frozenset({State.EMPTY, State.COMPLETE_COMMIT, State.COMPLETE_ABORT})


class Transaction(msgspec.Struct, frozen=True, kw_only=True):
    transactional_id: str
    producer: Producer
    timeout_ms: int
    state: State = State.EMPTY
    partitions: frozenset[TopicPartition] = frozenset()
    started_ms: int = NO_START_TIME
    updated_ms: int
    is_version_2: bool = False
    """Under transaction version 2 a write adds its own partition, and every end raises the epoch."""
    previous_producer_id: int = NO_PRODUCER.id
    """The id whose epochs have just run out."""
    next_producer_id: int = NO_PRODUCER.id
    """The id that takes over once the markers are written."""

    # Kafka's record has no room for these, so a restart forgets them.
    resumable_epoch: int = NO_EPOCH
    """The epoch before the last rise, unless a new producer caused that rise. Its holder may ask for the new one."""
    abort_cause: AbortCause = AbortCause.DECIDED_BEFORE_RESTART

    @property
    def next_producer(self) -> Producer:
        """Who may begin the next transaction."""
        return self.producer if self.next_producer_id == NO_PRODUCER.id else Producer(self.next_producer_id, 0)

    def accounts_for(self, partition: TopicPartition, epoch: int, *, is_open: bool) -> bool:
        """Whether it agrees with a partition that last saw its producer at this epoch.

        If not, a commit could take in an aborted transaction's records, or an epoch be handed out a second time.
        """
        if self.state in DECIDED:  # it cannot change until its markers are written
            return True
        if is_open:
            return partition in self.partitions and epoch == self.producer.epoch
        return epoch <= self.producer.epoch

    def partitions_by_topic(self) -> dict[str, list[int]]:
        by_topic: dict[str, list[int]] = {}
        for topic, index in sorted(self.partitions):
            by_topic.setdefault(topic, []).append(index)
        return by_topic
