"""The Schema Registry on a running cluster: the pure core in `kbroker.schemas`, run against the `_schemas` topic.

The state is a replay of the topic's safe records, whoever wrote them, so nobody is told of an id that a failover could
take back. A command runs only on a replay of the whole log, and appends its records in the same turn of the loop.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from kbroker.broker.cluster import Cluster
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.runtime.safe_writes import wait_until_safe
from kbroker.broker.topics.topic import Partition
from kbroker.config.settings.cleanup import CleanupPolicy
from kbroker.control.pacing import Pace
from kbroker.control.topics.partitions import leader_of
from kbroker.control.topics.records import records_in
from kbroker.schemas.deletion import protect_ids
from kbroker.schemas.errors import RegistryError, RegistryErrorCode
from kbroker.schemas.parser import Parser
from kbroker.schemas.records import Record, Step
from kbroker.schemas.state import RegistryState
from kbroker.schemas.work import NeedsWork, Work
from kbroker.topics.names import SCHEMAS
from kbroker_protocol import records as wire
from kbroker_protocol.errors import ErrorCode, KafkaError

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

# Longer than an isolated node's session, so that the wait sees the election.
_WRITE_TIMEOUT_MS = 15_000
_THREADS = 2


class _Replay:
    """What one leader's log holds below `offset`."""

    def __init__(self, leader: Replica | None) -> None:
        self.state = RegistryState()
        self.offset = 0
        self.is_loaded = False
        self._leader = leader
        self._leader_epoch = leader.leader_epoch if leader else None

    def is_of(self, leader: Replica | None) -> bool:
        return leader is self._leader and (leader is None or leader.leader_epoch == self._leader_epoch)


class Registry:
    """It leaves the topic alone until it is used, and creates it with the first write."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.parser = Parser()
        self._replay = _Replay(None)
        self._reading = asyncio.Lock()
        # Its own, so that slow checks never keep the disk's syncs waiting for a thread.
        self._threads = ThreadPoolExecutor(_THREADS, "kbroker-schemas")

    async def ask(self, query: Callable[[RegistryState, Work], ResultT]) -> ResultT:
        """Sees every change that has been acknowledged, and waits for none that has not. Raises RegistryError."""
        return await self._run(lambda state, work: Step([], query(state, work)), is_change=False)

    async def change(self, command: Callable[[RegistryState, Work], Step[ResultT]]) -> ResultT:
        """Returns once the command's records, and all before them, are safe. Raises RegistryError."""
        return await self._run(command, is_change=True)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _run(self, command: Callable[[RegistryState, Work], Step[ResultT]], *, is_change: bool) -> ResultT:
        work = Work(self.parser)
        try:
            while True:
                state = await self._catch_up(to_log_end=is_change)
                try:
                    step = command(state, work)
                except NeedsWork as needed:
                    await asyncio.get_running_loop().run_in_executor(self._threads, needed.run)
                    continue
                if step.records:
                    await wait_until_safe(self._append(step.records).when_safe(timeout_ms=_WRITE_TIMEOUT_MS))
                if is_change:
                    await wait_until_safe(self.cluster.metadata.when_safe())  # the topic may be new
                return step.result
        except (KafkaError, OSError) as error:
            cause = (error.message or error.code.name) if isinstance(error, KafkaError) else str(error)
            raise RegistryError(RegistryErrorCode.STORE_ERROR, f"Cannot use the topic {SCHEMAS}: {cause}") from None

    async def _catch_up(self, *, to_log_end: bool) -> RegistryState:
        """The state is current until the caller next pauses."""
        while True:
            topic = self.cluster.topics.find(SCHEMAS)
            leader = leader_of(self.cluster, topic.partitions[0]) if topic else None
            if not self._replay.is_of(leader):
                self._replay = _Replay(leader)
            replay = self._replay
            if topic is None or leader is None:
                return replay.state
            # A new leader's high watermark can be below what the previous one acknowledged.
            end_offset = leader.high_watermark if replay.is_loaded and not to_log_end else leader.log.log_end_offset
            if replay.offset < end_offset:
                await wait_until_safe(leader.when_safe(end_offset, _WRITE_TIMEOUT_MS))
                await self._read(replay, topic.partitions[0], end_offset)
            elif replay.is_loaded:
                return replay.state
            else:
                replay.is_loaded = True
                if records := protect_ids(replay.state):
                    with suppress(KafkaError):  # a topic that takes no writes can still be read
                        self._append(records)

    async def _read(self, replay: _Replay, partition: Partition, end_offset: int) -> None:
        async with self._reading:
            offsets = range(replay.offset, end_offset)
            async for record in records_in(Pace(self.cluster), partition, offsets, uncommitted=True):
                if reason := replay.state.apply(record.key, record.value):
                    logger.warning("The Schema Registry skips offset %d of %s: %s", record.offset, SCHEMAS, reason)
                replay.offset = record.offset + 1
            replay.offset = max(replay.offset, end_offset)

    def _append(self, records: list[Record]) -> Replica:
        topics = self.cluster.topics
        topic = topics.find(SCHEMAS) or topics.create(
            SCHEMAS, 1, {"cleanup.policy": "compact"}, reason="the Schema Registry needs it"
        )
        if topic.partition_count != 1 or set(topic.config.cleanup_policy) != {CleanupPolicy.COMPACT}:
            cause = "It must have one partition and cleanup.policy=compact. Change it, or delete it."
            raise KafkaError(ErrorCode.INVALID_CONFIG, cause)
        leader, now_ms = leader_of(self.cluster, topic.partitions[0]), self.cluster.clock.wall_ms()
        leader.check_enough_replicas()
        leader.append_own(wire.build_batch(wire.Record(each.key, each.value, (), now_ms) for each in records))
        return leader
