"""What the cluster has once, however many nodes there are. Each part is opened after those that it depends on."""

import copy
import uuid
from functools import cached_property
from typing import TYPE_CHECKING

from kbroker.broker.coordinators.groups import GroupCoordinator
from kbroker.broker.coordinators.transactions.coordinator import TransactionCoordinator
from kbroker.broker.coordinators.transactions.markers import MarkerWriter
from kbroker.broker.coordinators.transactions.transaction_log import TransactionLog
from kbroker.broker.metadata.client_quotas import ClientQuotas
from kbroker.broker.metadata.dynamic_config import DynamicConfig
from kbroker.broker.metadata.group_configs import GroupConfigs
from kbroker.broker.metadata.identity import establish_identity
from kbroker.broker.metadata.journal import Journal
from kbroker.broker.metadata.metadata_log import MetadataLog, check_data
from kbroker.broker.metadata.producer_ids import ProducerIds
from kbroker.broker.metadata.scram_credentials import ScramCredentials
from kbroker.broker.node import Node
from kbroker.broker.replicas.replica import ReplicaContext
from kbroker.broker.runtime.batch_work import BatchThread
from kbroker.broker.runtime.flusher import Flusher
from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.internal_topic import InternalTopic
from kbroker.broker.topics.seeding import Seeder
from kbroker.broker.topics.time_jumps import TimeJumps
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig, TopicConfig
from kbroker.config.setting import MIB
from kbroker.events import EventBus
from kbroker.faults import FaultTable
from kbroker.topics.names import CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE
from kbroker_storage.folders.log_manager import LogManager

if TYPE_CHECKING:
    from kbroker.broker.coordinators.share.delivery import ShareDelivery
    from kbroker.broker.metadata.acl_store import AclStore

_JOURNAL_CONFIGS = {"cleanup.policy": "compact", "compression.type": "producer"}
_METADATA_LOG_CONFIGS = _JOURNAL_CONFIGS | {"flush.messages": "1", "segment.bytes": str(MIB)}


class Cluster:
    def __init__(self, config: BrokerConfig, clock: Clock, events: EventBus, logs: LogManager) -> None:
        self.config = config = copy.copy(config)  # dynamic settings change it, and the caller may use theirs again
        self.clock = clock
        self.events = events
        self.faults = FaultTable()
        self.timers = Timers(clock)
        self.batch_thread = BatchThread()
        self.housekeeping = Housekeeping(clock, self.timers)
        stored_metadata = check_data(logs)  # before anything is written, so that a refusal changes no file
        identity = establish_identity(config, logs, uuid.uuid4)
        self.id = identity.cluster_id

        metadata_config = TopicConfig(config, _METADATA_LOG_CONFIGS)
        metadata_log = logs.open_metadata_log(metadata_config.log_config(), clock.wall_ms())
        context = ReplicaContext(identity.node_id, clock, self.timers, Flusher(metadata_log))
        self.node = Node(context, config, logs, events, self.housekeeping.child())
        journal = Journal(self.node.replicas.add_metadata_log(metadata_log, metadata_config), clock)
        self.metadata = MetadataLog(journal, stored_metadata)
        self.producer_ids = ProducerIds(self.metadata)
        self.dynamic_config = DynamicConfig(config, events, self.metadata)
        self.group_configs = GroupConfigs(config, events, self.metadata)
        self.client_quotas = ClientQuotas(self.metadata)
        self.scram_credentials = ScramCredentials(self.metadata)
        self.acls = self._open_acls()
        self.topics = TopicManager(config, clock, self.timers, events, self.node, self.metadata, uuid.uuid4)
        self.seeder = Seeder(self.metadata, self.topics)
        self.time_jumps = TimeJumps(clock, self.metadata, self.topics, self.housekeeping)

        self.internal_topics: dict[str, InternalTopic] = {}
        self.groups = self._open_groups()
        self.transactions = self._open_transactions()
        self._open_share_state()

    @cached_property
    def shares(self) -> "ShareDelivery":
        """Made on first use, so that a broker without share groups starts no slower."""
        from kbroker.broker.coordinators.share.delivery import ShareDelivery
        from kbroker.broker.coordinators.share.state import ShareState

        state_topic = self.internal_topics[SHARE_GROUP_STATE]
        state = ShareState(self.clock, self.events, self.topics, self.groups, state_topic)
        return ShareDelivery(self.clock, self.timers, self.housekeeping, self.events, self.group_configs, state)

    async def quiesce(self) -> None:
        """Ends all background work, so that the logs can be closed."""
        await self.housekeeping.close()
        await self.transactions.close()
        await self.node.quiesce()
        self.timers.close()
        self.batch_thread.close()

    def _open_acls(self) -> "AclStore | None":
        if not self.config.authorizer_class_name:
            return None
        from kbroker.broker.metadata.acl_store import AclStore

        return AclStore(self.config, self.events, self.metadata)

    def _open_groups(self) -> GroupCoordinator:
        config = self.config
        offsets_topic = self._declare_internal_topic(
            CONSUMER_OFFSETS, config.offsets_topic_num_partitions, config.offsets_topic_segment_bytes
        )
        groups = GroupCoordinator(
            config, self.clock, self.timers, self.events, self.topics, offsets_topic, self.group_configs
        )
        groups.load()
        self.housekeeping.every(config.offsets_retention_check_interval_ms, groups.expire)
        return groups

    def _open_transactions(self) -> TransactionCoordinator:
        config, clock, timers, topics = self.config, self.clock, self.timers, self.topics
        state_topic = self._declare_internal_topic(
            TRANSACTION_STATE, config.transaction_state_log_num_partitions, config.transaction_state_log_segment_bytes
        )
        log = TransactionLog(state_topic, self.events)
        markers = MarkerWriter(clock, timers, topics, self.groups, log)
        coordinator = TransactionCoordinator(config, clock, timers, topics, log, markers, self.producer_ids.allocate)
        coordinator.resume(self.housekeeping)
        return coordinator

    def _open_share_state(self) -> None:
        config = self.config
        self._declare_internal_topic(
            SHARE_GROUP_STATE,
            config.share_coordinator_state_topic_num_partitions,
            config.share_coordinator_state_topic_segment_bytes,
        )
        if self.topics.find(SHARE_GROUP_STATE):
            self.shares.load()

    def _declare_internal_topic(self, name: str, partition_count: int, segment_bytes: int) -> InternalTopic:
        size_setting = "segment.bytes" if segment_bytes >= MIB else "internal.segment.bytes"
        configs = _JOURNAL_CONFIGS | {size_setting: str(segment_bytes)}
        self.internal_topics[name] = InternalTopic(name, partition_count, configs, self.topics, self.clock)
        return self.internal_topics[name]
