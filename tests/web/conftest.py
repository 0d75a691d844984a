import pytest

from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.wire import Wire
from tests.web.scenes import AUTHORIZER


@pytest.fixture(scope="session")
def shared_console(tmp_path_factory):
    arguments = ["--test-controls", "--console-allow-host", "Kafka.example"]
    with BrokerProcess(tmp_path_factory.mktemp("console"), arguments=arguments) as broker:
        yield Console(broker)


@pytest.fixture(scope="session")
def secured_console(tmp_path_factory):
    arguments = ["--console", "--override", AUTHORIZER, "--log-level", "debug"]
    with BrokerProcess(tmp_path_factory.mktemp("secured"), arguments=arguments) as broker:
        yield Console(broker)


@pytest.fixture
def console(shared_console):
    """That of a broker which has been reset."""
    shared_console.post("/api/reset")
    logged_before = len(shared_console.broker.log)
    yield shared_console
    shared_console.broker.assert_no_traceback(since=logged_before)


@pytest.fixture
def wire(console):
    with Wire(console.broker.address) as wire:
        yield wire
