"""A stand-in tool that is given only ZooKeeper, as in an init container."""

import pytest

from kbroker.testing import EmbeddedBroker
from tests.container.test_tools import run_stand_in

pytestmark = pytest.mark.full


def test_a_tool_finds_the_broker_that_is_registered(settings, tmp_path):
    create = "kafka-topics", "--zookeeper", settings["zookeeper.connect"], "--create", "--topic", "t"
    (impatient := tmp_path / "client.properties").write_text("default.api.timeout.ms=0")
    status, printed, _ = run_stand_in(*create, f"--command-config={impatient}")
    assert status == 1
    assert "no broker is registered" in printed
    with EmbeddedBroker(settings):
        assert run_stand_in(*create)[:2] == (0, "Created topic t.\n")
