"""Turns the partitions' own wake-ups into events, for as long as somebody wants them."""

from collections.abc import Callable

from kbroker.broker.broker import Broker
from kbroker.broker.events import RecordsAppended
from kbroker.broker.partition import Partition
from kbroker.topics.events import PartitionsAdded, TopicCreated


class AppendFeed:
    """Publishes `RecordsAppended` for every topic but the internal ones. Open at most one for a broker."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._watchers: dict[Partition, Callable[[Partition], None]] = {}
        for topic in broker.topics:
            self._watch_topic(topic.name)
        broker.events.subscribe(TopicCreated, self._on_new_partitions)
        broker.events.subscribe(PartitionsAdded, self._on_new_partitions)

    def close(self) -> None:
        self._broker.events.unsubscribe(TopicCreated, self._on_new_partitions)
        self._broker.events.unsubscribe(PartitionsAdded, self._on_new_partitions)
        for partition, watcher in self._watchers.items():
            partition.watchers.discard(watcher)

    def _on_new_partitions(self, event: TopicCreated | PartitionsAdded) -> None:
        self._watch_topic(event.name)

    def _watch_topic(self, name: str) -> None:
        topic = self._broker.topics.get(name)
        for index, partition in enumerate(topic.partitions):
            if partition not in self._watchers and not topic.is_internal:
                self._watchers[partition] = self._announcer(name, index, partition.high_watermark)
                partition.watchers.add(self._watchers[partition])

    def _announcer(self, name: str, index: int, end_offset: int) -> Callable[[Partition], None]:
        def announce(partition: Partition) -> None:
            nonlocal end_offset
            base_offset, end_offset = end_offset, partition.high_watermark
            if partition.is_deleted:
                self._watchers.pop(partition, None)
            elif end_offset > base_offset:
                self._broker.events.publish(RecordsAppended(name, index, base_offset, end_offset))

        return announce
