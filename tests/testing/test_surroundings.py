"""The broker beside what test suites do to their process: forks, moved clocks, greenlets and breakpoints."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import time_machine
from aiokafka import AIOKafkaProducer
from kafka import KafkaProducer
from kafka.errors import InvalidTimestampError

from tests.support.waiting import PATIENCE_S
from tests.support.wire import Wire
from tests.testing.applications import send_all

SECURED = {"sasl.users": {"alice": "secret"}, "ssl.local.ca": True}


@contextmanager
def forked(work):
    """Yields a pipe to a child, which sends what `work` returns, and then stays alive until the block ends."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: (theirs.send(work()), theirs.recv()), daemon=True)
    child.start()
    theirs.close()
    try:
        yield ours
    finally:
        child.kill()
        child.join()


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
forks_with_threads = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@needs_fork
@forks_with_threads
def test_a_crash_is_seen_and_a_start_works_while_a_forked_child_lives(kafka_broker, connect):
    wire, urls = connect(), (kafka_broker.schema_registry_url, kafka_broker.console_url)
    with forked(lambda: None):
        kafka_broker.crash()
        assert wire.is_closed_by_broker()
        with pytest.raises(ConnectionRefusedError):
            connect()
        kafka_broker.start()
        send_all(kafka_broker.bootstrap_servers, "orders", [b"a"], {})
    assert (len(kafka_broker.records("orders")), kafka_broker.schema_registry_url, kafka_broker.console_url) == (
        1,
        *urls,
    )


@needs_fork
@forks_with_threads
def test_a_node_starts_again_while_a_forked_child_lives(kafka_cluster):
    node = kafka_cluster.nodes[1]
    with Wire(node.address) as wire, forked(lambda: None):
        node.crash()
        assert wire.is_closed_by_broker()
        node.start()
        kafka_cluster.wait_until_in_sync()


@needs_fork
@forks_with_threads
def test_a_forked_child_uses_clients_and_is_told_that_the_fixture_is_not_its_own(kafka_broker):
    def work():
        producer = KafkaProducer(**kafka_broker.client_settings("kafka-python"))
        producer.send("orders", b"from the child").get(PATIENCE_S)
        with pytest.raises(RuntimeError) as refusal:
            kafka_broker.records("orders")
        kafka_broker.close()
        return str(refusal.value)

    with forked(work) as child:
        assert "runs in the process that this one was forked from" in child.recv()
    assert [record.value for record in kafka_broker.records("orders")] == [b"from the child"]


@pytest.mark.parametrize("year", [2001, 2099])
def test_time_machine_moves_neither_a_running_broker_nor_a_new_one(kafka_broker, kafka_broker_factory, year):
    real_ms = time.time() * 1000
    with time_machine.travel(datetime(year, 1, 1, tzinfo=UTC), tick=False):
        for broker in kafka_broker, kafka_broker_factory():
            broker.create_topic("orders", config={"retention.ms": 3_600_000})
            send_all(broker.bootstrap_servers, "orders", [b"a"], {})
            assert abs(broker.produce("orders", b"b").timestamp_ms - real_ms) < 600_000
            assert len(broker.records("orders")) == 2
            broker.advance_time(timedelta(hours=2))
            assert broker.records("orders") == []


def test_a_client_that_has_travelled_ahead_is_refused_as_by_kafka_and_the_cause_is_given(kafka_broker):
    producer = KafkaProducer(**kafka_broker.client_settings("kafka-python"))
    with time_machine.travel(datetime(2099, 1, 1, tzinfo=UTC)), pytest.raises(InvalidTimestampError):
        producer.send("orders", b"a").get(PATIENCE_S)
    producer.close()
    with pytest.raises(AssertionError, match=r"Likely cause: .* raise log\.message\.timestamp\.after\.max\.ms"):
        kafka_broker.wait_for_records("orders", timeout=0)


def run_green(*arguments):
    command = [sys.executable, "-Wignore", Path(__file__).with_name("green_application.py"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE_S)


@pytest.mark.full
@pytest.mark.parametrize("arguments", ["gevent", "eventlet", "gevent thread queue", "eventlet thread"])
def test_brokers_work_in_a_process_of_greenlets(arguments):
    result = run_green(*arguments.split())
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")


@pytest.mark.full
def test_green_threads_that_could_never_run_are_refused_at_once():
    assert "gevent has patched only one of thread and queue" in run_green("gevent", "thread").stderr


def get(url, token=None):
    with urlopen(Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})) as answer:
        return json.load(answer)


def test_the_console_shows_what_happened_before_it_was_opened_and_outlasts_a_restart(kafka_broker, connect):
    kafka_broker.produce("orders", b"5")
    connect("early").fetch("orders", 9)
    url = kafka_broker.console_url
    [connection] = get(f"{url}/api/connections")["connections"]
    assert (connection["client_id"], connection["errors"][0]["error"]) == ("early", "OFFSET_OUT_OF_RANGE")
    kafka_broker.stop()
    kafka_broker.start()
    assert get(f"{url}/api/topics/orders/records")["records"][0]["value"]["text"] == "5"


@pytest.mark.full
def test_the_console_of_a_cluster_is_served_while_the_test_stands_at_a_breakpoint(tmp_path):
    (tmp_path / "test_user.py").write_text("def test_it(kafka_cluster):\n    breakpoint()\n    pass\n")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "kbroker.testing.plugin", "-p", "no:cacheprovider"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONBREAKPOINT": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as debugger:
        print("p kafka_cluster.console_url", file=debugger.stdin, flush=True)
        url = next(line for line in debugger.stdout if "http://" in line).split("'")[1]
        assert len(get(f"{url}/api/brokers")["brokers"]) == 3
        assert "1 passed" in debugger.communicate("continue\n")[0]


@pytest.mark.kafka_config(SECURED)
def test_the_console_of_a_secured_broker_needs_the_token_in_its_url(kafka_broker):
    url, token = kafka_broker.console_url.split("/#token=")
    assert get(f"{url}/api/topics", token) == {"topics": []}
    with pytest.raises(HTTPError, match="401") as refusal:
        get(f"{url}/api/topics")
    refusal.value.close()


@pytest.mark.asyncio
@pytest.mark.parametrize("settings", [{}, SECURED, {"cluster.brokers": 2}], ids=["plain", "secured", "cluster"])
async def test_aiokafka_connects_with_its_client_settings(kafka_broker_factory, settings):
    broker = kafka_broker_factory(settings)
    async with AIOKafkaProducer(**broker.client_settings("aiokafka")) as producer:
        await producer.send_and_wait("orders", b"5")
    assert len(broker.records("orders")) == 1
