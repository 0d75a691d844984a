import pytest

from tests.support.processes import BrokerProcess
from tests.support.registry import RegistryClient, url_of
from tests.support.wire import Wire
from tests.web.documented import DocumentedConsole
from tests.web.scenes import AUTHORIZER, served


@pytest.fixture(scope="session")
def shared_console(tmp_path_factory):
    arguments = ["--test-controls", "--console-allow-host", "Kafka.example"]
    arguments += ["--override", "group.min.session.timeout.ms=100"]
    with BrokerProcess(tmp_path_factory.mktemp("console"), arguments=arguments) as broker:
        yield DocumentedConsole(broker)


@pytest.fixture(scope="session")
def secured_console(tmp_path_factory):
    arguments = ["--console", "--override", AUTHORIZER, "--log-level", "debug"]
    with BrokerProcess(tmp_path_factory.mktemp("secured"), arguments=arguments) as broker:
        yield DocumentedConsole(broker)


@pytest.fixture(scope="session")
def shared_cluster_console(tmp_path_factory):
    arguments = ["--test-controls", "--brokers", "3", "--racks", "a,b,c"]
    with BrokerProcess(tmp_path_factory.mktemp("cluster"), arguments=arguments) as broker:
        yield DocumentedConsole(broker)


@pytest.fixture(scope="session")
def shared_registry_console(tmp_path_factory):
    arguments = ["--test-controls", "--registry-port", "0"]
    with BrokerProcess(tmp_path_factory.mktemp("schemas"), arguments=arguments) as broker:
        yield DocumentedConsole(broker)


@pytest.fixture(scope="session", params=["1", "3"])
def shared_temporary(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("temporary")
    (folder / "seed.toml").write_text('topics = [{ name = "seeded", records = [{ value = "sown" }] }]')
    with served(folder, "--brokers", request.param, "--registry", "--seed", "seed.toml") as console:
        yield console


@pytest.fixture
def temporary(shared_temporary):
    """A broker, or a cluster, that tests may stop. Each test has topics of its own, as they are only cleared."""
    shared_temporary.post("/api/start")
    shared_temporary.post("/api/clear")
    return shared_temporary


@pytest.fixture
def registry_console(shared_registry_console):
    yield from _after_reset(shared_registry_console)


@pytest.fixture
def schemas(registry_console):
    with RegistryClient(url_of(registry_console.broker)) as client:
        yield client


@pytest.fixture
def console(shared_console):
    yield from _after_reset(shared_console)


@pytest.fixture
def cluster_console(shared_cluster_console):
    yield from _after_reset(shared_cluster_console)


def _after_reset(shared_console):
    shared_console.post("/api/reset")
    logged_before = len(shared_console.broker.log)
    yield shared_console
    shared_console.broker.assert_no_traceback(since=logged_before)


@pytest.fixture
def wire(console):
    with Wire(console.broker.address) as wire:
        yield wire
