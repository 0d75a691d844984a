"""The methods of an `EmbeddedBroker` that write and read topics, records and offsets."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from kbroker.broker.cluster import Cluster
from kbroker.broker.runtime.safe_writes import wait_until_safe
from kbroker.config.entry import as_text
from kbroker.control.consumers import groups
from kbroker.control.consumers.lag import total_record_lag
from kbroker.control.topics.partitions import describe_topics
from kbroker.control.topics.records import Record, read_topic
from kbroker.control.writes import overdue_warning, write_safely
from kbroker.testing.arguments import (
    Data,
    Duration,
    Headers,
    as_bytes,
    as_headers,
    at_least,
    check_name,
    check_settings,
    seconds,
)
from kbroker.testing.host import Host
from kbroker.testing.waits import PendingWait

# Longer than an isolated node's session, and shorter than a follower may lag, so that it races with neither.
_WRITE_TIMEOUT_S = 15.0


class Contents:
    _host: Host

    def create_topic(
        self,
        topic: str,
        partitions: int | None = None,
        config: Mapping[str, object] | None = None,
        *,
        replication_factor: int | None = None,
    ) -> None:
        """`partitions` is `num.partitions` unless given. `config` holds topic settings, such as `retention.ms`.

        `replication_factor` is `default.replication.factor` unless given. A single broker keeps one copy in any case.
        """
        check_name("a topic", topic)
        if replication_factor is not None:
            at_least(1, "replication_factor", replication_factor)
        configs = {key: as_text(value) for key, value in check_settings(config, '{"retention.ms": 60_000}').items()}

        def create(cluster: Cluster) -> None:
            count = cluster.config.num_partitions if partitions is None else at_least(1, "partitions", partitions)
            if topic in cluster.internal_topics:
                raise ValueError(f"the broker makes {topic} itself, when it is needed")
            cluster.topics.create(topic, count, configs, reason="the test created it", replicas=replication_factor)

        self._host.call(create)

    def delete_topic(self, topic: str) -> None:
        """With its records, and the groups' offsets for it."""
        check_name("a topic", topic)

        async def delete(cluster: Cluster) -> None:
            if topic in cluster.internal_topics:
                raise ValueError(f"{topic} holds the broker's own state, and only the broker changes it")
            if (found := cluster.topics.find(topic)) is None:
                raise ValueError(f"there is no topic {topic!r}; {describe_topics(cluster)}")
            cluster.topics.delete(found)
            await wait_until_safe(cluster.metadata.when_safe())

        self._host.run(delete)

    def produce(
        self,
        topic: str,
        value: Data,
        key: Data = None,
        *,
        headers: Headers = (),
        partition: int | None = None,
        timestamp_ms: int | None = None,
        timeout: Duration = _WRITE_TIMEOUT_S,
    ) -> Record:
        """Writes one record, where Java's partitioner would put its key. Text is written as UTF-8.

        As with acks=all, it returns once every in-sync replica has the record, and consumers can see it.
        """
        __tracebackhide__ = True
        check_name("a topic", topic)
        for what, number in (("partition", partition), ("timestamp_ms", timestamp_ms)):
            if number is not None:
                at_least(0, what, number)
        key, value, pairs = as_bytes("a key", key), as_bytes("a value", value), as_headers(headers)
        timeout_s = seconds("a timeout", timeout)
        write = partial(write_safely, key=key, value=value, headers=pairs, index=partition, timestamp_ms=timestamp_ms)

        async def write_and_note(cluster: Cluster) -> Record:
            record = await write(cluster, topic, timeout_s)
            if timestamp_ms is not None:
                self._host.diary.warn_once(overdue_warning(cluster, topic, record.timestamp_ms))
            return record

        return PendingWait(self._host, write_and_note, with_causes=False).result()

    def records(self, topic: str, *, uncommitted: bool = False) -> list[Record]:
        """By partition, then by offset. `uncommitted` includes those of open and aborted transactions."""
        check_name("a topic", topic)

        async def read(cluster: Cluster) -> list[Record]:
            self._host.diary.note_read(topic, uncommitted=uncommitted)
            return await read_topic(cluster, topic, uncommitted=uncommitted)

        return self._host.run(read)

    def encode(self, subject: str, value: object, *, message: str | None = None) -> bytes:
        """A key or value for `produce`: JSON-like data in the subject's latest schema, after that schema's id.

        `message` names a Protobuf message other than the schema's first.
        """
        from kbroker.testing.coding import encode

        check_name("a subject", subject)
        if message is not None:
            check_name("a message", message)
        return encode(self._host, subject, value, message)

    def decode(self, record: Record, *, key: bool = False) -> Any:
        """The record's value, or its key, as JSON-like data. Raises ValueError if no registered schema decodes it."""
        from kbroker.testing.coding import decode

        if not isinstance(record, Record):
            raise TypeError(f"record is one of those that records() returns, and not {type(record).__name__}")
        return decode(self._host, record, is_key=key)

    def committed(self, group: str) -> dict[tuple[str, int], int]:
        """The group's committed offsets, by topic and partition."""
        check_name("a group", group)

        def find(cluster: Cluster) -> dict[tuple[str, int], int]:
            self._host.diary.was_consulted = True
            groups.require_coordinator(cluster, group)
            offsets = groups.committed_offsets(cluster, group)
            return {(topic, index): offset for (topic, index), offset in offsets}  # plain tuples print shorter

        return self._host.call(find)

    def lag(self, group: str) -> int:
        """How many records lie beyond the group's commits, in the topics that it subscribes to or has committed on."""
        check_name("a group", group)

        async def total(cluster: Cluster) -> int:
            self._host.diary.was_consulted = True
            return await total_record_lag(cluster, group)

        return self._host.run(total)
