import pytest

from kbroker.config import BrokerConfig
from kbroker.config.other_nodes import warn_of_other_nodes

VOTERS = "controller.quorum.voters"
SERVERS = "controller.quorum.bootstrap.servers"


@pytest.mark.parametrize(
    ("settings", "is_warned"),
    [
        ({}, False),
        ({VOTERS: "7@kafka:9093"}, False),
        ({VOTERS: " 7@kafka:9093, ", "node.id": 7}, False),
        ({VOTERS: "0@kafka:9093", "broker.id": 0}, False),
        ({SERVERS: "kafka:9093", "process.roles": "broker,controller"}, False),
        ({VOTERS: "1@a:9093,2@b:9093"}, True),
        ({VOTERS: ["1@a:9093", "2@b:9093"], "node.id": 1}, True),
        ({VOTERS: "1@controller:9093", "node.id": 0}, True),
        ({SERVERS: "a:9093,b:9093"}, True),
        ({SERVERS: "controller:9093", "process.roles": "broker"}, True),
        ({VOTERS: "1@controller:9093", "node.id": 1, "process.roles": "controller"}, True),
    ],
)
def test_only_settings_that_imply_another_node_draw_the_warning(settings, is_warned):
    assert bool(warn_of_other_nodes(BrokerConfig.from_mapping(settings))) == is_warned


def test_the_warning_gives_one_service_with_as_many_brokers_as_there_are_voters():
    voters = ",".join(f"{each}@kafka{each}:9093" for each in range(1, 6))
    warning = warn_of_other_nodes(BrokerConfig.from_mapping({"controller.quorum.voters": voters}))
    assert warning.endswith('{image: kbroker, ports: ["9092-9096:9092-9096"], environment: {KBROKER_BROKERS: 5}}')
