"""The file behind `--ready-file`. Only the broker that has locked the data folder changes it."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import NodeChanged
from kbroker.server import StartupError

logger = logging.getLogger(__name__)


def keep_ready_file(path: Path, cluster: Cluster, ports: Mapping[tuple[int, str], int]) -> None:
    """It holds the address to use from this machine, which the advertised one often is not.

    That is the first running broker's, so that a container stays healthy while a test has crashed one of several.
    A second line tells the container's health check that the port speaks TLS.
    """
    listener = cluster.config.listeners[0]
    host = "localhost" if listener.host in ("", "0.0.0.0", "::") else listener.host

    def text() -> str:
        port = ports[cluster.links.running()[0].id, listener.name]
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        return f"{address}\nTLS\n" if listener.protocol.has_tls else f"{address}\n"

    def update(_: NodeChanged) -> None:
        try:
            if cluster.links.running() and path.is_file():  # a named pipe would wait for a reader
                with path.open("r+", newline="\n") as file:  # in place, so that no reader finds it empty
                    file.write(text())
                    file.truncate()
        except OSError as error:
            logger.warning("Cannot update %s: %s", path, error.strerror)

    try:
        path.write_text(text(), newline="\n")
    except OSError as error:
        raise StartupError(f"cannot write {path}: {error.strerror}; pass another --ready-file") from None
    cluster.events.subscribe(NodeChanged, update)


def remove_stale_ready_file(path: Path) -> None:
    """A killed broker leaves its address behind. A named pipe holds none, and a link or a mount is only emptied."""
    # Whatever is wrong with the path is reported when the file is written.
    with suppress(OSError):
        if path.is_file():
            path.write_bytes(b"")
            if not path.is_symlink():
                path.unlink()
