import pytest

from tests.workers.scene import Scene


@pytest.fixture(params=["kbroker", pytest.param("apache", marks=pytest.mark.full)])
def scene(request, topic, group):
    if request.param == "kbroker":
        address = request.getfixturevalue("bootstrap")
    else:
        address = request.getfixturevalue("apache_kafka").address
    with Scene(address, topic, group) as scene:
        yield scene


@pytest.fixture
def own_scene(kafka_broker, topic, group):
    """On a broker that the test may trouble."""
    with Scene(kafka_broker.bootstrap_servers, topic, group) as scene:
        yield scene
