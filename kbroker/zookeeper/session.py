"""One ZooKeeper session, with blocking calls on paths under the chroot. The only module that imports kazoo.

A session is never resumed. After any trouble the caller opens another and starts afresh, so a dropped connection, an
expired session and a server that has lost its data all take the same path as a restart of the broker.
"""

import logging
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, NoNodeError, NotEmptyError
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.hosts import collect_hosts
from kazoo.retry import KazooRetry

from kbroker.config import BrokerConfig
from kbroker.zookeeper.errors import ZooKeeperTrouble

_CONNECT_TIMEOUT_S = 5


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
        return bool(self._client.connected)

    def read(self, path: str) -> Node | None:
        try:
            content, status = self._client.get(self._chroot + path)
        except NoNodeError:
            return None
        return Node(content or b"", status.ephemeralOwner)

    def children(self, path: str, on_change: Callable[..., None] | None = None) -> list[str]:
        try:
            return list(self._client.get_children(self._chroot + path, watch=on_change))
        except NoNodeError:
            return []

    def ensure(self, path: str) -> None:
        self._client.ensure_path(self._chroot + path)

    def create_ephemeral(self, path: str, content: bytes) -> None:
        self._client.create(self._chroot + path, content, ephemeral=True)

    def touch(self, path: str) -> int:
        """Writes the node empty, and returns its new version."""
        self.ensure(path)
        return int(self._client.set(self._chroot + path, b"").version)

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Creates or changes the nodes that differ, in order, with the calls pipelined."""
        client = self._client
        reads = {path: client.get_async(self._chroot + path) for path in contents}
        writes = []
        for path, content in contents.items():
            try:
                if (reads[path].get()[0] or b"") != content:
                    writes.append(client.set_async(self._chroot + path, content))
            except NoNodeError:
                writes.append(client.create_async(self._chroot + path, content))
        for write in writes:
            write.get()

    def remove(self, path: str) -> None:
        """With all that is below it."""
        self._client.delete(self._chroot + path, recursive=True)

    def remove_if_childless(self, path: str) -> None:
        with suppress(NoNodeError, NotEmptyError):
            self._client.delete(self._chroot + path)


@contextmanager
def open_session(config: BrokerConfig, on_state_change: Callable[..., None] | None = None) -> Iterator[Session]:
    """Whatever goes wrong with ZooKeeper inside the block is raised as ZooKeeperTrouble."""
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
        raise ZooKeeperTrouble(str(error) or type(error).__name__) from error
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
    raise ZooKeeperTrouble(", ".join(sorted(causes)))
