"""Jumps in time, kept in the metadata log so that they outlast a restart.

The broker's own stamps are aged through the clock. Records carry their producers' stamps, which may say anything, so
a jump notes where each log ended and ages the offsets below.
"""

import asyncio
import contextlib

import msgspec

from kbroker.broker.events import NodeChanged, PartitionChanged
from kbroker.broker.links import Links
from kbroker.broker.metadata.metadata_log import MetadataLog
from kbroker.broker.replicas.stored_log import TimeJump
from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.broker.topics.topic import Partition
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock, Jump
from kbroker.events import EventBus
from kbroker_protocol.errors import KafkaError


class JumpRecord(msgspec.Struct, frozen=True):
    wall_ms: int
    duration_ms: int
    end_offsets: dict[bytes, list[int]]
    """By topic id, for each partition."""


class TimeJumps:
    def __init__(
        self,
        clock: Clock,
        events: EventBus,
        metadata: MetadataLog,
        topics: TopicManager,
        links: Links,
        housekeeping: Housekeeping,
    ) -> None:
        self._links = links
        self._clock = clock
        self._topics = topics
        self._housekeeping = housekeeping
        self._table, self._records = metadata.open_table("time-jump", JumpRecord)
        clock.jumps = ()
        for number in sorted(self._records, key=int):
            self._apply(self._records[number])
        events.subscribe(PartitionChanged, self._follow_leader)
        events.subscribe(NodeChanged, self._follow_leaders)

    async def advance(self, duration_ms: int) -> None:
        """On return, whatever fell due has happened. Raises KafkaError if the disk fails."""
        for node in self._links.running():
            for replica in node.replicas:
                replica.roll()  # or old records would share a segment with new ones, and never leave
        end_offsets = {topic.topic_id: [each.log.log_end_offset for each in topic.partitions] for topic in self._topics}
        record = JumpRecord(self._clock.wall_ms(), duration_ms, end_offsets)
        self._table.store(number := str(len(self._clock.jumps)), record)
        self._records[number] = record
        self._apply(record)
        # What is stamped from here on must not pass for older than the jump.
        while self._clock.wall_ms() == record.wall_ms:
            await asyncio.sleep(0)
        await self._housekeeping.run_all()

    def _follow_leader(self, event: PartitionChanged) -> None:
        if partition := self._topics.find_partition(event.name):
            self._cut_to_log(partition)

    def _follow_leaders(self, _: NodeChanged) -> None:
        """One that was elected while it was isolated takes over only when it hears of that."""
        for partition in self._topics.partitions() if self._records else ():
            self._cut_to_log(partition)

    def _cut_to_log(self, partition: Partition) -> None:
        """A new leader's log may be shorter, and the records that take the lost offsets have not aged."""
        end_offset, index = partition.log.log_end_offset, partition.name.partition
        if not partition.time_jumps or partition.time_jumps[-1].end_offset <= end_offset:
            return
        partition.time_jumps[:] = [TimeJump(min(end, end_offset), ms) for end, ms in partition.time_jumps]
        changed = {}
        for number, record in self._records.items():
            end_offsets = record.end_offsets.get(partition.topic.topic_id, [])
            if index < len(end_offsets) and end_offsets[index] > end_offset:
                end_offsets[index], changed[number] = end_offset, record
        with contextlib.suppress(KafkaError):  # the metadata log has reported it
            self._table.store_all(changed)

    def _apply(self, record: JumpRecord) -> None:
        self._clock.jumps += (Jump(record.wall_ms, record.duration_ms),)
        for topic_id, end_offsets in record.end_offsets.items():
            if topic := self._topics.find(topic_id):
                for partition, end_offset in zip(topic.partitions, end_offsets, strict=False):
                    # A power loss may have cut the log short of where it was.
                    partition.time_jumps.append(
                        TimeJump(min(end_offset, partition.log.log_end_offset), record.duration_ms)
                    )
