"""What the cluster has once, however many nodes there are. Each part is opened after those that it depends on.

A coordinator that has no stored state is made on first use, so that it does not slow the start.
"""

import copy
import uuid
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

from kbroker.broker.links import Links
from kbroker.broker.metadata.client_quotas import ClientQuotas
from kbroker.broker.metadata.dynamic_config import DynamicConfig
from kbroker.broker.metadata.identity import check_node_count, find_identity, store_node_count
from kbroker.broker.metadata.journal import Journal
from kbroker.broker.metadata.metadata_log import MetadataLog, check_logs, read_metadata
from kbroker.broker.metadata.producer_ids import ProducerIds
from kbroker.broker.metadata.scram_credentials import ScramCredentials
from kbroker.broker.node import Node
from kbroker.broker.replicas.replica import ReplicaContext
from kbroker.broker.replication.controller import Controller
from kbroker.broker.replication.replicator import Replicator
from kbroker.broker.runtime.batch_work import BatchThread
from kbroker.broker.runtime.flusher import Flusher
from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.assignments import Assignments
from kbroker.broker.topics.internal_topic import InternalTopic
from kbroker.broker.topics.internal_topic_specs import JOURNAL_CONFIGS, internal_topic_specs
from kbroker.broker.topics.seeding import Seeder
from kbroker.broker.topics.time_jumps import TimeJumps
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig, TopicConfig
from kbroker.config.nodes import node_configs
from kbroker.config.setting import HOUR_MS, MIB
from kbroker.events import EventBus
from kbroker.faults import FaultTable
from kbroker.topics.names import CONSUMER_OFFSETS, INTERNAL_TOPICS, SHARE_GROUP_STATE, TRANSACTION_STATE
from kbroker_storage.folders.log_manager import Identity, LogManager

if TYPE_CHECKING:
    from kbroker.broker.coordinators.groups import GroupCoordinator
    from kbroker.broker.coordinators.share.delivery import ShareDelivery
    from kbroker.broker.coordinators.transactions.coordinator import TransactionCoordinator
    from kbroker.broker.metadata.acl_store import AclStore
    from kbroker.broker.metadata.group_configs import GroupConfigs

_METADATA_LOG_CONFIGS = JOURNAL_CONFIGS | {"flush.messages": "1", "segment.bytes": str(MIB)}


class NodeHost(Protocol):
    """What runs the nodes: it has their folders and their ports."""

    def open_logs(self, config: BrokerConfig) -> LogManager:
        """Locks the folders of one node of a cluster."""

    async def start_node(self, node_id: int) -> None: ...

    async def stop_node(self, node_id: int, *, crash: bool) -> None: ...


class Cluster:
    def __init__(self, config: BrokerConfig, clock: Clock, events: EventBus, logs: LogManager, host: NodeHost) -> None:
        """`logs` holds the metadata log. With one node, it is that node's too."""
        self.config = config = copy.copy(config)  # dynamic settings change it, and the caller may use theirs again
        self.clock = clock
        self.events = events
        self.host = host
        self.registry_endpoint: str | None = None  # the Schema Registry's scheme and port, for the commands
        self.faults = FaultTable()
        self.timers = Timers(clock)
        self.batch_thread = BatchThread()
        self.housekeeping = Housekeeping(clock, self.timers)
        self.links = Links()
        self._open_nodes(logs)
        self.producer_ids = ProducerIds(self.metadata)
        self.client_quotas = ClientQuotas(self.metadata)
        self.scram_credentials = ScramCredentials(self.metadata)
        self.acls = self._open_acls()

        self._assignments = Assignments(config, self.links, self.metadata)
        self.topics = TopicManager(
            config, clock, self.timers, events, self.links, self._assignments, self.metadata, uuid.uuid4
        )
        self.controller = Controller(config, clock, self.timers, events, self.links, self.topics, self._assignments)
        self.replicator = Replicator(config, clock, self.timers, events, self.links, self.topics, self.controller)
        self.controller.start(self.housekeeping)
        self.housekeeping.every(HOUR_MS, self.replicator.catch_up)  # for jumps in time, which age followers' lag
        self.seeder = Seeder(self.metadata, self.topics)
        self.time_jumps = TimeJumps(clock, events, self.metadata, self.topics, self.links, self.housekeeping)

        self.internal_topics = {
            spec.name: InternalTopic(spec, self.topics, self.links, clock, events)
            for spec in internal_topic_specs(config)
        }
        self._load_coordinators()

    @cached_property
    def group_configs(self) -> "GroupConfigs":
        from kbroker.broker.metadata.group_configs import GroupConfigs

        return GroupConfigs(self.config, self.events, self.metadata)

    @cached_property
    def groups(self) -> "GroupCoordinator":
        from kbroker.broker.coordinators.groups import GroupCoordinator

        offsets_topic = self.internal_topics[CONSUMER_OFFSETS]
        groups = GroupCoordinator(
            self.config, self.clock, self.timers, self.events, self.topics, offsets_topic, self.group_configs
        )
        self.housekeeping.every(self.config.offsets_retention_check_interval_ms, groups.expire)
        return groups

    @cached_property
    def transactions(self) -> "TransactionCoordinator":
        from kbroker.broker.coordinators.transactions.coordinator import TransactionCoordinator
        from kbroker.broker.coordinators.transactions.markers import MarkerWriter
        from kbroker.broker.coordinators.transactions.transaction_log import TransactionLog

        config, clock, timers, topics = self.config, self.clock, self.timers, self.topics
        state_topic = self.internal_topics[TRANSACTION_STATE]
        log = TransactionLog(state_topic, self.events)
        markers = MarkerWriter(clock, timers, self.links, topics, self.groups, log, state_topic.spec.timeout_ms)
        return TransactionCoordinator(
            config, clock, timers, self.housekeeping, topics, state_topic, log, markers, self.producer_ids.allocate
        )

    @cached_property
    def shares(self) -> "ShareDelivery":
        from kbroker.broker.coordinators.share.delivery import ShareDelivery
        from kbroker.broker.coordinators.share.state import ShareState

        state_topic = self.internal_topics[SHARE_GROUP_STATE]
        state = ShareState(self.clock, self.events, self.topics, self.groups, state_topic)
        return ShareDelivery(self.clock, self.timers, self.housekeeping, self.events, self.group_configs, state)

    def reopen_node(self, node_id: int, logs: LogManager) -> Node:
        """Recovers a stopped node's replicas. `controller.note_start` comes next. Raises DataFolderError."""
        earlier = self.links.nodes[node_id]
        own = (each for each in self.topics.partitions() if node_id in each.state.replicas)
        logs.check_logs({each.name: each.topic.topic_id for each in own}, journals=INTERNAL_TOPICS)
        logs.set_identity(Identity(self.id, node_id))  # its folder may be new
        node = self._new_node(node_id, earlier.config, logs)
        node.ports = earlier.ports
        try:
            self._assignments.open_replicas(node, self.topics, earlier)
        except BaseException:
            node.end_jobs()
            raise
        self.links.nodes[node_id] = node
        return node

    def find_loss(self) -> str | None:
        """Looks at the data folders now. Returns why the cluster cannot go on, if so."""
        return next(filter(None, (node.folder_check.find_loss() for node in self._with_open_logs())), None)

    async def quiesce(self) -> list[LogManager]:
        """Ends all background work. Returns the logs, which can now be closed, with the metadata log's last."""
        nodes = self._with_open_logs()
        await self.housekeeping.close()
        if len(self.links.nodes) > 1:  # or a commit could wait for followers that copy no more
            for node in self.links.running():
                node.halt()
        await self.replicator.close()
        if "transactions" in vars(self):
            await self.transactions.close()
        for node in nodes:
            await node.quiesce()
        self.timers.close()
        self.batch_thread.close()
        return [node.logs for node in nodes]

    def _with_open_logs(self) -> list[Node]:
        return list(dict.fromkeys([*self.links.running(), self._metadata_node]))

    def _open_nodes(self, logs: LogManager) -> None:
        config, clock = self.config, self.clock
        # Everything is checked before anything is written, so that a refusal changes no file.
        stored = read_metadata(logs)
        check_node_count(config, stored)
        identity = find_identity(config, logs, uuid.uuid4)
        configs = node_configs(config, identity.node_id)
        node_logs = {each: logs if len(configs) == 1 else self.host.open_logs(configs[each]) for each in configs}
        for node_id in configs:
            check_logs(node_logs[node_id], stored, node_id)

        self.id = identity.cluster_id
        logs.set_identity(identity)
        metadata_config = TopicConfig(config, _METADATA_LOG_CONFIGS)
        metadata_log = logs.open_metadata_log(metadata_config.log_config(), clock.wall_ms())
        self._new_flusher = partial(Flusher, metadata_log)
        self._metadata_node = self._new_node(identity.node_id, config, logs)
        journal = Journal(self._metadata_node.replicas.add_metadata_log(metadata_log, metadata_config), clock)
        self.metadata = MetadataLog(journal, stored)
        self.dynamic_config = DynamicConfig(config, configs, self.events, self.metadata)
        if len(configs) == 1:
            self.links.nodes[identity.node_id] = self._metadata_node
        else:
            store_node_count(self.metadata, len(configs))
            self._new_flusher = partial(Flusher, metadata_log, self._metadata_node.flusher)
            for node_id in configs:
                node_logs[node_id].set_identity(Identity(self.id, node_id))
                self.links.nodes[node_id] = self._new_node(node_id, configs[node_id], node_logs[node_id])
        self.links.live, self.links.controller_id = set(configs), identity.node_id

    def _new_node(self, node_id: int, config: BrokerConfig, logs: LogManager) -> Node:
        context = ReplicaContext(
            node_id, self.clock, self.timers, self._new_flusher(), lambda name: self.replicator.schedule(name)
        )
        return Node(context, config, logs, self.events, self.housekeeping.child())

    def _load_coordinators(self) -> None:
        if self.topics.find(CONSUMER_OFFSETS):
            self.groups.load()
        has_open_transactions = any(each.log.producers.open_transactions for each in self.topics.partitions())
        if has_open_transactions or self.topics.find(TRANSACTION_STATE):
            self.transactions.load()
        if self.topics.find(SHARE_GROUP_STATE):
            self.shares.load()

    def _open_acls(self) -> "AclStore | None":
        if not self.config.authorizer_class_name:
            return None
        from kbroker.broker.metadata.acl_store import AclStore

        return AclStore(self.config, self.events, self.metadata)
