"""The Schema Registry's flags, turned into a bound port. Clients are set to that port, so no other will do."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kbroker.broker.cluster import Cluster
from kbroker.cli.serve.http_access import HttpAccess, kafka_ports
from kbroker.config import ConfigError
from kbroker.control.schemas.registry import Registry
from kbroker.network.binding import bind
from kbroker.network.listeners import https_context
from kbroker.server import StartupError
from kbroker.web.port import RegistryPort
from kbroker.web.state.options import RegistryOptions

_WAY_OUT = "pass another --registry-port"


@asynccontextmanager
async def open_registry_port(cluster: Cluster, port: int, access: HttpAccess) -> AsyncIterator[RegistryPort]:
    if port and port in kafka_ports(cluster):
        raise StartupError(f"the Schema Registry cannot have port {port}, which is for Kafka's clients; {_WAY_OUT}")
    try:
        token = access.token if cluster.config.is_secured else None
        options = RegistryOptions(access.allowed_hosts, token, https_context(cluster))
        sockets = bind(access.host, port)
    except ConfigError as error:
        raise StartupError(f"the Schema Registry cannot serve HTTPS: {error}") from None
    except OSError as error:
        raise StartupError(f"the Schema Registry cannot listen on port {port} ({error.strerror}); {_WAY_OUT}") from None
    registry = Registry(cluster)
    registry_port = RegistryPort(registry, sockets, options)
    cluster.registry_endpoint = f"{options.scheme}:{registry_port.port}"
    try:
        yield registry_port
    finally:
        await registry_port.close()
        registry.close()
