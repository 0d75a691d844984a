"""Everything that requests act on, opened from the data folders each part after those that it depends on."""

import copy
import uuid

from kbroker.broker.client_quotas import ClientQuotas
from kbroker.broker.cluster import establish_cluster
from kbroker.broker.dynamic_config import DynamicConfig
from kbroker.broker.flusher import Flusher
from kbroker.broker.group_coordinator import GroupCoordinator
from kbroker.broker.housekeeping import Housekeeping
from kbroker.broker.journal import InternalTopic, Journal
from kbroker.broker.metadata_log import MetadataLog
from kbroker.broker.partition import Partition
from kbroker.broker.producer_ids import ProducerIds
from kbroker.broker.timers import Timers
from kbroker.broker.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig, TopicConfig
from kbroker.events import EventBus
from kbroker.topics.names import CONSUMER_OFFSETS
from kbroker_storage.log_manager import LogManager

_JOURNAL_CONFIGS = {"cleanup.policy": "compact", "compression.type": "producer"}
_METADATA_LOG_CONFIGS = _JOURNAL_CONFIGS | {"flush.messages": "1", "segment.bytes": str(2**20)}


class Broker:
    def __init__(self, config: BrokerConfig, clock: Clock, events: EventBus, logs: LogManager) -> None:
        self.config = config = copy.copy(config)  # dynamic settings change it, and the caller may use theirs again
        self.clock = clock
        self.events = events
        self.logs = logs
        self.timers = Timers(clock)
        self.housekeeping = Housekeeping(clock, self.timers)
        self.cluster = establish_cluster(config, logs, uuid.uuid4)

        metadata_config = TopicConfig(config, _METADATA_LOG_CONFIGS)
        metadata_log = logs.open_metadata_log(metadata_config.log_config(), clock.wall_ms())
        self.flusher = Flusher(metadata_log)
        metadata_partition = Partition(metadata_log, metadata_config, clock, self.timers, self.flusher)
        self.metadata = MetadataLog(Journal(metadata_partition, clock))
        self.producer_ids = ProducerIds(self.metadata)
        self.dynamic_config = DynamicConfig(config, events, self.metadata)
        self.client_quotas = ClientQuotas(self.metadata)
        self.topics = TopicManager(config, clock, self.timers, events, logs, self.flusher, self.metadata, uuid.uuid4)

        self.internal_topics: dict[str, InternalTopic] = {}
        offsets_topic = self._declare_internal_topic(
            CONSUMER_OFFSETS, config.offsets_topic_num_partitions, config.offsets_topic_segment_bytes
        )
        self.groups = GroupCoordinator(config, clock, self.timers, events, self.topics, offsets_topic, uuid.uuid4)
        self.groups.load()
        self.housekeeping.every(config.offsets_retention_check_interval_ms, self.groups.expire)

    async def quiesce(self) -> None:
        """Ends all background work, so that the logs can be closed."""
        await self.housekeeping.close()
        self.timers.close()
        await self.flusher.close()

    def _declare_internal_topic(self, name: str, partition_count: int, segment_bytes: int) -> InternalTopic:
        configs = _JOURNAL_CONFIGS | {"segment.bytes": str(segment_bytes)}
        self.internal_topics[name] = InternalTopic(name, partition_count, configs, self.topics, self.clock)
        return self.internal_topics[name]
