"""The live topics: keeps the metadata log, the catalog and the partition folders in step.

Folders are made before a topic's record is stored, and set aside after its deletion is. So whenever a crash comes,
every topic that the metadata log names has its folders.
"""

import uuid
from collections.abc import Callable, Generator, Iterator
from functools import partial

import msgspec

from kbroker.broker.events import BrokerConfigChanged
from kbroker.broker.links import Links
from kbroker.broker.metadata.metadata_log import TOPIC_KIND, MetadataLog
from kbroker.broker.node import Node
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.assignments import Assignments, Replicas
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.clock import Clock
from kbroker.config import BrokerConfig, ConfigError, TopicConfig
from kbroker.config.settings.cleanup import CleanupPolicy
from kbroker.controller.partition_state import NodeIds
from kbroker.events import EventBus
from kbroker.topics.catalog import TopicCatalog, TopicRecord
from kbroker.topics.events import PartitionsAdded, TopicConfigChanged, TopicCreated, TopicDeleted
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_storage.folders.log_manager import TopicPartition

_JUST_DELETED_MS = 5000


class TopicManager:
    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        timers: Timers,
        events: EventBus,
        links: Links,
        assignments: Assignments,
        metadata: MetadataLog,
        new_id: Callable[[], uuid.UUID],
    ) -> None:
        self._config = config
        self._clock = clock
        self._timers = timers
        self._events = events
        self._links = links
        self._assignments = assignments
        self._new_id = new_id
        self._catalog = TopicCatalog(config.max_partitions)
        self._topics: dict[str | bytes, Topic] = {}  # each under both its name and its id
        self._just_deleted: set[str] = set()
        self._being_made: set[str] = set()  # topics for which a paused request is making folders
        self._being_deleted: list[str] = []  # and those whose folders one is setting aside
        self._table, records = metadata.open_table(TOPIC_KIND, TopicRecord)
        topics = [Topic(name, record, self._stored_config(record)) for name, record in records.items()]
        for topic in topics:
            for index in range(topic.partition_count):
                topic.partitions.append(
                    Partition(topic, index, assignments.stored_state(TopicPartition(topic.name, index)))
                )
            self._adopt(topic, topic.record)
        for node in links.nodes.values():
            assignments.open_replicas(node, topics)
        events.subscribe(BrokerConfigChanged, self._follow_broker_config)

    def __iter__(self) -> Iterator[Topic]:
        return (topic for key, topic in self._topics.items() if isinstance(key, str))

    def partitions(self) -> list[Partition]:
        return [partition for topic in self for partition in topic.partitions]

    def find_partition(self, name: TopicPartition) -> Partition | None:
        topic = self._topics.get(name.topic)
        return topic.partitions[name.partition] if topic and 0 <= name.partition < len(topic.partitions) else None

    def find(self, name_or_id: str | bytes) -> Topic | None:
        return self._topics.get(name_or_id)

    def get(self, name_or_id: str | bytes) -> Topic:
        topic = self._topics.get(name_or_id)
        if topic is None:
            by_name = isinstance(name_or_id, str)
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if by_name else ErrorCode.UNKNOWN_TOPIC_ID)
        return topic

    def is_being_made(self, name: str) -> bool:
        return name.lower() in self._being_made or name.lower() in self._being_deleted

    def was_just_deleted(self, name: str) -> bool:
        return name in self._just_deleted

    def check_name_is_free(self, name: str) -> None:
        self._catalog.check_name_is_free(name)

    def plan_growth(self, topic: Topic, partition_count: int) -> TopicRecord:
        """Makes every check that `grow_in_steps` makes, and changes nothing."""
        return self._catalog.plan_growth(self.get(topic.topic_id).name, partition_count)

    def plan_replicas(self, count: int, replicas: Replicas) -> list[NodeIds]:
        return self._assignments.plan(count, replicas, self._catalog.partition_total)

    def check_configs(self, name: str, configs: dict[str, str]) -> TopicConfig:
        try:
            config = TopicConfig(self._config, configs)
        except ConfigError as error:
            raise KafkaError(ErrorCode.INVALID_CONFIG, str(error)) from None
        if name in INTERNAL_TOPICS and configs.get("cleanup.policy") != CleanupPolicy.COMPACT:
            message = f"Topic '{name}' holds the broker's own state, so it must keep cleanup.policy=compact."
            raise KafkaError(ErrorCode.INVALID_CONFIG, message)
        return config

    def plan(self, name: str, partition_count: int, configs: dict[str, str]) -> Topic:
        """Makes every check that `create` makes, and changes nothing."""
        for node in self._links.running():
            node.logs.check_topic_name(name)
        config = self.check_configs(name, configs)
        return Topic(name, self._catalog.plan_creation(name, self._new_id().bytes, partition_count, configs), config)

    def create(
        self, name: str, partition_count: int, configs: dict[str, str], *, reason: str, replicas: Replicas = None
    ) -> Topic:
        for _ in self.create_in_steps(name, partition_count, configs, reason=reason, replicas=replicas):
            pass
        return self.get(name)

    def create_in_steps(
        self, name: str, partition_count: int, configs: dict[str, str], *, reason: str, replicas: Replicas = None
    ) -> Generator[None, None, Topic]:
        """Yields between partitions. The topic appears whole at the end, or not at all."""
        topic = self.plan(name, partition_count, configs)
        plan_again = partial(self._catalog.plan_creation, name, topic.topic_id, partition_count, configs)
        yield from self._add_partitions(topic, self.plan_replicas(partition_count, replicas), plan_again)
        self._events.publish(TopicCreated(name, partition_count, reason))
        return topic

    def grow_in_steps(self, topic: Topic, partition_count: int, replicas: Replicas) -> Generator[None, None, None]:
        plan = partial(self.plan_growth, topic, partition_count)
        previous_count = topic.partition_count
        plan()
        yield from self._add_partitions(topic, self.plan_replicas(partition_count - previous_count, replicas), plan)
        self._events.publish(PartitionsAdded(topic.name, previous_count, partition_count))

    def reconfigure(self, topic: Topic, configs: dict[str, str]) -> None:
        """Replaces all that the topic overrides."""
        config = self.check_configs(topic.name, configs)
        record = msgspec.structs.replace(topic.record, configs=configs)
        self._table.store(topic.name, record)
        self._adopt(topic, record)
        self._use_config(topic, config)
        self._events.publish(TopicConfigChanged(topic.name, configs))

    def delete(self, topic: Topic) -> None:
        for _ in self.delete_in_steps(topic):
            pass

    def delete_in_steps(self, topic: Topic) -> Generator[None, None, None]:
        """The topic goes at once, and its folders one by one. If this is closed early, the rest go together."""
        self._table.store(topic.name, None, self._assignments.entries({each.name: None for each in topic.partitions}))
        self._catalog.apply(topic.name, None)
        del self._topics[topic.name], self._topics[topic.topic_id]
        self._just_deleted.add(topic.name)
        forget = partial(self._just_deleted.discard, topic.name)
        self._timers.set((self, topic.name), self._clock.monotonic_ms() + _JUST_DELETED_MS, forget)
        self._being_deleted.append(topic.name.lower())
        partitions = iter(topic.partitions)
        try:
            self._events.publish(TopicDeleted(topic.name, topic.topic_id))
            for partition in partitions:
                self._assignments.remove(partition)
                yield
        finally:
            for partition in partitions:
                self._assignments.remove(partition)
            self._being_deleted.remove(topic.name.lower())

    def _stored_config(self, record: TopicRecord) -> TopicConfig:
        return TopicConfig(self._config, record.configs, stored=True)

    def _follow_broker_config(self, _: BrokerConfigChanged) -> None:
        for topic in self:
            self._use_config(topic, self._stored_config(topic.record))

    def _add_partitions(
        self, topic: Topic, planned: list[NodeIds], plan_again: Callable[[], TopicRecord]
    ) -> Generator[None, None, None]:
        """Other requests may run wherever this yields, so the record is planned again at the end."""
        if self.is_being_made(topic.name):
            code = ErrorCode.REASSIGNMENT_IN_PROGRESS if topic.partitions else ErrorCode.TOPIC_ALREADY_EXISTS
            raise KafkaError(code, f"Another request is making or deleting partitions of '{topic.name}'.")
        self._being_made.add(topic.name.lower())  # some disks ignore case
        names = [TopicPartition(topic.name, len(topic.partitions) + number) for number in range(len(planned))]
        made: list[tuple[Node, Replica]] = []
        try:
            for name, node_ids in zip(names, planned, strict=True):
                if made and not topic.is_internal:  # a coordinator cannot wait for its topic
                    yield
                for node in self._assignments.informed_nodes():
                    if node.id in node_ids:
                        made.append((node, node.replicas.create(name, self._assignments.spec_for(topic, node))))
            record = plan_again()
            states = dict(zip(names, map(self._assignments.first_state, planned), strict=True))
            self._table.store(topic.name, record, self._assignments.entries(states))
        except (KafkaError, GeneratorExit):
            for node, replica in made:
                if node.is_running:
                    node.replicas.delete(replica)
            raise
        finally:
            self._being_made.remove(topic.name.lower())
        for node, replica in made:
            node.replicas.add(replica)
        for name, state in states.items():
            topic.partitions.append(Partition(topic, name.partition, state))
            self._assignments.apply(topic.partitions[-1])
        self._adopt(topic, record)
        if len(names) > 1:  # settings may have changed between them
            self._use_config(topic, self._stored_config(record))

    def _adopt(self, topic: Topic, record: TopicRecord) -> None:
        self._catalog.apply(topic.name, record)
        topic.record = record
        self._topics[topic.name] = self._topics[topic.topic_id] = topic

    def _use_config(self, topic: Topic, config: TopicConfig) -> None:
        topic.config = config
        for node in self._links.running():
            own_config = self._assignments.spec_for(topic, node).config
            for replica in node.replicas.by_topic.get(topic.topic_id, {}).values():
                replica.reconfigure(own_config)
