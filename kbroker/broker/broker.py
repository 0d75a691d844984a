"""Everything that requests act on, opened from the data folders each part after those that it depends on."""

import asyncio
import copy
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

from kbroker.broker.cleanup import Cleanup
from kbroker.broker.client_quotas import ClientQuotas
from kbroker.broker.cluster import establish_cluster
from kbroker.broker.dynamic_config import DynamicConfig
from kbroker.broker.flusher import Flusher, ResultT
from kbroker.broker.folder_check import FolderCheck
from kbroker.broker.group_configs import GroupConfigs
from kbroker.broker.group_coordinator import GroupCoordinator
from kbroker.broker.housekeeping import Housekeeping
from kbroker.broker.journal import InternalTopic, Journal
from kbroker.broker.log_mover import LogMover
from kbroker.broker.metadata_log import MetadataLog, check_data
from kbroker.broker.partition import Partition
from kbroker.broker.producer_ids import ProducerIds
from kbroker.broker.scram_credentials import ScramCredentials
from kbroker.broker.seeding import Seeder
from kbroker.broker.time_jumps import TimeJumps
from kbroker.broker.timers import Timers
from kbroker.broker.topic_manager import TopicManager
from kbroker.broker.transaction_coordinator import TransactionCoordinator
from kbroker.broker.transaction_log import TransactionLog
from kbroker.broker.transaction_markers import MarkerWriter
from kbroker.clock import Clock
from kbroker.config import BrokerConfig, TopicConfig
from kbroker.config.setting import MIB
from kbroker.events import EventBus
from kbroker.faults import FaultTable
from kbroker.topics.names import CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE
from kbroker_storage.log_manager import LogManager

if TYPE_CHECKING:
    from kbroker.broker.acl_store import AclStore
    from kbroker.broker.fetch_sessions import FetchSessions
    from kbroker.broker.share_delivery import ShareDelivery
    from kbroker.broker.share_sessions import ShareSessions

_JOURNAL_CONFIGS = {"cleanup.policy": "compact", "compression.type": "producer"}
_METADATA_LOG_CONFIGS = _JOURNAL_CONFIGS | {"flush.messages": "1", "segment.bytes": str(MIB)}
_CHECKPOINT_INTERVAL_MS = 60_000


class Broker:
    def __init__(self, config: BrokerConfig, clock: Clock, events: EventBus, logs: LogManager) -> None:
        self.config = config = copy.copy(config)  # dynamic settings change it, and the caller may use theirs again
        self.clock = clock
        self.events = events
        self.logs = logs
        self.faults = FaultTable()
        self.timers = Timers(clock)
        self._batch_thread = ThreadPoolExecutor(1, thread_name_prefix="kbroker-batches")
        self.housekeeping = Housekeeping(clock, self.timers)
        stored_metadata = check_data(logs)  # before anything is written, so that a refusal changes no file
        self.cluster = establish_cluster(config, logs, uuid.uuid4)

        metadata_config = TopicConfig(config, _METADATA_LOG_CONFIGS)
        metadata_log = logs.open_metadata_log(metadata_config.log_config(), clock.wall_ms())
        self.flusher = Flusher(metadata_log)
        metadata_partition = Partition(metadata_log, metadata_config, clock, self.timers, self.flusher)
        self.metadata = MetadataLog(Journal(metadata_partition, clock), stored_metadata)
        self.producer_ids = ProducerIds(self.metadata)
        self.dynamic_config = DynamicConfig(config, events, self.metadata)
        self.group_configs = GroupConfigs(config, events, self.metadata)
        self.client_quotas = ClientQuotas(self.metadata)
        self.scram_credentials = ScramCredentials(self.metadata)
        self.acls = self._open_acls()
        self.topics = TopicManager(config, clock, self.timers, events, logs, self.flusher, self.metadata, uuid.uuid4)
        self.seeder = Seeder(self.metadata, self.topics, self.flusher)
        self.time_jumps = TimeJumps(clock, self.metadata, self.topics, self.housekeeping)
        self.mover = LogMover(logs, self.flusher)

        self.internal_topics: dict[str, InternalTopic] = {}
        self.groups = self._open_groups()
        self.transactions = self._open_transactions()
        self._open_share_state()
        self.folder_check = FolderCheck(logs.watch, self.housekeeping, events)
        self.housekeeping.every(_CHECKPOINT_INTERVAL_MS, logs.write_checkpoints)
        # Last, so that after a jump in time it also cleans up what the other jobs have expired.
        self.cleanup = Cleanup(config, self.housekeeping, events, self.flusher, self.topics, metadata_partition)

    @cached_property
    def fetch_sessions(self) -> "FetchSessions":
        from kbroker.broker.fetch_sessions import FetchSessions

        return FetchSessions(self.config.fetch_sessions_max_partitions, self.topics, self.events)

    @cached_property
    def shares(self) -> "ShareDelivery":
        """Made on first use, so that a broker without share groups starts no slower."""
        from kbroker.broker.share_delivery import ShareDelivery
        from kbroker.broker.share_state import ShareState

        state_topic = self.internal_topics[SHARE_GROUP_STATE]
        state = ShareState(self.clock, self.events, self.topics, self.groups, state_topic)
        return ShareDelivery(self.clock, self.timers, self.housekeeping, self.events, self.group_configs, state)

    @cached_property
    def share_sessions(self) -> "ShareSessions":
        from kbroker.broker.share_sessions import ShareSessions

        return ShareSessions(self.config.group_share_max_share_sessions, self.events, self.shares.release_records)

    def on_batch_thread(self, work: Callable[[], ResultT]) -> asyncio.Future[ResultT]:
        """For heavy work on a copy of a batch. There is one thread, so one batch at a time is held decompressed."""
        return asyncio.get_running_loop().run_in_executor(self._batch_thread, work)

    async def quiesce(self) -> None:
        """Ends all background work, so that the logs can be closed."""
        await self.housekeeping.close()
        await self.mover.close()
        await self.transactions.markers.close()
        self.timers.close()
        self._batch_thread.shutdown(cancel_futures=True)
        await self.flusher.close()
        self.folder_check.find_loss()  # one that came since the last look must not pass for a clean stop

    def _open_acls(self) -> "AclStore | None":
        if not self.config.authorizer_class_name:
            return None
        from kbroker.broker.acl_store import AclStore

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
        markers = MarkerWriter(clock, timers, self.flusher, topics, self.groups, log)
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
