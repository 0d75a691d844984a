"""Which committed offsets are mirrored to `/consumers`: those whose latest commit was an OffsetCommit v0.

The metadata log lists them, so that after a restart they can be told from the nodes of consumers that write to
ZooKeeper themselves. An entry outlives its offset until the node is known to be gone.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.groups.events import OffsetsCommitted, OffsetsDeleted
from kbroker.zookeeper.nodes import offset_path
from kbroker_protocol.errors import KafkaError

logger = logging.getLogger(__name__)


class MirroredOffset(msgspec.Struct, frozen=True):
    """Stored under the node's path."""

    group_id: str
    topic: str
    partition_index: int
    is_withdrawn: bool = False


class OffsetMirror:
    def __init__(self, cluster: Cluster, set_offset: Callable[[str, int | None], None]) -> None:
        self._set_offset = set_offset
        self._table, self._entries = cluster.metadata.open_table("zookeeper-offset", MirroredOffset)
        for path, entry in self._entries.items():
            offsets = cluster.groups.offsets_of(entry.group_id).committed
            committed = offsets.get(entry.topic, {}).get(entry.partition_index)
            set_offset(path, committed.offset if committed and not entry.is_withdrawn else None)
        cluster.events.subscribe(OffsetsCommitted, self._on_committed)
        cluster.events.subscribe(OffsetsDeleted, self._on_deleted)

    def node_removed(self, path: str) -> None:
        if path in self._entries and self._entries[path].is_withdrawn:
            self._store(path, None)

    def _on_committed(self, event: OffsetsCommitted) -> None:
        for topic, index, offset in event.offsets:
            if event.api_version != 0:
                self._withdraw(event.group_id, topic, index)
            elif path := offset_path(event.group_id, topic, index):
                self._store(path, MirroredOffset(event.group_id, topic, index))
                self._set_offset(path, offset)
            else:
                logger.info("The group id %r cannot be a ZooKeeper node, so it is not mirrored", event.group_id)

    def _on_deleted(self, event: OffsetsDeleted) -> None:
        for topic, index in event.partitions:
            self._withdraw(event.group_id, topic, index)

    def _withdraw(self, group_id: str, topic: str, index: int) -> None:
        if self._entries and (path := offset_path(group_id, topic, index)) and path in self._entries:
            self._store(path, MirroredOffset(group_id, topic, index, is_withdrawn=True))
            self._set_offset(path, None)

    def _store(self, path: str, entry: MirroredOffset | None) -> None:
        if self._entries.get(path) == entry:
            return
        with suppress(KafkaError):  # storage has logged it, and the commit itself stands
            self._table.store(path, entry)
            if entry:
                self._entries[path] = entry
            else:
                del self._entries[path]
