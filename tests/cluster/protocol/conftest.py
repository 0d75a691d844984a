import pytest

from tests.cluster.protocol.scene import SETTINGS, Scene


@pytest.fixture
def scene(tmp_path, settings):
    with Scene(tmp_path / "data", SETTINGS | settings) as running:
        running.create("orders")
        yield running
