"""Turns the partitions' own wake-ups into events, for as long as somebody wants them."""

from collections.abc import Callable, Iterator

from kbroker.broker.broker import Broker
from kbroker.broker.events import RecordsAppended
from kbroker.broker.partition import Partition
from kbroker.broker.topic_manager import Topic
from kbroker.topics.events import PartitionsAdded, TopicCreated


class AppendFeed:
    """Publishes `RecordsAppended` for every topic but the internal ones. Open at most one for a broker."""

    def __init__(self, broker: Broker, *, in_steps: bool = False) -> None:
        """With `in_steps`, the partitions that exist already are left for `watch_existing`."""
        self._broker = broker
        self._watchers: dict[Partition, Callable[[Partition], None]] = {}
        if not in_steps:
            list(self.watch_existing())
        broker.events.subscribe(TopicCreated, self._on_new_partitions)
        broker.events.subscribe(PartitionsAdded, self._on_new_partitions)

    def watch_existing(self) -> Iterator[None]:
        """Yields between partitions."""
        for topic in list(self._broker.topics):
            yield from self._watch_topic(topic)

    def close(self) -> None:
        self._broker.events.unsubscribe(TopicCreated, self._on_new_partitions)
        self._broker.events.unsubscribe(PartitionsAdded, self._on_new_partitions)
        for partition, watcher in self._watchers.items():
            partition.watchers.discard(watcher)

    def _on_new_partitions(self, event: TopicCreated | PartitionsAdded) -> None:
        list(self._watch_topic(self._broker.topics.get(event.name)))

    def _watch_topic(self, topic: Topic) -> Iterator[None]:
        for index, partition in enumerate(topic.partitions):
            if not (partition in self._watchers or topic.is_internal or partition.is_deleted):
                self._watchers[partition] = self._announcer(topic.name, index, partition.high_watermark)
                partition.watchers.add(self._watchers[partition])
            yield

    def _announcer(self, name: str, index: int, end_offset: int) -> Callable[[Partition], None]:
        def announce(partition: Partition) -> None:
            nonlocal end_offset
            base_offset, end_offset = end_offset, partition.high_watermark
            if partition.is_deleted:
                self._watchers.pop(partition, None)
            elif end_offset > base_offset:
                self._broker.events.publish(RecordsAppended(name, index, base_offset, end_offset))

        return announce
