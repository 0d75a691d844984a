"""The Schema Registry of a test's broker. It starts on first use, and keeps its port across the broker's restarts."""

import secrets

from kbroker.broker.cluster import Cluster
from kbroker.config import BrokerConfig
from kbroker.control.schemas.registry import Registry
from kbroker.network.binding import bind
from kbroker.network.listeners import https_context
from kbroker.web.port import RegistryPort
from kbroker.web.state.options import RegistryOptions


class HostedRegistry:
    """Its methods are for the broker's thread."""

    def __init__(self) -> None:
        self.address = "127.0.0.1", 0
        self.url: str | None = None
        self._token = secrets.token_urlsafe(24)
        self._registry: Registry | None = None
        self.serving: RegistryPort | None = None

    def on(self, cluster: Cluster) -> Registry:
        self._registry = self._registry or Registry(cluster)
        return self._registry

    def serve(self, cluster: Cluster) -> str:
        """Returns the URL. Raises OSError."""
        if self.serving is None or self.url is None:
            config = cluster.config
            options = RegistryOptions(frozenset(), self._token if config.is_secured else None, https_context(cluster))
            self.serving = RegistryPort(self.on(cluster), bind(*self.address), options)
            self.serving.answer()
            self.address = host, port = self.address[0], self.serving.port
            cluster.registry_endpoint = f"{options.scheme}:{port}"
            login = f"token:{self._token}@" if config.is_secured and not _has_passwords(config) else ""
            self.url = f"{options.scheme}://{login}{host}:{port}"
        return self.url

    async def stop(self) -> None:
        serving, registry, self.serving, self._registry = self.serving, self._registry, None, None
        if serving:
            await serving.close()
        if registry:
            registry.close()


def _has_passwords(config: BrokerConfig) -> bool:
    return any(
        each.passwords for listener in config.listener_security.values() for each in listener.mechanisms.values()
    )
