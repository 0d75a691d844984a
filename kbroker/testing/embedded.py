"""`EmbeddedBroker`: the public face of a `Host`. Every method may be called from any thread."""

from collections.abc import Mapping
from datetime import timedelta
from types import TracebackType
from typing import Any, Self

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import TimeAdvanced
from kbroker.control.consumers import groups
from kbroker.control.resets.clear import clear
from kbroker.testing.arguments import (
    check_name,
    check_settings,
    milliseconds,
)
from kbroker.testing.contents import Contents
from kbroker.testing.faults import Faults
from kbroker.testing.host import Host
from kbroker.testing.snapshot import Snapshot
from kbroker.testing.waits import Waits


class EmbeddedBroker(Contents, Waits):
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
        host, sites = self._host, self._host.sites
        return (sites.registry and sites.registry.url) or host.call(lambda cluster: sites.use_registry().serve(cluster))

    @property
    def console_url(self) -> str:
        """Starts the console on first use, as at a breakpoint. The URL stays the same across restarts."""
        host, sites = self._host, self._host.sites
        return (sites.console and sites.console.url) or host.call(sites.serve_console)

    def client_settings(self, library: str, user: str | None = None) -> dict[str, Any]:
        """The address, and what TLS and SASL need, for "confluent-kafka", "kafka-python", "aiokafka" or "java".

        `user` is one of those in the broker's settings, and the first of them unless given.
        """
        from kbroker.config.client_settings import settings_for_user

        return settings_for_user(self._host.config, self.bootstrap_servers, library, user)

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
        self._host.call(lambda _: self._host.diary.hints.forget())

    def snapshot(self) -> Snapshot:
        """A copy of the data and settings as they are now, for `EmbeddedBroker(snapshot=...)`."""
        return self._host.take_snapshot()

    def _add_acls(
        self, user: str, operations: tuple[str, ...], names: tuple[str | None, ...], *, is_allowed: bool
    ) -> None:
        from kbroker.testing.acls import add_acls

        self._host.call(lambda cluster: add_acls(cluster, user, operations, names, is_allowed=is_allowed))
