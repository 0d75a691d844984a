"""Finding the broker that a tool's options mean, and waiting for it as Kafka's tools do."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from kbroker.cli.commands.remote import COMMAND_CONFIG_VARIABLE
from kbroker.cli.kafka_tools.options import Options, ToolError, whole_number
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import DEFAULT_TIMEOUT_S, Address
from kbroker.client.connecting.security import ClientSecurity
from kbroker.client.errors import AuthenticationFailed, ClientError, ConnectionFailed
from kbroker.config import BrokerConfig, ConfigError, Entry, jaas
from kbroker.config.entry import as_text
from kbroker.config.environment import READY_FILE_VARIABLE, own_entries
from kbroker.config.kafka_images import read_image_environment
from kbroker.config.kafka_images.security import jaas_file_in
from kbroker.config.listeners import SecurityProtocol
from kbroker.config.text_file import read_text

T = TypeVar("T")

CONNECTION_OPTIONS = "bootstrap-server|broker-list= command-config="

# Kafka's tools wait this long for a broker, and init scripts count on it.
_PATIENCE_MS = 60_000
_PAUSE_S = 0.1
_SHORTEST_ATTEMPT_S = 2.0


def client_properties(options: Options) -> dict[str, Entry]:
    return options.properties("command-property", "command-config", os.environ.get(COMMAND_CONFIG_VARIABLE))


def connect(options: Options, timeout_s: float | None = None) -> ClusterConnection:
    properties = client_properties(options)
    security = ClientSecurity([*_login_of_the_jvm(), *properties.values()]) if properties else None
    if timeout_s is None:
        entry = properties.get(name := "default.api.timeout.ms")
        timeout_s = (whole_number(as_text(entry.value), name) if entry else _PATIENCE_MS) / 1000
    deadline = time.monotonic() + timeout_s

    def attempt() -> ClusterConnection:
        left_s = min(max(_SHORTEST_ATTEMPT_S, deadline - time.monotonic()), DEFAULT_TIMEOUT_S)
        connection = ClusterConnection(_addresses(options, properties), left_s, security)
        connection.timeout_s = DEFAULT_TIMEOUT_S
        return connection

    return keep_trying(attempt, timeout_s)


def keep_trying(attempt: Callable[[], T], timeout_s: float) -> T:
    """While it cannot connect."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            return attempt()
        except AuthenticationFailed:
            raise
        except (ConnectionFailed, OSError) as error:
            if time.monotonic() >= deadline:
                raise ClientError(f"Timed out after {timeout_s:g} s: {error}") from None
        time.sleep(_PAUSE_S)


def broker_entries(properties: Path | None = None) -> dict[str, Entry]:
    """The settings of the broker that runs in this container, or will."""
    image = read_image_environment(os.environ, properties=properties)
    return {entry.name: entry for entry in (*image.defaults, *image.entries, *own_entries(os.environ))}


def local_broker() -> str | None:
    """The addresses of the one that is ready in this container. Listeners that need no login come first."""
    try:
        ready = Path(os.environ[READY_FILE_VARIABLE]).read_text().partition("\n")[0]
    except (KeyError, OSError):
        return None
    addresses = []
    with suppress(ConfigError):  # its start script may have given it more than this process can see
        for listener in BrokerConfig(broker_entries().values()).listeners:
            if listener.protocol is SecurityProtocol.PLAINTEXT and listener.port:
                host = "localhost" if listener.host in ("", "0.0.0.0", "::") else listener.host
                addresses.append(str(Address(host, listener.port)))
    return ",".join([*addresses, ready]) if ready else None


def _addresses(options: Options, properties: Mapping[str, Entry]) -> str:
    if servers := options.all("bootstrap-server"):
        return ",".join(servers)
    if zookeeper := options.one("zookeeper"):
        return local_broker() or _registered_in(zookeeper.removeprefix("zookeeper.connect="))
    if "bootstrap-controller" in options:
        if local := local_broker():
            return local
        raise ToolError("kbroker has no controller's port, and is not ready in this container; pass --bootstrap-server")
    if entry := properties.get("bootstrap.servers"):
        return as_text(entry.value)
    raise ToolError("--bootstrap-server must be specified")


def _registered_in(zookeeper: str) -> str:
    from kbroker.zookeeper.errors import ZooKeeperError
    from kbroker.zookeeper.lookup import registered_addresses

    try:
        addresses = registered_addresses(zookeeper)
    except ZooKeeperError as error:
        raise ConnectionFailed(f"cannot ask the ZooKeeper at {zookeeper} for a broker: {error}") from None
    if not addresses:
        raise ConnectionFailed(f"no broker is registered in the ZooKeeper at {zookeeper}")
    return ",".join(addresses)


def _login_of_the_jvm() -> list[Entry]:
    """A client's properties may leave the login to the KafkaClient section of the file that KAFKA_OPTS names."""
    path = jaas_file_in(os.environ.get("KAFKA_OPTS", ""))
    try:
        modules = jaas.parse_file(read_text(path)).get("KafkaClient", []) if path and path.is_file() else []
    except jaas.JaasError as error:
        raise ConfigError(f"{path}: {error}") from None
    entries = []
    for class_name, values in modules[:1]:
        assignments = " ".join(f"{name}={jaas.quote(value)}" for name, value in values.items())
        entries.append(Entry("sasl.jaas.config", f"{class_name} required {assignments};", str(path)))
    return entries
