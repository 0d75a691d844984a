"""The one line that `serve --json` prints when it is ready."""

import json
import os

from kbroker import __version__
from kbroker.broker.cluster import Cluster
from kbroker.cli.serve.http_access import HttpAccess
from kbroker.cli.serve.served_broker import ServedBroker
from kbroker.web.port import ConsolePort


def ready_json(cluster: Cluster, broker: ServedBroker, access: HttpAccess, console: ConsolePort | None) -> str:
    """In ASCII, whatever the terminal's encoding. It hands over a token that was made here, never the user's own."""
    bootstrap_servers, registry = broker.addresses[0][1], broker.registry_port
    nodes = zip(cluster.links.nodes, bootstrap_servers.split(","), strict=True)
    listeners = zip(cluster.config.listeners, broker.addresses, strict=True)
    return json.dumps(
        {
            "bootstrap_servers": bootstrap_servers,
            "console_url": f"http://localhost:{console.port}" if console else None,
            "registry_url": f"{registry.options.scheme}://localhost:{registry.port}" if registry else None,
            "token": access.token if access.is_token_new and (console or registry) else None,
            "brokers": [{"id": node_id, "address": address} for node_id, address in nodes],
            "listeners": [
                {"name": name, "protocol": each.protocol.value, "bootstrap_servers": addresses}
                for each, (name, addresses) in listeners
            ],
            "cluster_id": cluster.id,
            "data_dirs": [str(folder) for folder in cluster.config.log_dirs],
            "pid": os.getpid(),
            "version": __version__,
        }
    )
