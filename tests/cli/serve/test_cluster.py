"""`kbroker --brokers N`."""

import os
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from tests.cli.running import run_to_end, serving
from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.waiting import PATIENCE_S, wait_until

HEALTH_CHECK = Path(__file__).parents[3] / "scripts" / "container" / "healthcheck"


def addresses_of(broker):
    return broker.output.splitlines()[0].split()[-1].split(",")


def files_in(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_a_cluster_lists_its_brokers_and_gives_topics_their_replicas(tmp_path):
    (tmp_path / "seed.toml").write_text(
        '[[topics]]\nname = "seeded"\nreplication_factor = 2\nrecords = [{value = "a"}]'
    )
    arguments = ["--topic", "plain:3", "--topic", "lone:1:1", "--seed", "seed.toml", "--ready-file", "ready"]
    with serving("--brokers", "3", "--temp", *arguments, cwd=tmp_path) as broker:
        addresses = addresses_of(broker)
        assert (tmp_path / "ready").read_text() == f"{addresses[0]}\n"
        metadata = AdminClient({"bootstrap.servers": ",".join(addresses)}).list_topics(timeout=PATIENCE_S)
    assert [metadata.brokers[each].port for each in (1, 2, 3)] == [int(each.split(":")[1]) for each in addresses]
    in_sync = {name: len(topic.partitions[0].isrs) for name, topic in metadata.topics.items()}
    assert in_sync == {"plain": 3, "lone": 1, "seeded": 2}
    assert broker.errors == ""


@pytest.mark.parametrize(("made_with", "asked_for"), [(3, 2), (3, 1), (1, 3)])
def test_another_count_than_the_folders_is_refused_and_changes_nothing(tmp_path, made_with, asked_for):
    with serving("--topic", "orders", cwd=tmp_path, env=os.environ | {"KBROKER_BROKERS": str(made_with)}) as broker:
        assert len(addresses_of(broker)) == made_with
    before = files_in(tmp_path)
    refused = run_to_end("--port", "0", "--brokers", str(asked_for), cwd=tmp_path)
    assert refused.returncode == 1
    assert ("--brokers 3" if asked_for == 2 else "--brokers") in refused.stderr
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--port", "65535"], "would need port 65537"),
        (["--port-step", "1", "--override", "listeners=PLAINTEXT://:9092,SSL://:9093", "--tls"], "same port"),
    ],
)
def test_ports_that_cannot_work_are_refused_before_anything_is_made(tmp_path, arguments, message):
    refused = run_to_end("--brokers", "3", *arguments, cwd=tmp_path)
    assert (refused.returncode, message in refused.stderr) == (2, True)
    assert files_in(tmp_path) == {}


def test_advertised_ports_rise_by_the_step_and_racks_are_taken_in_turn(tmp_path):
    settings = {"node.id": 5, "advertised.listeners": "PLAINTEXT://localhost:2000"}
    with BrokerProcess(
        tmp_path, settings, arguments=["--brokers", "3", "--port-step", "10", "--racks", "a,b"]
    ) as process:
        found = [
            (each["id"], each["address"], each["rack"]) for each in Console(process).get("/api/brokers")["brokers"]
        ]
    assert found == [(5, "localhost:2000", "a"), (6, "localhost:2010", "b"), (7, "localhost:2020", "a")]


def test_the_printed_settings_reach_every_broker_of_a_secured_cluster(tmp_path):
    arguments = ["--brokers", "3", "--tls", "--user", "ann:secret", "--topic", "orders:3"]
    with BrokerProcess(tmp_path, arguments=arguments) as process:
        wait_until(lambda: "kafka-python:" in process.log, "the advice")
        printed = process.log.partition("kcat):")[2].partition("kafka-python:")[0].replace("PASSWORD", "secret")
        settings = dict(line.split("=", 1) for line in printed.split())
        assert len(settings["bootstrap.servers"].split(",")) == 3
        producer, errors = Producer(settings), []
        for index in range(3):
            producer.produce("orders", b"a", partition=index, on_delivery=lambda error, _: errors.append(error))
        producer.flush(PATIENCE_S)
    assert errors == [None] * 3


def test_the_health_check_passes_while_any_broker_runs(tmp_path):
    ready_file, verdicts = tmp_path / "ready", []
    arguments = ["--brokers", "3", "--test-controls", "--ready-file", ready_file]
    with BrokerProcess(tmp_path / "data", arguments=arguments) as process:
        for change in ("1/crash", "2/stop", "3/crash", "2/start"):
            Console(process).post(f"/api/brokers/{change}")
            check = subprocess.run([HEALTH_CHECK], env={"KBROKER_READY_FILE": ready_file}, capture_output=True)
            verdicts.append(check.returncode == 0)
    assert verdicts == [True, True, False, True]


def test_the_log_tells_of_a_failover_in_a_few_lines_however_many_partitions_move(tmp_path):
    arguments = ["--brokers", "3", "--test-controls", "--log-level", "info", "--topic", "orders:60"]
    with BrokerProcess(tmp_path, arguments=arguments) as process:
        console = Console(process)
        assert "elected" not in process.log
        console.post("/api/brokers/1/crash")
        console.post("/api/brokers/1/start")
        console.get("/api/wait/in-sync")
        assert process.stop() == 0
        lines = [line.partition("info: ")[2] for line in process.log.splitlines() if "info: broker" in line]
    assert lines[0] == "broker 1 crashed"
    assert any("was elected to lead orders-" in line and line.endswith("because broker 1 crashed") for line in lines)
    assert any(line.startswith("broker 1 joined the in-sync set of orders-") for line in lines)
    assert len(lines) < 30
