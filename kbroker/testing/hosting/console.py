"""The console of a test's broker. It starts on first use, and keeps its port across the broker's restarts."""

import secrets

from kbroker.broker.cluster import Cluster
from kbroker.control.diagnosis.hints import Hints
from kbroker.network.binding import bind
from kbroker.web.port import ConsolePort, RegistryPort
from kbroker.web.state.history import History
from kbroker.web.state.options import ConsoleOptions


class HostedConsole:
    """Its methods are for the broker's thread."""

    def __init__(self) -> None:
        self.address = "127.0.0.1", 0
        self.url = ""
        self._token = secrets.token_urlsafe(24)
        self._serving: ConsolePort | None = None

    def serve(
        self, cluster: Cluster, bootstrap_servers: str, history: History, hints: Hints, registry: RegistryPort | None
    ) -> None:
        """Raises OSError."""
        if self._serving:
            return
        token = self._token if cluster.config.is_secured else None
        # Faults and stops are the test's to make, since it must know of them.
        options = ConsoleOptions(frozenset(), test_controls=False, token=token)
        self._serving = ConsolePort(cluster, bind(*self.address), options, history)
        self._serving.answer(bootstrap_servers, hints, registry)
        self.address = host, port = self.address[0], self._serving.port
        self.url = f"http://{host}:{port}" + (f"/#token={token}" if token else "")

    async def stop(self) -> None:
        serving, self._serving = self._serving, None
        if serving:
            await serving.close()
