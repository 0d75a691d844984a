"""The HTTP ports of a test's broker. Each is loaded and opened on first use, and again after a restart."""

from typing import TYPE_CHECKING

from kbroker.broker.cluster import Cluster
from kbroker.server import StartupError
from kbroker.testing.hosting.diary import Diary

if TYPE_CHECKING:
    from kbroker.testing.hosting.console import HostedConsole
    from kbroker.testing.hosting.registry import HostedRegistry


class Sites:
    """Its methods are for the broker's thread."""

    def __init__(self, diary: Diary) -> None:
        self.registry: HostedRegistry | None = None
        self.console: HostedConsole | None = None
        self._diary = diary

    @property
    def addresses(self) -> list[tuple[str, int]]:
        return [site.address for site in (self.registry, self.console) if site and site.url]

    def use_registry(self) -> "HostedRegistry":
        from kbroker.testing.hosting.registry import HostedRegistry

        self.registry = self.registry or HostedRegistry()
        return self.registry

    def serve_console(self, cluster: Cluster) -> str:
        """Returns the URL. Raises OSError."""
        from kbroker.testing.hosting.console import HostedConsole

        console = self.console = self.console or HostedConsole()
        if self.registry:  # so that the console decodes records
            self.registry.serve(cluster)
        diary, registry = self._diary, self.registry.serving if self.registry else None
        console.serve(cluster, str(diary.address), diary.history, diary.hints, registry)
        return console.url

    def resume(self, cluster: Cluster) -> None:
        """Raises StartupError."""
        name = "Schema Registry"
        try:
            if self.registry and self.registry.url:
                self.registry.serve(cluster)
            name = "console"
            if self.console:
                self.serve_console(cluster)
        except OSError as error:
            raise StartupError(f"the {name}'s port is lost: {error.strerror}") from None

    async def stop(self) -> None:
        for site in self.console, self.registry:
            if site:
                await site.stop()
