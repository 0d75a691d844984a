"""Fixtures for every test: running brokers, and names that no other test uses."""

import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import ApacheKafka, BrokerProcess

pytest_plugins = ["kbroker.testing.plugin", "tests.support.clients", "tests.support.embedded"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Lets a test of a dead member wait for less than Kafka's six seconds.
SHARED_BROKER_SETTINGS = {"group.min.session.timeout.ms": 100}


def pytest_addoption(parser):
    parser.addoption(
        "--bootstrap",
        metavar="HOST:PORT",
        help="run the tests that use the `bootstrap` fixture against this broker, such as scripts/apache-kafka",
    )


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("kbroker"), SHARED_BROKER_SETTINGS) as broker:
        yield broker


@pytest.fixture
def bootstrap(request):
    """The address of a broker that other tests use too. A traceback in its log fails the test that caused it."""
    if address := request.config.getoption("--bootstrap"):
        yield address
        return
    broker = request.getfixturevalue("shared_broker")
    logged_before = len(broker.log)
    yield broker.address
    broker.assert_no_traceback(since=logged_before)


@pytest.fixture(scope="session")
def apache_kafka(tmp_path_factory):
    """The real Kafka, for tests marked `full`."""
    with ApacheKafka(tmp_path_factory.mktemp("apache-kafka"), SHARED_BROKER_SETTINGS) as kafka:
        yield kafka


@pytest.fixture
def topic():
    """The name of a topic that does not exist yet."""
    return f"topic-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def group():
    """The name of a group that does not exist yet."""
    return f"group-{uuid.uuid4().hex[:12]}"
