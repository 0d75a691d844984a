"""What the console needs in order to stop and start the whole broker."""

from pathlib import Path
from typing import Protocol

from kbroker.broker.cluster import Cluster
from kbroker.control.diagnosis.hints import Hints
from kbroker.control.schemas.registry import Registry


class BrokerHost(Protocol):
    """Each start makes a new cluster, with new hints and a new registry, on the same ports and data."""

    hints: Hints
    temporary_folder: Path | None

    @property
    def registry(self) -> Registry | None: ...

    async def open(self) -> Cluster:
        """Recovers the data, and lets no client in yet. Raises StartupError."""

    async def start(self) -> None:
        """Raises StartupError."""

    async def stop(self, *, crash: bool) -> None:
        """Also after an `open` or a `start` that failed."""
