import random
from pathlib import Path

import pytest

from kbroker.config import BrokerConfig, ConfigError
from kbroker.config.nodes import node_configs, port_step


def config_of(ports, brokers=3, **settings):
    names = [f"L{number}" for number in range(len(ports))]
    return BrokerConfig.from_mapping(
        {
            "cluster.brokers": brokers,
            "log.dirs": "/data",
            "listeners": ",".join(f"{name}://:{port}" for name, port in zip(names, ports, strict=True)),
            "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in names),
            **{name.replace("_", "."): value for name, value in settings.items()},
        }
    )


def test_each_node_has_its_own_id_ports_folder_and_rack():
    configs = node_configs(config_of([9092], advertised_listeners="L0://kafka:19092", cluster_racks="a,b"), 5)
    assert [
        (each.node_id, each.listeners[0].port, each.listeners[0].advertised_port, each.log_dirs[0], each.broker_rack)
        for each in configs.values()
    ] == [
        (5, 9092, 19092, Path("/data/node5"), "a"),
        (6, 9093, 19093, Path("/data/node6"), "b"),
        (7, 9094, 19094, Path("/data/node7"), "a"),
    ]


def test_port_0_stays_for_each_node_to_pick():
    assert [each.listeners[0].port for each in node_configs(config_of([0]), 1).values()] == [0, 0, 0]


def test_step_is_the_smallest_with_which_no_listeners_clash():
    for seed in range(40):
        chance = random.Random(seed)
        ports, brokers = chance.sample(range(9092, 9104), chance.randint(1, 4)), chance.randint(2, 9)
        config = config_of(ports, brokers)
        bound = [listener.port for each in node_configs(config, 1).values() for listener in each.listeners]
        assert len(set(bound)) == len(ports) * brokers, f"seed {seed}"
        for smaller in range(1, port_step(config)):
            with pytest.raises(ConfigError, match="gives two listeners the same port"):
                port_step(config_of(ports, brokers, cluster_port_step=smaller))


def test_port_above_the_highest_is_refused():
    with pytest.raises(ConfigError, match="would need port 65536"):
        node_configs(config_of([65534]), 1)
