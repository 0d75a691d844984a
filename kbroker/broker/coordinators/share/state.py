"""Each share group's window on each partition that it reads, kept in `__share_group_state`.

A window holds only once its durable part is stored. Windows go with their group and their topic.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping

from kbroker.broker.coordinators.groups import GroupCoordinator
from kbroker.broker.topics.internal_topic import InternalTopic
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.clock import Clock
from kbroker.events import EventBus
from kbroker.groups.events import GroupDeleted
from kbroker.groups.records import GroupKind
from kbroker.groups.share.events import ShareProgressed
from kbroker.groups.share.snapshots import NOT_STARTED, decode_snapshot, durable_part, encode_snapshot
from kbroker.groups.share.window import Window
from kbroker.topics.events import TopicDeleted
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.messages.share_state_records import ShareSnapshotKey
from kbroker_protocol.topic_partition import TopicIdPartition


class SharePartition:
    def __init__(self, group_id: str, topic: Topic, index: int) -> None:
        self.group_id = group_id
        self.topic_name = topic.name
        self.topic_partition = TopicIdPartition(topic.topic_id, index)
        self.partition = topic.partitions[index]
        self.watchers: dict[Callable[[Partition], None], None] = {}
        """Told, longest waiting first, when the window changes."""
        self._window = Window(NOT_STARTED)

    @property
    def has_started(self) -> bool:
        return self._window.start_offset != NOT_STARTED

    @property
    def window(self) -> Window:
        """Only what the log still has."""
        return self._window.from_offset(self.partition.log.log_start_offset) if self.has_started else self._window

    @window.setter
    def window(self, window: Window) -> None:
        self._window = window
        for watcher in self.watchers:
            watcher(self.partition)

    @property
    def lag(self) -> int:
        window = self.window
        return self.partition.high_watermark - window.start_offset - window.finished_count


class ShareState:
    def __init__(
        self, clock: Clock, events: EventBus, topics: TopicManager, groups: GroupCoordinator, topic: InternalTopic
    ) -> None:
        self._clock = clock
        self._events = events
        self._topics = topics
        self._groups = groups
        self._topic = topic
        self._by_group: dict[str, dict[TopicIdPartition, SharePartition]] = {}
        events.subscribe(GroupDeleted, lambda event: self._drop(event.group_id, self.of_group(event.group_id)))
        topic.on_leader_changed = self._reload
        events.subscribe(TopicDeleted, self._on_topic_deleted)

    def __iter__(self) -> Iterator[SharePartition]:
        return (share for shares in self._by_group.values() for share in shares.values())

    def load(self) -> None:
        for index in self._topic.existing_journals():
            self._reload(index)

    def of_group(self, group_id: str) -> Mapping[TopicIdPartition, SharePartition]:
        return self._by_group.get(group_id, {})

    def initialize(self, group_id: str, topic_name: str) -> None:
        """Gives each partition a window. One added to a topic that the group knows is read from its beginning."""
        topic, known = self._topics.find(topic_name), self.of_group(group_id)
        if topic is None:
            return
        if missing := [index for index in range(topic.partition_count) if (topic.topic_id, index) not in known]:
            is_new = len(missing) == topic.partition_count
            self.reset(group_id, topic, dict.fromkeys(missing, NOT_STARTED if is_new else 0))

    def reset(self, group_id: str, topic: Topic, start_offsets: Mapping[int, int]) -> None:
        """Forgets all that has happened on these partitions. Raises KafkaError if that cannot be stored."""
        windows = {TopicIdPartition(topic.topic_id, index): Window(offset) for index, offset in start_offsets.items()}
        self._append(group_id, windows)
        for topic_partition, window in windows.items():
            self._find_or_add(group_id, topic, topic_partition.partition).window = window
        self._events.publish(ShareProgressed(group_id))

    def update(self, share: SharePartition, window: Window) -> None:
        """Raises KafkaError, and changes nothing, if it cannot be stored."""
        must_be_stored = durable_part(window) != durable_part(share.window)
        if must_be_stored:
            self._append(share.group_id, {share.topic_partition: window})
        share.window = window
        if must_be_stored:
            self._events.publish(ShareProgressed(share.group_id))

    def delete(self, group_id: str, partitions: Iterable[TopicIdPartition]) -> None:
        """Raises KafkaError, and changes nothing, if it cannot be stored."""
        doomed = dict.fromkeys(partitions)
        self._append(group_id, doomed)
        self._forget(group_id, doomed)

    def _reload(self, index: int) -> None:
        """A window that the new leader has as it is known here keeps its locks, which are the partition leader's."""
        if self._topic.is_offline(index):
            return
        journal, stored = self._topic.journal(index), set()
        for record in {record.key: record for record in journal.replay()}.values():
            if record.value is not None and (snapshot := journal.decode(record, decode_snapshot)):
                stored.add((snapshot[0].group_id, snapshot[0].topic_id, snapshot[0].partition))
                self._restore(*snapshot)
        for group_id, shares in list(self._by_group.items()):
            if self._topic.partition_for(group_id) == index:
                self._forget(group_id, [each for each in shares if (group_id, *each) not in stored])

    def _restore(self, key: ShareSnapshotKey, window: Window) -> None:
        topic, group = self._topics.find(key.topic_id), self._groups.find(key.group_id)
        if not (topic and 0 <= key.partition < topic.partition_count and group and group.KIND is GroupKind.SHARE):
            self._drop(
                key.group_id, [TopicIdPartition(key.topic_id, key.partition)]
            )  # a crash came after their deletion
            return
        share = self._find_or_add(key.group_id, topic, key.partition)
        if share.has_started and durable_part(window) == durable_part(share.window):
            return
        share.window = window.until_offset(share.partition.log.log_end_offset)
        if window.end_offset > share.partition.log.log_end_offset:
            with contextlib.suppress(KafkaError):
                self._append(key.group_id, {share.topic_partition: share.window})

    def _find_or_add(self, group_id: str, topic: Topic, index: int) -> SharePartition:
        shares, topic_partition = self._by_group.setdefault(group_id, {}), TopicIdPartition(topic.topic_id, index)
        if topic_partition not in shares:
            shares[topic_partition] = SharePartition(group_id, topic, index)
        return shares[topic_partition]

    def _on_topic_deleted(self, event: TopicDeleted) -> None:
        for group_id, shares in list(self._by_group.items()):
            self._drop(
                group_id, [topic_partition for topic_partition in shares if topic_partition.topic_id == event.topic_id]
            )

    def _drop(self, group_id: str, partitions: Iterable[TopicIdPartition]) -> None:
        """Their group or topic is gone whether or not this is stored. If it is not, the next start drops them."""
        doomed = dict.fromkeys(partitions)
        with contextlib.suppress(KafkaError):
            self._append(group_id, doomed)
        self._forget(group_id, doomed)

    def _forget(self, group_id: str, partitions: Iterable[TopicIdPartition]) -> None:
        shares = self._by_group.get(group_id, {})
        for topic_partition in partitions:
            if share := shares.pop(topic_partition, None):
                share.window = Window(NOT_STARTED)  # which frees its locks, and wakes its fetches
        if not shares:
            self._by_group.pop(group_id, None)

    def _append(self, group_id: str, windows: Mapping[TopicIdPartition, Window | None]) -> None:
        """A group's records all go to one partition, so that they are stored together."""
        now_ms = self._clock.wall_ms()
        if entries := [encode_snapshot(ShareSnapshotKey(group_id, *at), windows[at], now_ms) for at in windows]:
            self._topic.append(self._topic.partition_for(group_id), entries)
