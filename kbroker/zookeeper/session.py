"""One ZooKeeper session, with blocking calls on paths under the chroot. The only module that imports kazoo.

A session is never resumed. After any trouble the caller opens another and starts afresh, so a dropped connection, an
expired session and a server that has lost its data all take the same path as a restart of the broker.
"""

import logging
import socket
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, NodeExistsError, NoNodeError, NotEmptyError
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.hosts import collect_hosts
from kazoo.retry import KazooRetry

from kbroker.config import BrokerConfig
from kbroker.zookeeper.errors import ZooKeeperError

_CONNECT_TIMEOUT_S = 5
# kazoo wakes its thread with a byte for each call, and blocks for good if that socket is full when the thread ends.
_MAX_CALLS_IN_FLIGHT = 100


class Node(NamedTuple):
    content: bytes
    owner_session_id: int
    """0 unless the node is ephemeral."""


class Session:
    def __init__(self, client: KazooClient, servers: str, chroot: str) -> None:
        self.address = servers + chroot
        self.id: int = (client.client_id or (0,))[0]
        self._client = client
        self._chroot = chroot

    @property
    def is_connected(self) -> bool:
        """kazoo may have put a new session in the place of an expired one."""
        return bool((self._client.client_id or (None,))[0] == self.id)

    def read(self, path: str, on_change: Callable[..., None] | None = None) -> Node | None:
        try:
            content, status = self._client.get(self._chroot + path, watch=on_change)
        except NoNodeError:
            return None
        return Node(content or b"", status.ephemeralOwner)

    def watch(self, path: str, on_change: Callable[..., None]) -> None:
        """The node need not exist."""
        self._client.exists(self._chroot + path, watch=on_change)

    def children(self, path: str, on_change: Callable[..., None] | None = None) -> list[str]:
        try:
            return list(self._client.get_children(self._chroot + path, watch=on_change))
        except NoNodeError:
            return []

    def paths_below(self, paths: Collection[str]) -> list[str]:
        """Of the children of all these nodes."""
        listings = _pipelined(self._client.get_children_async(self._chroot + path) for path in paths)
        return [f"{path}/{name}" for path, names in zip(paths, listings, strict=True) for name in names or ()]

    def ensure(self, path: str) -> None:
        self._client.ensure_path(self._chroot + path)

    def create_ephemeral(self, path: str, content: bytes) -> bool:
        """False if the node exists."""
        try:
            self._client.create(self._chroot + path, content, ephemeral=True)
        except NodeExistsError:
            return False
        return True

    def touch(self, path: str) -> int:
        """Writes the node empty, and returns its new version."""
        self.ensure(path)
        return int(self._client.set(self._chroot + path, b"").version)

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Creates or changes the nodes that differ, in order."""
        client, chroot = self._client, self._chroot
        found = _pipelined(client.get_async(chroot + path) for path in contents)
        written = _pipelined(
            (client.set_async if stored else client.create_async)(chroot + path, content)
            for (path, content), stored in zip(contents.items(), found, strict=True)
            if not stored or (stored[0] or b"") != content
        )
        if None in written:
            raise ZooKeeperError("somebody removed a node that was being written")

    def remove(self, paths: Collection[str]) -> None:
        """With all that is below them."""
        if paths:
            self.remove(self.paths_below(paths))
            _pipelined(self._client.delete_async(self._chroot + path) for path in paths)

    def remove_if_childless(self, path: str) -> None:
        with suppress(NoNodeError, NotEmptyError):
            self._client.delete(self._chroot + path)


def _pipelined(calls: Iterable[Any]) -> list[Any]:
    """The results of calls that are made as they are drawn. One that finds no node gives None."""

    def result_of(call: Any) -> Any:
        try:
            return call.get()
        except NoNodeError:
            return None

    in_flight: deque[Any] = deque()
    results = []
    for call in calls:
        in_flight.append(call)
        if len(in_flight) == _MAX_CALLS_IN_FLIGHT:
            results.append(result_of(in_flight.popleft()))
    return results + [result_of(call) for call in in_flight]


@contextmanager
def open_session(config: BrokerConfig, on_state_change: Callable[..., None] | None = None) -> Iterator[Session]:
    """Whatever goes wrong with ZooKeeper inside the block is raised as ZooKeeperError."""
    servers, slash, chroot = "".join((config.zookeeper_connect or "").split()).rstrip("/").partition("/")
    _check_reachable(servers)
    silent = logging.Logger("kazoo", logging.CRITICAL)  # the caller reports trouble, and only once
    timeout_s = config.zookeeper_session_timeout_ms / 1000
    client = KazooClient(servers, timeout_s, connection_retry=KazooRetry(max_tries=1), logger=silent)
    if on_state_change:
        client.add_listener(on_state_change)
    try:
        client.start(_CONNECT_TIMEOUT_S)
        yield Session(client, servers, slash + chroot)
    except (KazooException, KazooTimeoutError) as error:
        raise ZooKeeperError(str(error) or type(error).__name__) from error
    finally:
        client.stop()
        client.close()


def _check_reachable(servers: str) -> None:
    """kazoo waits out its whole time-out for a server that is not there, and keeps the cause to itself."""
    causes = set()
    for address in collect_hosts(servers)[0]:
        try:
            socket.create_connection(address, _CONNECT_TIMEOUT_S).close()
        except (OSError, UnicodeError) as error:
            causes.add(str(error))
        else:
            return
    raise ZooKeeperError(", ".join(sorted(causes)))
