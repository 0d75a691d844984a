"""Creates topics that begin with records, each whole or not at all.

A topic is marked in the metadata log before it is created, and the mark is removed once its records are on the disk.
No client is let in meanwhile, so a marked topic that a start finds holds only part of its seed, and is deleted.
"""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence

from msgspec import Struct

from kbroker.broker.metadata.metadata_log import MetadataLog
from kbroker.broker.topics.topic import Topic
from kbroker.broker.topics.topic_manager import TopicManager
from kbroker.topics.names import SCHEMAS
from kbroker_protocol.errors import ErrorCode, KafkaError

logger = logging.getLogger(__name__)


class TopicSeed(Struct):
    name: str
    partition_count: int
    configs: dict[str, str]
    batches: list[tuple[int, memoryview]]
    """Each after its partition."""
    replication_factor: int | None = None


class _Unfinished(Struct):
    pass


class Seeder:
    def __init__(self, metadata: MetadataLog, topics: TopicManager) -> None:
        self._topics = topics
        self.kept: Sequence[TopicSeed] = ()
        """The seed, for `append_again`. Whoever will not need that empties this, to free its memory."""
        self._marks, unfinished = metadata.open_table("seeding", _Unfinished)
        for name in unfinished:
            logger.warning("The last start ended while it was seeding topic %s, so that topic is discarded", name)
            self._discard(name)

    async def seed(self, seeds: Sequence[TopicSeed], last_step: Callable[[], Awaitable[None]] | None = None) -> None:
        """Before the listeners open. Topics that exist are left alone. Raises KafkaError, having created none.

        None is created either if `last_step` raises.
        """
        self.kept, begun = seeds, []
        try:
            for seed in seeds:
                if self._topics.find(seed.name) is None:
                    self._marks.store(seed.name, _Unfinished())
                    begun.append(seed.name)
                    await self._create(seed)
            if last_step:
                await last_step()
        except Exception as error:
            for name in begun:
                self._discard(name)
            if not isinstance(error, KafkaError):
                raise
            raise KafkaError(error.code, f"topic '{seed.name}': {error.message or error.code.name}") from None
        for name in begun:
            self._marks.store(name, None)

    def append_again(self) -> Iterator[None]:
        """Yields after each batch. A topic that has gone is created again. Raises KafkaError."""
        for seed in self.kept:
            if seed.name != SCHEMAS:
                yield from _append(self._topics.find(seed.name) or self._create_empty(seed), seed)

    async def _create(self, seed: TopicSeed) -> None:
        topic = self._create_empty(seed)
        list(_append(topic, seed))
        for synced in [topic.partitions[index].leader.when_synced() for index in dict(seed.batches)]:
            if await synced:
                raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, "its records cannot be written to the disk")

    def _create_empty(self, seed: TopicSeed) -> Topic:
        return self._topics.create(
            seed.name,
            seed.partition_count,
            seed.configs,
            reason="it is in the seed file",
            replicas=seed.replication_factor,
        )

    def _discard(self, name: str) -> None:
        if topic := self._topics.find(name):
            self._topics.delete(topic)
        self._marks.store(name, None)


def _append(topic: Topic, seed: TopicSeed) -> Iterator[None]:
    """A topic that the seed did not create may have fewer partitions. A log changes the batch that it is given."""
    for index, batch in seed.batches:
        topic.partitions[index % topic.partition_count].leader.append(bytearray(batch))
        yield
