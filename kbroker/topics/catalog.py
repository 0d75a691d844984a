"""The rules for which topics may exist. Planning changes nothing: only `apply` does, live and at start-up alike."""

import msgspec

from kbroker.topics.names import CLUSTER_METADATA, INTERNAL_TOPICS, check_topic_name, collision_key
from kbroker_protocol.errors import ErrorCode, KafkaError


class TopicRecord(msgspec.Struct, frozen=True):
    """A topic as the metadata log stores it, under its name."""

    topic_id: bytes
    partition_count: int
    configs: dict[str, str] = {}


class TopicCatalog:
    def __init__(self, max_partitions: int) -> None:
        self._max_partitions = max_partitions
        self._records: dict[str, TopicRecord] = {}
        self._names_by_collision_key: dict[str, str] = {}
        self.partition_total = 0

    def check_name_is_free(self, name: str) -> None:
        check_topic_name(name)
        if name == CLUSTER_METADATA:
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"The topic name {name!r} is reserved.")
        if name in self._records:
            raise KafkaError(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
        if other := self._names_by_collision_key.get(collision_key(name)):
            message = f"Topic '{name}' collides with topic '{other}': they differ only in '.' and '_'."
            raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)

    def plan_creation(self, name: str, topic_id: bytes, partition_count: int, configs: dict[str, str]) -> TopicRecord:
        self.check_name_is_free(name)
        if partition_count < 1:
            raise KafkaError(
                ErrorCode.INVALID_PARTITIONS, f"A topic needs at least 1 partition, not {partition_count}."
            )
        # Groups must keep working on a broker that is full.
        if name not in INTERNAL_TOPICS:
            self._check_room_for(partition_count)
        return TopicRecord(topic_id, partition_count, configs)

    def plan_growth(self, name: str, partition_count: int) -> TopicRecord:
        record = self._records[name]
        if partition_count <= record.partition_count:
            message = f"Topic '{name}' already has {record.partition_count} partition(s), and the count can only rise."
            raise KafkaError(ErrorCode.INVALID_PARTITIONS, message)
        if name in INTERNAL_TOPICS:
            message = f"Topic '{name}' cannot grow: the broker finds its own state there by the partition count."
            raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
        self._check_room_for(partition_count - record.partition_count)
        return msgspec.structs.replace(record, partition_count=partition_count)

    def apply(self, name: str, record: TopicRecord | None) -> None:
        """None deletes the topic."""
        if previous := self._records.pop(name, None):
            self.partition_total -= previous.partition_count
            del self._names_by_collision_key[collision_key(name)]
        if record:
            self._records[name] = record
            self.partition_total += record.partition_count
            self._names_by_collision_key[collision_key(name)] = name

    def _check_room_for(self, partition_count: int) -> None:
        if self.partition_total + partition_count > self._max_partitions:
            raise KafkaError(
                ErrorCode.POLICY_VIOLATION,
                f"{partition_count} more partitions would take the broker past max.partitions={self._max_partitions}.",
            )
