"""`EmbeddedBroker`: the public face of a `Host`. Every method may be called from any thread."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from datetime import timedelta
from types import TracebackType
from typing import Any, Self, TypeVar

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import TimeAdvanced
from kbroker.config.entry import as_text
from kbroker.control import groups, waits
from kbroker.control.clear import clear
from kbroker.control.lag import record_lags
from kbroker.control.records import Record, read_topic
from kbroker.control.writes import write_safely
from kbroker.testing.arguments import (
    Data,
    Duration,
    Headers,
    as_bytes,
    as_headers,
    at_least,
    check_name,
    check_settings,
    milliseconds,
    seconds,
)
from kbroker.testing.faults import Faults
from kbroker.testing.host import Host
from kbroker.testing.snapshot import Snapshot

ResultT = TypeVar("ResultT")

TIMEOUT_S = 30.0
# Longer than an isolated node's session, and shorter than a follower may lag, so that it races with neither.
_WRITE_TIMEOUT_S = 15.0


class EmbeddedBroker:
    """The real broker, on a thread of its own, a free port and a temporary folder.

    `config` holds broker settings by their Kafka names. Use it as a context manager, or call `start` and `close`.
    """

    def __init__(self, config: Mapping[str, object] | None = None, *, snapshot: Snapshot | None = None) -> None:
        if not isinstance(snapshot, Snapshot | None):
            raise TypeError(f"snapshot is what EmbeddedBroker.snapshot() returns, and not {type(snapshot).__name__}")
        self._host = Host(check_settings(config, '{"num.partitions": 3}'), snapshot)
        self.faults = Faults(self._host)

    def __enter__(self) -> Self:
        if not self._host.is_running:
            try:
                self.start()
            except BaseException:
                self._host.close()
                raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        self._host.close()
        # A block that failed may not have got as far as its faults.
        self._host.check([] if error else self._host.rules)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"<{name} at {self._host.address}>" if self._host.is_running else f"<{name}, not running>"

    @property
    def bootstrap_servers(self) -> str:
        """`host:port`, which stays the same across restarts. For a cluster, every node's, with commas between."""
        return self._host.require_started()

    @property
    def schema_registry_url(self) -> str:
        """Starts the Schema Registry on first use. The URL stays the same across restarts."""
        host = self._host
        return (host.registry and host.registry.url) or host.call(lambda cluster: host.use_registry().serve(cluster))

    def client_settings(self, library: str, user: str | None = None) -> dict[str, str]:
        """The address, and what TLS and SASL need, for "confluent-kafka", "kafka-python" or "java".

        `user` is one of those in the broker's settings, and the first of them unless given.
        """
        from kbroker.config.client_settings import LIBRARIES, client_settings, local_ca_of, users_of

        if library not in LIBRARIES:
            raise ValueError(f"library is one of {', '.join(LIBRARIES)}, and not {library!r}")
        config = self._host.config
        listener = config.listeners[0]
        logins = users_of(config, listener)
        if user is not None and user not in logins:
            raise ValueError(f"the broker's settings have no user {user!r}; add one to sasl.users")
        login = logins[user] if user else next(iter(logins.values()), None)
        return client_settings(library, self.bootstrap_servers, listener, local_ca_of(config, listener), login)

    def start(self) -> None:
        """Starts it; after `stop` or `crash`, on the same port and data."""
        self._host.start()

    def stop(self) -> None:
        """Stops it cleanly, and keeps its port and data."""
        self._host.stop(crash=False)

    def crash(self) -> None:
        """Stops it as `kill -9` would, and keeps its port and data."""
        self._host.stop(crash=True)

    def close(self) -> None:
        """Stops it and deletes its data. Raises AssertionError if it hit a bug, or a fault never fired."""
        __tracebackhide__ = True
        self.__exit__(None, None, None)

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

    def allow(
        self,
        user: str,
        *operations: str,
        topic: str | None = None,
        group: str | None = None,
        transactional_id: str | None = None,
    ) -> None:
        """Adds ACLs, such as `allow("alice", "Read", topic="orders-*")`. With no resource, they are on the cluster."""
        self._add_acls(user, operations, (topic, group, transactional_id), is_allowed=True)

    def deny(
        self,
        user: str,
        *operations: str,
        topic: str | None = None,
        group: str | None = None,
        transactional_id: str | None = None,
    ) -> None:
        """As `allow`, which it outranks."""
        self._add_acls(user, operations, (topic, group, transactional_id), is_allowed=False)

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
        written = self._wait(
            lambda cluster: write_safely(
                cluster,
                topic,
                timeout_s,
                key=key,
                value=value,
                headers=pairs,
                index=partition,
                timestamp_ms=timestamp_ms,
            ),
            with_causes=False,
        )
        return outcome(written.result())

    def records(self, topic: str, *, uncommitted: bool = False) -> list[Record]:
        """By partition, then by offset. `uncommitted` includes those of open and aborted transactions."""
        check_name("a topic", topic)

        async def read(cluster: Cluster) -> list[Record]:
            if not uncommitted:
                self._host.hints.note_reader(topic, "the test reads")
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
            groups.require_coordinator(cluster, group)
            offsets = groups.committed_offsets(cluster, group)
            return {(topic, index): offset for (topic, index), offset in offsets}  # plain tuples print shorter

        return self._host.call(find)

    def lag(self, group: str) -> int:
        """How many records lie beyond the group's commits, in the topics that it subscribes to or has committed on."""
        check_name("a group", group)

        async def total(cluster: Cluster) -> int:
            groups.require_coordinator(cluster, group)
            if cluster.groups.find(group) is None:
                raise ValueError(
                    f"group {group!r} does not exist ({groups.describe_groups(cluster)}); wait for it first"
                )
            return sum((await record_lags(cluster, group)).values())

        return self._host.run(total)

    def wait_for_records(self, topic: str, count: int = 1, timeout: Duration = TIMEOUT_S) -> list[Record]:
        """Returns `records(topic)` once it has at least `count`."""
        __tracebackhide__ = True
        return outcome(self._records_wait(topic, count, timeout).result())

    def wait_for_group(self, group: str, members: int = 1, timeout: Duration = TIMEOUT_S) -> None:
        """Returns once the group has exactly so many members, and is not rebalancing."""
        __tracebackhide__ = True
        outcome(self._group_wait(group, members, timeout).result())

    def wait_until_caught_up(self, group: str, timeout: Duration = TIMEOUT_S) -> None:
        """Returns once the group reads some topic, and its `lag` is 0."""
        __tracebackhide__ = True
        outcome(self._lag_wait(group, timeout).result())

    async def wait_for_records_async(self, topic: str, count: int = 1, timeout: Duration = TIMEOUT_S) -> list[Record]:
        __tracebackhide__ = True
        return outcome(await asyncio.wrap_future(self._records_wait(topic, count, timeout)))

    async def wait_for_group_async(self, group: str, members: int = 1, timeout: Duration = TIMEOUT_S) -> None:
        __tracebackhide__ = True
        outcome(await asyncio.wrap_future(self._group_wait(group, members, timeout)))

    async def wait_until_caught_up_async(self, group: str, timeout: Duration = TIMEOUT_S) -> None:
        __tracebackhide__ = True
        outcome(await asyncio.wrap_future(self._lag_wait(group, timeout)))

    def advance_time(self, duration: timedelta) -> None:
        """Makes all that exists older. On return, the retention, compaction and expiry that fell due have happened."""
        duration_ms = milliseconds(duration)

        async def advance(cluster: Cluster) -> None:
            cluster.events.publish(TimeAdvanced(duration_ms))
            await cluster.time_jumps.advance(duration_ms)

        self._host.run(advance)

    def rebalance(self, group: str) -> None:
        """Makes the group's members join again. `wait_for_group` waits until they have."""
        check_name("a group", group)
        self._host.call(lambda cluster: groups.rebalance(cluster, group))

    def clear(self) -> None:
        """Empties the topics and withdraws the faults, for the next test. Open clients carry on."""
        self.faults._withdraw_all()
        self._host.run(clear, alone=True)
        self._host.call(lambda _: self._host.hints.forget())

    def snapshot(self) -> Snapshot:
        """A copy of the data and settings as they are now, for `EmbeddedBroker(snapshot=...)`."""
        return self._host.take_snapshot()

    def _add_acls(
        self, user: str, operations: tuple[str, ...], names: tuple[str | None, ...], *, is_allowed: bool
    ) -> None:
        from kbroker.testing.acls import add_acls

        self._host.call(lambda cluster: add_acls(cluster, user, operations, names, is_allowed=is_allowed))

    def _records_wait(self, topic: str, count: int, timeout: Duration) -> Future[list[Record] | AssertionError]:
        check_name("a topic", topic)
        count, timeout_s = at_least(0, "count", count), seconds("a timeout", timeout)
        self._host.call(lambda _: self._host.hints.note_reader(topic, "the test waits for"))
        return self._wait(lambda cluster: waits.wait_for_records(cluster, topic, count, timeout_s))

    def _group_wait(self, group: str, members: int, timeout: Duration) -> Future[AssertionError | None]:
        check_name("a group", group)
        members, timeout_s = at_least(0, "members", members), seconds("a timeout", timeout)
        return self._wait(lambda cluster: waits.wait_for_group(cluster, group, members, timeout_s))

    def _lag_wait(self, group: str, timeout: Duration) -> Future[AssertionError | None]:
        check_name("a group", group)
        timeout_s = seconds("a timeout", timeout)
        return self._wait(lambda cluster: waits.wait_until_caught_up(cluster, group, timeout_s))

    def _wait(
        self, wait: Callable[[Cluster], Awaitable[ResultT]], *, with_causes: bool = True
    ) -> Future[ResultT | AssertionError]:
        """A failure is returned, so that its traceback ends in the test and not on the broker's thread."""

        async def explained(cluster: Cluster) -> ResultT | AssertionError:
            try:
                return await wait(cluster)
            except waits.WaitTimedOut as timed_out:
                causes = [f"Likely cause: {cause}" for cause in self._host.likely_causes() if with_causes]
                return AssertionError("\n".join([str(timed_out), *causes]))

        return self._host.submit(explained)


def outcome(result: ResultT | AssertionError) -> ResultT:
    __tracebackhide__ = True
    if isinstance(result, AssertionError):
        raise result
    return result
