"""The pytest plugin. Every run loads it, so it only declares; the rest is imported when a test asks for a broker.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Sequence

    from kbroker.testing import BrokerFactory, EmbeddedBroker, EmbeddedCluster

_DEFAULT_RUNS = 10
_OUR_PACKAGES = ("kbroker.", "kbroker_protocol.", "kbroker_storage.")


class _PlainImports:
    """Pytest rewrites every module of a plugin's distribution, and so would compile the broker in each fresh job."""

    def find_spec(self, name: str, path: Sequence[str] | None, _target: object = None, /) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith(_OUR_PACKAGES) else None


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    finder = _PlainImports()
    sys.meta_path.insert(0, finder)
    early_config.add_cleanup(lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kbroker")
    group.addoption("--kafka-seed", type=int, metavar="SEED", help="run each kafka_chaos test once, with this seed")
    group.addoption(
        "--kafka-keep",
        action="store_true",
        help="keep a failed test's Kafka data, and print the command that serves it",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kafka_config(settings): broker settings for kafka_broker and kafka_cluster")
    config.addinivalue_line("markers", "kafka_chaos(runs=10): repeat the test under seeded trouble from the broker")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if (marker := metafunc.definition.get_closest_marker("kafka_chaos")) is None:
        return
    given = [*marker.args, *marker.kwargs.values()]
    runs = given[0] if given else _DEFAULT_RUNS
    if len(given) > 1 or marker.kwargs.keys() - {"runs"} or not isinstance(runs, int) or runs < 1:
        pytest.fail(f"{metafunc.definition.name}: write kafka_chaos(runs=N), with N at least 1", pytrace=False)
    if "kafka_broker_factory" not in metafunc.fixturenames:
        pytest.fail(
            f"{metafunc.definition.name}: kafka_chaos needs kafka_broker or kafka_broker_factory, or kafka_cluster",
            pytrace=False,
        )
    chosen = metafunc.config.getoption("kafka_seed")
    metafunc.fixturenames.append("_kafka_seed")
    seeds = range(1, runs + 1) if chosen is None else [chosen]
    metafunc.parametrize("_kafka_seed", seeds, ids=lambda seed: f"seed{seed}")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Tells of a version that Kafka 4 refuses. It is not a warning, which `-W error` would turn into a failure."""
    reports = (report for category in terminalreporter.stats.values() for report in category)
    if hint := next(filter(None, (getattr(report, "kbroker_hint", None) for report in reports)), None):
        terminalreporter.write_line(f"kbroker: {hint}", yellow=True)


@pytest.fixture(scope="session")
def kafka_broker_factory(request: pytest.FixtureRequest) -> BrokerFactory:
    """Call it to start a broker, which lasts as long as the test or fixture that called."""
    from kbroker.testing.factory import BrokerFactory
    from kbroker.testing.supervisor import Supervisor

    return BrokerFactory(Supervisor.install(request))


@pytest.fixture
def kafka_broker(request: pytest.FixtureRequest, kafka_broker_factory: BrokerFactory) -> EmbeddedBroker:
    """A running Kafka broker that is this test's alone."""
    return kafka_broker_factory(_marked_settings(request))


@pytest.fixture
def kafka_cluster(request: pytest.FixtureRequest, kafka_broker_factory: BrokerFactory) -> EmbeddedCluster:
    """A running Kafka cluster that is this test's alone. It has three nodes, unless `cluster.brokers` is set."""
    return kafka_broker_factory.cluster(_marked_settings(request))


def _marked_settings(request: pytest.FixtureRequest) -> dict[str, object]:
    settings: dict[str, object] = {}
    for marker in reversed(list(request.node.iter_markers("kafka_config"))):
        if marker.kwargs or len(marker.args) != 1 or not hasattr(marker.args[0], "keys"):
            pytest.fail('kafka_config takes one mapping, as in kafka_config({"num.partitions": 3})', pytrace=False)
        settings.update(marker.args[0])
    return settings
