"""The plugin as a user meets it, each in a pytest of its own."""

import re
import shlex
from pathlib import Path

import pytest

from tests.cli.running import serving
from tests.support.batches import values_in
from tests.support.wire import Wire

ROOT = Path(__file__).parents[2]


def outcomes(result):
    return {name: outcome for outcome, name in re.findall(r"^([A-Z]+) test_user.py::(\S+)", result.stdout, re.M)}


def test_a_run_that_asks_for_no_broker_imports_none_of_it(run_pytest):
    source = """
        import sys
        def test_it():
            ours = {name for name in sys.modules if name.startswith(("kbroker", "uvloop", "msgspec"))}
            assert ours == {"kbroker", "kbroker.testing", "kbroker.testing.plugin"}
    """
    assert outcomes(run_pytest(source)) == {"test_it": "PASSED"}


def test_a_broker_lasts_as_long_as_whoever_asked_for_it(run_pytest, tmp_path):
    source = """
        import pytest
        pytestmark = pytest.mark.kafka_config({"num.partitions": 2, "auto.create.topics.enable": False})
        made = []

        @pytest.fixture(scope="module")
        def shared(kafka_broker_factory):
            return kafka_broker_factory()

        @pytest.mark.kafka_config({"auto.create.topics.enable": True})
        def test_first(shared, kafka_broker, kafka_broker_factory):
            made.extend([kafka_broker, kafka_broker_factory()])
            shared.produce("orders", b"a")
            kafka_broker.produce("orders", b"a", partition=1)

        def test_second(shared, kafka_broker):
            assert (len(shared.records("orders")), kafka_broker.records("orders")) == (1, [])
            for broker in made:
                with pytest.raises(RuntimeError, match="closed"):
                    broker.records("orders")
    """
    result = run_pytest(source)
    assert (result.returncode, len(outcomes(result))) == (0, 2), result.stdout
    assert not list((tmp_path / "temp").iterdir())


def test_a_bug_an_idle_fault_or_a_misused_marker_fails_only_its_own_test(run_pytest):
    source = f"""
        import sys, pytest
        sys.path.insert(0, {str(ROOT)!r})
        from kbroker.broker.topics.topic_manager import TopicManager
        from tests.support.wire import Wire

        @pytest.fixture(scope="module")
        def shared(kafka_broker_factory):
            return kafka_broker_factory()

        def test_bug(shared, monkeypatch):
            monkeypatch.setattr(TopicManager, "get", lambda *_: 1 / 0)
            Wire(shared.bootstrap_servers).fetch("orders")

        def test_idle_fault(shared):
            shared.faults.disconnect("ApiVersions")

        def test_next(shared):
            Wire(shared.bootstrap_servers)

        @pytest.mark.kafka_config(num_partitions=3)
        def test_bad_config(kafka_broker):
            pass
    """
    result = run_pytest(source)
    assert outcomes(result) == {
        "test_bug": "FAILED",
        "test_idle_fault": "FAILED",
        "test_next": "PASSED",
        "test_bad_config": "ERROR",
    }
    for said in ("kbroker hit a bug", "ZeroDivisionError", "a fault never fired", "kafka_config takes one mapping"):
        assert said in result.stdout


@pytest.mark.parametrize("fixtures", ["", "kafka_broker_factory"])
@pytest.mark.full
def test_chaos_without_a_broker_is_no_pass(run_pytest, fixtures):
    source = f"""
        import pytest
        @pytest.mark.kafka_chaos(runs=1)
        def test_it({fixtures}):
            pass
    """
    result = run_pytest(source)
    assert result.returncode
    assert "kafka_chaos needs" in result.stdout


@pytest.mark.full
def test_a_seed_gives_the_same_faults_again_and_xdist_carries_the_report(run_pytest):
    source = f"""
        import sys, contextlib, pytest
        sys.path.insert(0, {str(ROOT)!r})
        from tests.support.batches import batch_of
        from tests.support.wire import Wire

        @pytest.mark.kafka_chaos(runs=3)
        def test_it(kafka_broker):
            kafka_broker.create_topic("orders")
            for _ in range(12):
                with contextlib.suppress(ConnectionError), Wire(kafka_broker.bootstrap_servers) as wire:
                    wire.produce("orders", batch_of(b"a"))
            assert False
    """
    schedule = re.compile(r"Faults that fired with seed (\d+):\n((?:  .*\n)+)For the same schedule again: pytest (.*)")
    first = {seed: rest for seed, *rest in schedule.findall(run_pytest(source, "-p", "xdist", "-n2").stdout)}
    assert len({faults for faults, _ in first.values()}) == 3
    faults, arguments = first["2"]
    assert schedule.findall(run_pytest(source, *shlex.split(arguments)).stdout) == [("2", faults, arguments)]


@pytest.mark.full
def test_a_failure_shows_its_timeline_and_keeps_its_data_if_asked(run_pytest, tmp_path):
    source = f"""
        import sys, pytest
        sys.path.insert(0, {str(ROOT)!r})
        from tests.testing.applications import counting
        from tests.support.wire import Wire

        @pytest.mark.kafka_config({{"num.partitions": 2}})
        def test_fails(kafka_broker):
            kafka_broker.produce("orders", b"a")
            Wire(kafka_broker.bootstrap_servers, "evil\\x1b[2J").fetch("orders", 9)
            with counting(kafka_broker.bootstrap_servers, "orders", "billing", skips_redelivered=True):
                kafka_broker.wait_until_caught_up("billing")
            assert kafka_broker.records("order")

        def test_passes(kafka_broker):
            pass
    """
    report = run_pytest(source, "--kafka-keep").stdout.split("- kbroker at ")[1]
    told = [
        "topic 'orders' was made with 2 partitions",
        "orders-0 was written to: offset 0",
        r"Fetch from client 'evil\x1b[2J' was answered OFFSET_OUT_OF_RANGE",
        "group 'billing' was joined by client 'rdkafka'",
        "group 'billing' committed orders-0 at 1",
        "Likely cause: the test reads 'order', which does not exist, while 'orders' has records",
    ]
    assert re.search(".*".join(map(re.escape, told)), report, re.S), report
    assert len(list((tmp_path / "temp").iterdir())) == 1
    _, *arguments = shlex.split(re.search("To serve it: (.*)", report)[1])
    with serving(*arguments, cwd=tmp_path) as kept, Wire(kept.address) as wire:
        assert values_in(wire.fetch("orders")) == [b"a"]


@pytest.mark.full
def test_the_examples_in_the_docs_pass(run_pytest):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.S)
    result = run_pytest("\n\n".join(examples), "-p", "pytest_asyncio.plugin", "--kafka-seed=4")
    assert result.returncode == 0, result.stdout
    assert len(outcomes(result)) == "".join(examples).count("def test_")


def test_the_broker_is_not_compiled_again_for_pytest_to_rewrite_it(run_pytest):
    source = """
        import pytest
        pytest.register_assert_rewrite("kbroker.broker", "kbroker_storage")  # as pytest does for an installed wheel

        def test_it(kafka_broker):
            from kbroker.broker import cluster as broker
            from kbroker_storage.segments import log_file
            assert {type(module.__loader__).__name__ for module in (broker, log_file)} == {"SourceFileLoader"}
    """
    assert outcomes(run_pytest(source)) == {"test_it": "PASSED"}


@pytest.mark.parametrize("arguments", [(), pytest.param(("-p", "xdist", "-n1"), marks=pytest.mark.full)])
def test_a_run_that_passes_tells_once_of_a_version_that_kafka_4_refuses(run_pytest, arguments):
    source = f"""
        import sys, pytest
        sys.path.insert(0, {str(ROOT)!r})
        from kbroker_protocol.messages.create_topics import CreateTopicsRequest
        from tests.support.wire import Wire

        @pytest.mark.parametrize("version", [2, 1, 0])
        def test_it(kafka_broker, version):
            with Wire(kafka_broker.bootstrap_servers) as wire:
                wire.call(CreateTopicsRequest([]), version)
    """
    result = run_pytest(source, "-W", "error", *arguments)
    told = re.findall(r"^kbroker: client 'wire' sent (\w+ v\d), .* Kafka 4 refuses", result.stdout, re.M)
    assert (result.returncode, told) == (0, ["CreateTopics v1"]), result.stdout
