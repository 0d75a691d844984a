"""Decides who leads as nodes come and go, and on request.

There is no quorum: any running node can be the controller, and one that is isolated hands that over at once if it can.
A crash is noticed at once, and isolation when the node's session has timed out.
"""

import contextlib
import logging
from collections.abc import Callable, Iterable, Mapping

import msgspec

from kbroker.broker.events import BrokerConfigChanged, NodeChange, NodeChanged, PartitionChanged
from kbroker.broker.links import NO_CONTROLLER, Links
from kbroker.broker.node import Node
from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.assignments import Assignments
from kbroker.broker.topics.topic import Partition
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.config.setting import HOUR_MS
from kbroker.controller import elections, reassignment
from kbroker.controller.elections import Rules
from kbroker.controller.partition_state import NodeIds, PartitionState
from kbroker.events import Event, EventBus
from kbroker.topics.events import TopicConfigChanged
from kbroker_protocol.errors import KafkaError

logger = logging.getLogger(__name__)

Change = Callable[[PartitionState, Rules], PartitionState]

_RETRY_DELAY_MS = 500


class Image(msgspec.Struct, frozen=True):
    """What a node knows of the cluster, and so what it tells its clients."""

    live: frozenset[int] | set[int]
    controller_id: int
    stale_states: Mapping[Partition, PartitionState] | None = None
    """As they were when the node was cut off."""

    def state_of(self, partition: Partition) -> PartitionState | None:
        """None for a partition that the node has not heard of."""
        return partition.state if self.stale_states is None else self.stale_states.get(partition)


class Controller:
    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        timers: Timers,
        events: EventBus,
        links: Links,
        topics: TopicManager,
        assignments: Assignments,
    ) -> None:
        self._config = config
        self._clock = clock
        self._timers = timers
        self._events = events
        self._links = links
        self._topics = topics
        self._assignments = assignments
        self._stale_images: dict[int, Image] = {}
        self._session_deadlines_ms: dict[int, int] = {}
        self._balanced_ms = clock.elapsed_ms()

    def start(self, housekeeping: Housekeeping) -> None:
        """Once every node has opened its replicas."""
        if len(self._links.nodes) == 1:
            for partition in self._topics.partitions():
                self._assignments.apply(partition)
            return
        for node in self._links.nodes.values():
            self._drop_lost_replicas(node)
        # Any log may have lost its end in a power loss, and only a new epoch shows followers where.
        self.change(self._topics.partitions(), elections.after_restart, "the cluster started")
        self._events.subscribe(TopicConfigChanged, self._review_leaders)
        self._events.subscribe(BrokerConfigChanged, self._review_leaders)
        housekeeping.every(HOUR_MS, self._fence_overdue)  # for jumps in time; otherwise it has a timer
        if self._config.auto_leader_rebalance_enable:
            housekeeping.every(self._config.leader_imbalance_check_interval_seconds * 1000, self._balance_leaders)

    def image_of(self, node_id: int) -> Image:
        return self._stale_images.get(node_id) or Image(self._links.live, self._links.controller_id)

    def change(self, partitions: Iterable[Partition], change: Change, cause: str) -> None:
        """Raises KafkaError, having changed nothing, if the change refuses or cannot be stored."""
        before = {partition: partition.state for partition in partitions}
        after = {partition: change(state, self._rules_for(partition)) for partition, state in before.items()}
        if not (changed := {partition: state for partition, state in after.items() if state != before[partition]}):
            return
        self._assignments.change(changed)
        for partition, state in changed.items():
            if elections.is_unclean(before[partition], state):
                logger.warning(
                    "Broker %d leads %s after an unclean election, so records may be lost", state.leader, partition.name
                )
            self._events.publish(PartitionChanged(partition.name, before[partition], state, cause))

    def move_leader(self, partition: Partition, node_id: int) -> None:
        self.change([partition], lambda state, rules: elections.elect(state, node_id, rules), "it was asked for")

    def reassign(self, partition: Partition, replicas: NodeIds | None) -> None:
        """None cancels the reassignment that is under way."""
        if replicas is None:
            self.change([partition], reassignment.cancel, "its reassignment was cancelled")
            return
        self._assignments.check_nodes(replicas)
        self.change(
            [partition], lambda state, rules: reassignment.reassign(state, replicas, rules), "it was reassigned"
        )

    def note_start(self, node: Node, *, after_crash: bool) -> None:
        """Its replicas are open. It starts connected, and with its replication free."""
        self._links.isolated.discard(node.id)
        self._links.held.discard(node.id)
        self._drop_lost_replicas(node)
        if after_crash:
            with contextlib.suppress(KafkaError):
                self.change(
                    self._topics.partitions(),
                    lambda state, rules: elections.after_crash_of(state, node.id, rules),
                    f"broker {node.id} started",
                )
        self.note(node.id, NodeChange.STARTED)

    def note(self, node_id: int, change: NodeChange) -> None:
        """Follows any change to a node or its links."""
        links = self._links
        image = self.image_of(NO_CONTROLLER)
        controller_id = links.controller_id = self._choose_controller()
        has_news = False
        for node in links.nodes.values():
            if not node.is_running:
                self._fence(node.id)
            elif links.reaches_controller(node.id):
                has_news |= self._stale_images.pop(node.id, None) is not None or node.id not in links.live
                self._session_deadlines_ms.pop(node.id, None)
                links.live.add(node.id)
            elif node.id not in self._stale_images:
                states = {partition: partition.state for partition in self._topics.partitions()}
                self._stale_images[node.id] = Image(frozenset(image.live), image.controller_id, states)
                self._session_deadlines_ms[node.id] = self._clock.elapsed_ms() + self._config.broker_session_timeout_ms
        self._review_leaders(cause=f"broker {node_id} {change}")
        for partition in self._topics.partitions() if has_news else ():
            self._assignments.apply(partition)
        self._events.publish(NodeChanged(node_id, change))
        if controller_id not in (image.controller_id, NO_CONTROLLER):
            self._events.publish(NodeChanged(controller_id, NodeChange.BECAME_CONTROLLER))
        self._fence_overdue()

    def hand_over_to(self, node_id: int) -> None:
        """For the winner of an election in ZooKeeper. Does nothing if it has stopped or been cut off since."""
        if node_id != self._links.controller_id and self._links.reaches_controller(node_id):
            self._links.controller_id = node_id
            self.note(node_id, NodeChange.BECAME_CONTROLLER)

    def _choose_controller(self) -> int:
        links = self._links
        ranked = ((node.id in links.isolated, node.id != links.controller_id, node.id) for node in links.running())
        return min(ranked, default=(NO_CONTROLLER,))[-1]

    def _fence(self, node_id: int) -> None:
        self._links.live.discard(node_id)
        self._session_deadlines_ms.pop(node_id, None)

    def _fence_overdue(self) -> None:
        if not self._session_deadlines_ms:
            return
        deadline_ms, node_id = min((deadline_ms, each) for each, deadline_ms in self._session_deadlines_ms.items())
        if (remaining_ms := deadline_ms - self._clock.elapsed_ms()) > 0:
            self._timers.set((self, "sessions"), self._clock.monotonic_ms() + remaining_ms, self._fence_overdue)
        else:
            self._fence(node_id)
            self.note(node_id, NodeChange.FENCED)

    def _review_leaders(self, _: Event | None = None, cause: str = "a setting changed") -> None:
        try:
            self.change(self._topics.partitions(), elections.review, cause)
        except KafkaError:  # the metadata log has reported it
            retry_ms = self._clock.monotonic_ms() + _RETRY_DELAY_MS
            self._timers.set((self, "review"), retry_ms, lambda: self._review_leaders(cause=cause))

    def _drop_lost_replicas(self, node: Node) -> None:
        """A replica whose folder was missing has been made anew, and must not pass for one that is in sync."""
        partitions = filter(None, map(self._topics.find_partition, node.logs.created_anew))
        lost = [each for each in partitions if node.id in (*each.state.in_sync, *each.state.eligible)]
        for partition in lost:
            logger.warning(
                "The folder of %s was missing on broker %d, so that replica starts empty", partition.name, node.id
            )
        self.change(lost, lambda state, rules: elections.after_loss_on(state, node.id, rules), "a replica was lost")

    def _balance_leaders(self) -> None:
        # A jump in time runs every job, however short it is.
        if self._clock.elapsed_ms() - self._balanced_ms < self._config.leader_imbalance_check_interval_seconds * 1000:
            return
        self._balanced_ms = self._clock.elapsed_ms()
        displaced = [each for each in self._topics.partitions() if elections.can_return_to_preferred(each.state)]
        with contextlib.suppress(KafkaError):
            self.change(displaced, elections.elect_preferred, "auto.leader.rebalance.enable is true")

    def _rules_for(self, partition: Partition) -> Rules:
        config = partition.topic.config
        return Rules(self._links.live, config.min_insync_replicas, config.unclean_leader_election_enable)
