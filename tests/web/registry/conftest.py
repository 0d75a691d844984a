import pytest

from tests.support.registry import RegistryClient


@pytest.fixture
def registry(kafka_broker):
    with RegistryClient(kafka_broker.schema_registry_url) as client:
        yield client
