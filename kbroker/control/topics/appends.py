"""Turns the partitions' own wake-ups into events, for as long as somebody wants them."""

from collections.abc import Callable, Iterator

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import RecordsAppended
from kbroker.broker.topics.topic import Partition, Topic
from kbroker.topics.events import PartitionsAdded, TopicCreated


class AppendFeed:
    """Publishes `RecordsAppended` for every topic but the internal ones. Open at most one for a broker."""

    def __init__(self, cluster: Cluster, *, in_steps: bool = False) -> None:
        """With `in_steps`, the partitions that exist already are left for `watch_existing`."""
        self._cluster = cluster
        self._watchers: dict[Partition, Callable[[Partition], None]] = {}
        if not in_steps:
            list(self.watch_existing())
        cluster.events.subscribe(TopicCreated, self._on_new_partitions)
        cluster.events.subscribe(PartitionsAdded, self._on_new_partitions)

    def watch_existing(self) -> Iterator[None]:
        """Yields between partitions."""
        for topic in list(self._cluster.topics):
            yield from self._watch_topic(topic)

    def close(self) -> None:
        self._cluster.events.unsubscribe(TopicCreated, self._on_new_partitions)
        self._cluster.events.unsubscribe(PartitionsAdded, self._on_new_partitions)
        for partition, watcher in self._watchers.items():
            partition.unwatch(watcher)

    def _on_new_partitions(self, event: TopicCreated | PartitionsAdded) -> None:
        list(self._watch_topic(self._cluster.topics.get(event.name)))

    def _watch_topic(self, topic: Topic) -> Iterator[None]:
        for index, partition in enumerate(topic.partitions):
            if not (partition in self._watchers or topic.is_internal or partition.is_deleted):
                self._watchers[partition] = self._announcer(topic.name, index, partition.high_watermark)
                partition.watch(self._watchers[partition])
            yield

    def _announcer(self, name: str, index: int, end_offset: int) -> Callable[[Partition], None]:
        def announce(partition: Partition) -> None:
            nonlocal end_offset
            base_offset, end_offset = end_offset, partition.high_watermark
            if partition.is_deleted:
                self._watchers.pop(partition, None)
            elif end_offset > base_offset:
                self._cluster.events.publish(RecordsAppended(name, index, base_offset, end_offset))

        return announce
