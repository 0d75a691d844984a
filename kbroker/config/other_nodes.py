"""Settings that were written for a cluster of several processes, which this one will never join."""

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import as_text
from kbroker.config.settings.cluster import MAX_BROKERS

STANDS_ALONE = "THIS BROKER STANDS ALONE"
_USUAL_COUNT = 3
_USUAL_PORT = 9092


def warn_of_other_nodes(config: BrokerConfig) -> str | None:
    """Clients of brokers that only seem to be one cluster get no error, so nothing else would tell."""
    # A node with a single role relies on another for the other role.
    has_one_role = len(_items(config, "process.roles")) == 1
    for name in ("controller.quorum.voters", "controller.quorum.bootstrap.servers"):
        nodes = _items(config, name)
        ids = {node.partition("@")[0].strip() for node in nodes if "@" in node}
        names_another_id = config.node_id not in (None, -1) and ids - {str(config.node_id)}
        if len(nodes) > 1 or names_another_id or (nodes and has_one_role):
            cause = config.entries[name].locate(
                f"{name} is set for a cluster of several nodes, and kbroker joins no other process"
            )
            return (
                f"{STANDS_ALONE}. {cause}. Each broker started this way has its own topics and groups, so a client "
                f"that is given several of them splits its records among them. {_advice(name, len(nodes))}"
            )
    return None


def _advice(name: str, voter_count: int) -> str:
    count = min(voter_count, MAX_BROKERS) if voter_count > 1 else _USUAL_COUNT
    ports = f"{_USUAL_PORT}-{_USUAL_PORT + count - 1}"
    return (
        f"For a real cluster, run one process with --brokers {count} and without {name}. In a compose file, replace "
        f'the nodes with one service: {{image: kbroker, ports: ["{ports}:{ports}"], environment: '
        f"{{KBROKER_BROKERS: {count}}}}}"
    )


def _items(config: BrokerConfig, name: str) -> set[str]:
    entry = config.entries.get(name)
    return set(filter(None, map(str.strip, as_text(entry.value).split(",")))) if entry else set()
