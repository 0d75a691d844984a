"""Copies each leader's log to its followers, and keeps the in-sync sets.

It works on a later turn of the loop than the append, as a follower's fetch would. So a leader that crashes at once
takes with it what it acknowledged at acks=1.
"""

import asyncio
import logging
from functools import partial
from weakref import WeakSet

from kbroker.broker.events import NodeChanged
from kbroker.broker.links import Links
from kbroker.broker.replicas.cleanup import LoopPacer
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.replication.controller import Controller
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.topic import Partition
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.controller import elections
from kbroker.events import EventBus
from kbroker.replication.followers import Followers
from kbroker_protocol.batch import BatchHeader
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.errors import IndexesNotReady

logger = logging.getLogger(__name__)

_FETCH_BYTES = 1024 * 1024
_TURN_MS = 5
_RETRY_DELAY_MS = 100

_Batches = list[tuple[BatchHeader, memoryview]]


class Replicator:
    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        timers: Timers,
        events: EventBus,
        links: Links,
        topics: TopicManager,
        controller: Controller,
    ) -> None:
        self._config = config
        self._clock = clock
        self._timers = timers
        self._links = links
        self._topics = topics
        self._controller = controller
        self._due: dict[TopicPartition, None] = {}
        self._next_turn: asyncio.Handle | None = None
        self._truncations: dict[Replica, asyncio.Task[None]] = {}
        self._failed_truncations: WeakSet[Replica] = WeakSet()
        self._catching_up: list[set[TopicPartition]] = []
        self._is_closed = False
        events.subscribe(NodeChanged, lambda _: self._schedule_all())

    def schedule(self, name: TopicPartition) -> None:
        self._due[name] = None
        if self._next_turn is None and not self._is_closed:
            self._next_turn = asyncio.get_running_loop().call_soon(self._take_turn)

    async def catch_up(self) -> None:
        """On return, every follower that can has copied what its leader had, and the in-sync sets are up to date."""
        self._schedule_all()
        waiting = set(self._due)
        self._catching_up.append(waiting)
        try:
            while waiting and not self._is_closed:
                await asyncio.sleep(0)
        finally:
            self._catching_up = [each for each in self._catching_up if each is not waiting]

    async def let_go_of(self, node_id: int) -> None:
        """Before a node's logs are closed."""
        if tasks := [task for replica, task in self._truncations.items() if replica.node_id == node_id]:
            await asyncio.wait(tasks)

    async def close(self) -> None:
        self._is_closed = True
        if self._next_turn:
            self._next_turn.cancel()
        if self._truncations:
            await asyncio.wait(self._truncations.values())

    def _schedule_all(self) -> None:
        for partition in self._topics.partitions():
            if len(partition.state.replicas) > 1:
                self.schedule(partition.name)

    def _take_turn(self) -> None:
        deadline_ms = self._clock.monotonic_ms() + _TURN_MS
        try:
            for name in list(self._due):
                try:
                    partition = self._topics.find_partition(name)
                    has_more = partition is not None and partition.has_leader and self._replicate(partition)
                finally:
                    del self._due[name]  # last, since its replicas ask again at each change that is made here
                if has_more:
                    self._due[name] = None
                elif self._catching_up and not any(each.name == name for each in self._truncations):
                    for waiting in self._catching_up:
                        waiting.discard(name)
                if self._clock.monotonic_ms() > deadline_ms:
                    break
        finally:
            self._next_turn = asyncio.get_running_loop().call_soon(self._take_turn) if self._due else None

    def _replicate(self, partition: Partition) -> bool:
        """One fetch by each follower. Returns whether more is to be done."""
        leader = partition.leader
        if (followers := leader.followers) is None:
            return False
        read: dict[int, _Batches] = {}
        fetching: dict[int, Replica] = {}
        for node_id in leader.state.replicas:
            if node_id == leader.node_id or not self._links.replicates(leader.node_id, node_id):
                continue
            follower = self._links.nodes[node_id].replicas.find(leader.topic_id, leader.name.partition)
            if follower is None or follower.leader_epoch != leader.leader_epoch or follower in self._truncations:
                continue
            try:
                if self._fetch(leader, follower, read):
                    fetching[node_id], followers.end_offsets[node_id] = follower, follower.stored_offset
            except (KafkaError, OSError, IndexesNotReady):  # the log has reported it
                self._schedule_later(leader.name, "retry", _RETRY_DELAY_MS)
        leader.update_offsets()
        for node_id, follower in fetching.items():
            follower.follow(leader)
            followers.start_offsets[node_id] = follower.log.log_start_offset
        leader.release_deletions()
        has_changed = self._review_in_sync(partition, followers, fetching)
        is_behind = any(each.log.log_end_offset < leader.log.log_end_offset for each in fetching.values())
        return has_changed or (is_behind and any(read.values()))

    def _fetch(self, leader: Replica, follower: Replica, read: dict[int, _Batches]) -> bool:
        """Returns False if the follower must first be truncated. `read` keeps what another follower may need too."""
        end_offset = follower.log.log_end_offset
        if (agreed_offset := _agreed_offset(leader, follower)) < end_offset:
            self._truncate(follower, agreed_offset)
            return False
        offset = max(end_offset, leader.log.log_start_offset)
        if offset not in read:
            found = leader.log.read(offset, _FETCH_BYTES, at_least_one=True, end_offset=leader.log.log_end_offset)
            read[offset] = list(found.unchecked_batches()) if found else []
        batches = read[offset]
        # Retention may have passed the follower's end, and the leader's log may start inside a batch.
        if (first_offset := min(offset, batches[0][0].base_offset) if batches else offset) != end_offset:
            self._truncate(follower, first_offset)
            return False
        if batches:
            follower.append_replicated(batches, leader.log.epochs)
        return True

    def _review_in_sync(self, partition: Partition, followers: Followers, fetching: dict[int, Replica]) -> bool:
        leader, now_ms = partition.leader, self._clock.elapsed_ms()
        state, max_lag_ms = leader.state, self._config.replica_lag_time_max_ms
        behind_since_ms = followers.note_lag(state, leader.log.log_end_offset, now_ms)
        if behind_since_ms is not None and behind_since_ms + max_lag_ms > now_ms:
            self._schedule_later(leader.name, "lag", behind_since_ms + max_lag_ms - now_ms)
        elif behind_since_ms is None and len(state.in_sync) == len(state.replicas):
            return False
        if not self._links.reaches_controller(leader.node_id):
            return False
        joining_offset = max(leader.high_watermark, leader.epoch_start_offset)
        in_sync = followers.in_sync(state, fetching, joining_offset, now_ms - max_lag_ms)
        cause = "a follower caught up" if set(in_sync) > set(state.in_sync) else "a follower fell behind"
        try:
            self._controller.change([partition], lambda now, rules: elections.with_in_sync(now, in_sync, rules), cause)
        except KafkaError:
            self._schedule_later(leader.name, "retry", _RETRY_DELAY_MS)
        return partition.state is not state

    def _schedule_later(self, name: TopicPartition, reason: str, delay_ms: int) -> None:
        self._timers.set((self, name, reason), self._clock.monotonic_ms() + delay_ms, partial(self.schedule, name))

    def _truncate(self, follower: Replica, offset: int) -> None:
        self._truncations[follower] = asyncio.create_task(self._run_truncation(follower, offset, follower.leader_epoch))

    async def _run_truncation(self, follower: Replica, offset: int, leader_epoch: int) -> None:
        from kbroker_storage.cleaning.truncation import truncate

        node, log = self._links.nodes[follower.node_id], follower.log

        def is_wanted() -> bool:
            return node.is_running and not follower.is_deleted and follower.leader_epoch == leader_epoch

        try:
            async with follower.cleaning, node.flusher.holding_syncs(log):
                end_offset = log.log_end_offset
                try:
                    if is_wanted():
                        await truncate(log, offset, LoopPacer(log, node.flusher), is_wanted)
                finally:
                    if log.log_end_offset != end_offset and is_wanted():
                        follower.note_truncation()
                        logger.info(
                            "Broker %d moved the end of %s from %d to %d, to follow its leader",
                            node.id,
                            follower.name,
                            end_offset,
                            log.log_end_offset,
                        )
        except (KafkaError, OSError, IndexesNotReady) as error:
            if is_wanted() and follower not in self._failed_truncations:
                self._failed_truncations.add(follower)
                logger.error("Cannot truncate %s: %s", log.folder, error)
            self._schedule_later(follower.name, "retry", 10 * _RETRY_DELAY_MS)
            for waiting in self._catching_up:
                waiting.discard(follower.name)
        else:
            self._failed_truncations.discard(follower)
            self.schedule(follower.name)
        finally:
            del self._truncations[follower]


def _agreed_offset(leader: Replica, follower: Replica) -> int:
    """The follower's log is the leader's at most up to here. After a cut, an earlier epoch may show more to cut."""
    log, last_epoch = follower.log, follower.log.epochs.latest
    if log.log_start_offset == log.log_end_offset or (end := leader.end_of_epoch(last_epoch)) is None:
        return min(log.log_end_offset, leader.log.log_end_offset)
    if end.epoch == last_epoch:
        return min(end.end_offset, log.log_end_offset)
    return min(end.end_offset, log.epochs.end_of(end.epoch, log.log_end_offset).end_offset)
