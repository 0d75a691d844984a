"""The file behind `--ready-file`. Only the broker that has locked the data folder changes it."""

from contextlib import suppress
from pathlib import Path

from kbroker.cli.rendering.terminal import Failure
from kbroker.config import Listener


def write_ready_file(path: Path, listener: Listener, address_for_clients: str) -> None:
    """It holds the address to use from this machine, which the advertised one often is not.

    A second line tells the container's health check that the port speaks TLS.
    """
    host = "localhost" if listener.host in ("", "0.0.0.0", "::") else listener.host
    port = listener.port or address_for_clients.rpartition(":")[2]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        path.write_text(f"{address}\nTLS\n" if listener.protocol.has_tls else f"{address}\n")
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}; pass another --ready-file") from None


def remove_stale_ready_file(path: Path) -> None:
    """A killed broker leaves its address behind. A named pipe holds none, and a link or a mount is only emptied."""
    # Whatever is wrong with the path is reported when the file is written.
    with suppress(OSError):
        if path.is_file():
            path.write_bytes(b"")
            if not path.is_symlink():
                path.unlink()
