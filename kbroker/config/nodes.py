"""The settings of each node of a local cluster: those of the first, with another id, ports, folders and rack."""

from collections.abc import Sequence
from itertools import count

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import ConfigError, Entry
from kbroker.config.listeners import MAX_PORT, Endpoint


def node_configs(config: BrokerConfig, first_id: int) -> dict[int, BrokerConfig]:
    """By node id. One node has the cluster's own settings, and not a copy. Raises ConfigError."""
    if config.cluster_brokers == 1:
        return {first_id: config}
    step, racks = port_step(config), config.cluster_racks or [config.broker_rack]
    served = {listener.name for listener in config.listeners}
    shared = [entry for entry in config.entries.values() if entry.name not in ("broker.id", "broker.rack")]
    configs = {}
    for number in range(config.cluster_brokers):
        node_id = first_id + number
        own = {
            "node.id": node_id,
            "broker.rack": racks[number % len(racks)],
            "listeners": _shifted(config.bound_endpoints, served, number * step),
            "advertised.listeners": _shifted(config.advertised_endpoints, served, number * step),
            # The name does not end in a partition number, so it is not taken for a topic's folder.
            "log.dirs": [folder / f"node{node_id}" for folder in config.log_dirs],
        }
        configs[node_id] = BrokerConfig([*shared, *(Entry(name, own[name]) for name in own if own[name] is not None)])
    return configs


def port_step(config: BrokerConfig) -> int:
    """Raises ConfigError if two listeners would share a port, or a port would be too high."""
    nodes = range(config.cluster_brokers)
    bound = {listener.port for listener in config.listeners} - {0}
    advertised = {listener.advertised_port or listener.port for listener in config.listeners} - {0}

    def clashes(step: int) -> bool:
        return any(
            len({port + node * step for port in ports for node in nodes}) < len(ports) * len(nodes)
            for ports in (bound, advertised)
        )

    step = config.cluster_port_step or next(step for step in count(1) if not clashes(step))
    if clashes(step):
        raise ConfigError(f"a port step of {step} gives two listeners the same port; choose another, or set none")
    if (highest := max(bound | advertised, default=0) + nodes[-1] * step) > MAX_PORT:
        raise ConfigError(f"the last broker would need port {highest}; choose a lower port or a smaller port step")
    return step


def _shifted(endpoints: Sequence[Endpoint], served: set[str], distance: int) -> list[Endpoint]:
    return [Endpoint(e.name, e.host, e.port and e.port + distance) for e in endpoints if e.name in served]
