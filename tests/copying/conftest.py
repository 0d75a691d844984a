"""A source and a target in this process, and the command between them."""

import pytest

from tests.support.copying import Copier


@pytest.fixture
def source(kafka_broker_factory):
    return kafka_broker_factory()


@pytest.fixture
def target(kafka_broker_factory):
    return kafka_broker_factory()


@pytest.fixture
def copy(source, target):
    return Copier(source.bootstrap_servers, target.bootstrap_servers)
