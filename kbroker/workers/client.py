"""kafka-python's consumer, with the differences between its versions evened out. Nothing else imports `kafka`."""

import inspect
import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

from kbroker.workers.partition_queue import TopicPartition

try:
    import kafka
except ModuleNotFoundError as error:
    if error.name != "kafka":
        raise
    raise ModuleNotFoundError(
        "ParallelConsumer needs kafka-python; install it with: pip install 'kbroker[workers]'", name="kafka"
    ) from None
from kafka.errors import CommitFailedError, KafkaError, KafkaTimeoutError, RebalanceInProgressError
from kafka.future import Future

log = logging.getLogger("kbroker.workers")

_CALL_TIMEOUT_MS = 5000
_STRANDS_RESUMED_PARTITIONS = kafka.__version__ in {f"3.0.{patch}" for patch in range(13)}


class Listener(Protocol):
    """Is called only while `Client.poll` or `Client.close` is waiting for it, though not always on their thread."""

    def assigned(self, partitions: Collection[TopicPartition]) -> None: ...
    def revoked(self, partitions: Collection[TopicPartition]) -> None: ...
    def lost(self, partitions: Collection[TopicPartition]) -> None: ...


class Client:
    def __init__(self, config: Mapping[str, Any]) -> None:
        if "metrics_enabled" in kafka.KafkaConsumer.DEFAULT_CONFIG:
            # They cost processor time at every fetch, and only a reporter could read them.
            config = {"metrics_enabled": bool(config.get("metric_reporters")), **config}
        self._consumer = kafka.KafkaConsumer(**config)
        self.heartbeat_interval_ms: int = self._consumer.config["heartbeat_interval_ms"]
        self.max_poll_interval_ms: int = self._consumer.config["max_poll_interval_ms"]
        self.max_poll_records: int = self._consumer.config["max_poll_records"]
        self._call_timeout_ms = min(_CALL_TIMEOUT_MS, self.max_poll_interval_ms // 2)

    @property
    def is_rejoining(self) -> bool:
        """Whether the last poll ran out of time in the middle of a rebalance. No public call tells."""
        return bool(self._consumer._coordinator.rejoining)

    def subscribe(self, topics: list[str], listener: Listener) -> None:
        self._consumer.subscribe(topics, listener=_adapt(listener, self._consumer))

    def poll(self, timeout_ms: int, max_records: int) -> dict[TopicPartition, list[Any]]:
        if self.is_rejoining:
            # A join that new metadata prompted is forgotten if its poll times out: the reason for it has gone by the
            # next poll, which then never applies its result. The member would stay without partitions for good.
            self._consumer._coordinator.request_rejoin()
        if _STRANDS_RESUMED_PARTITIONS and not self._consumer._fetcher._next_partition_records:
            # These versions set a paused partition's records aside, and take them up again only when this slot is None.
            # A fetch that has been read to its end stays in it, so the partition would stall for good.
            self._consumer._fetcher._next_partition_records = None
        try:
            return dict(self._consumer.poll(timeout_ms, max_records))
        except KafkaError as error:
            if not _is_passing(error):
                raise
            log.warning("a poll failed, and will be repeated: %r", error)
            time.sleep(timeout_ms / 1000)
            return {}

    def assignment(self) -> set[TopicPartition]:
        return set(self._consumer.assignment())

    def paused(self) -> set[TopicPartition]:
        return set(self._consumer.paused())

    def pause(self, partition: TopicPartition, position: int | None) -> None:
        self._consumer.pause(partition)
        if position is not None:
            # Version 2.0 drops what it had fetched for a paused partition and, without a seek, resumes beyond it.
            self.seek(partition, position)

    def resume(self, partition: TopicPartition) -> None:
        self._consumer.resume(partition)

    def seek(self, partition: TopicPartition, offset: int) -> None:
        self._consumer.seek(partition, offset)

    def end_offset(self, partition: TopicPartition) -> int | None:
        """As the last fetch reported it."""
        offset: int | None = self._consumer.highwater(partition)
        return offset

    def ask_end_offsets(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """From the broker. Empty if an outage was in the way."""
        try:
            # In version 2 the public call has no time-out, and would hold up a stop for five minutes.
            return dict(self._consumer._fetcher.end_offsets(list(partitions), self._call_timeout_ms))
        except KafkaError as error:
            log.debug("the ends of paused partitions are not known: %r", error)
            return {}

    def position(self, partition: TopicPartition) -> int | None:
        """Is past the markers, aborted records and compacted tails that follow the last record polled."""
        offset: int | None = _within(0, self._consumer.position, partition)
        return offset

    def commit(self, offsets: Mapping[TopicPartition, int]) -> bool:
        """False if a rebalance or an outage was in the way."""
        field_count = len(kafka.structs.OffsetAndMetadata._fields)  # version 2.1 added the leader epoch
        entries = {
            partition: kafka.structs.OffsetAndMetadata(*(offset, "", -1)[:field_count])
            for partition, offset in offsets.items()
        }
        try:
            _within(self._call_timeout_ms, self._consumer.commit, entries)
        except KafkaError as error:
            if not _is_passing(error):
                raise
            log.warning("a commit failed; unless a later one succeeds, its records will be handled again: %r", error)
            return False
        return True

    def close(self) -> None:
        _within(_CALL_TIMEOUT_MS, self._consumer.close, False)


def _is_passing(error: Any) -> bool:
    return error.retriable or isinstance(error, CommitFailedError | RebalanceInProgressError | KafkaTimeoutError)


def _within(timeout_ms: int, method: Callable[..., Any], argument: object) -> Any:
    """Version 2.0 has no time-outs: it waits until the broker answers."""
    if "timeout_ms" in inspect.signature(method).parameters:
        return method(argument, timeout_ms=timeout_ms)
    return method(argument)


def _adapt(listener: Listener, consumer: Any) -> object:
    """Version 2 calls a listener on the polling thread. Version 3 does so on its network thread, where waiting would
    stop the heartbeats and a commit is refused, so there a revocation gets a thread of its own."""
    if not hasattr(kafka, "AsyncConsumerRebalanceListener"):

        class Blocking(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
            on_partitions_assigned = staticmethod(listener.assigned)
            on_partitions_revoked = staticmethod(listener.revoked)
            on_partitions_lost = staticmethod(listener.lost)

        return Blocking()

    class Awaiting(kafka.AsyncConsumerRebalanceListener):  # type: ignore[misc]
        async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
            listener.assigned(assigned)

        async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
            ended = Future()

            async def end() -> None:
                ended.success(None)

            def revoke() -> None:
                try:
                    listener.revoked(revoked)
                finally:
                    # Completing the future from here would not wake the network thread, and no public call does.
                    consumer._net.call_soon_threadsafe(end)

            threading.Thread(target=revoke, name="kbroker-rebalance", daemon=True).start()
            await ended

        async def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
            listener.lost(lost)

    return Awaiting()
