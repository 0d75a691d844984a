"""`kbroker serve` among what a developer's machine does to a process: low limits, closed pipes, kills and signals."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from kbroker_protocol.records import Record, build_batch
from tests.cli.running import KBROKER, run_to_end, serving
from tests.support.processes import BrokerProcess, answers, free_ports
from tests.support.systems import STOP_SIGNAL, needs_posix, send_signal
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

VOTERS = "1@localhost:9093,2@localhost:9094,3@localhost:9095"


@contextmanager
def started(*arguments, command=KBROKER, **options):
    with subprocess.Popen([*command, "--no-console", *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@needs_posix("ulimit")
def test_a_low_soft_limit_on_open_files_is_raised(tmp_path):
    command = ["sh", "-c", 'ulimit -S -n 64 && exec "$@"', "sh", *KBROKER]
    with serving("--temp", cwd=tmp_path, command=command) as broker, ExitStack() as crowd:
        clients = [crowd.enter_context(Wire(broker.address)) for _ in range(100)]
        assert all(client.versions for client in clients)
    assert broker.errors == ""


def test_a_killed_brokers_ready_file_is_gone_while_the_next_one_recovers(tmp_path):
    ready_file = tmp_path / "ready"
    with BrokerProcess(tmp_path / "data", arguments=["--ready-file", ready_file]):
        pass
    assert ready_file.exists()
    dying = (
        "import os; from kbroker_storage.folders.log_manager import LogManager; from kbroker.cli import main;"
        "LogManager.open_metadata_log = lambda *_: os._exit(9); main()"
    )
    arguments = ["--port", 0, "--data-dir", tmp_path / "data", "--ready-file", ready_file]
    with started(*arguments, command=[sys.executable, "-c", dying]) as process:
        assert process.wait(PATIENCE_S) == 9
    assert not ready_file.exists()


def test_a_second_start_leaves_the_running_brokers_ready_file(tmp_path):
    with serving("--ready-file", "ready", cwd=tmp_path) as broker:
        assert run_to_end("--port", "0", "--ready-file", "ready", cwd=tmp_path).returncode == 1
        assert (tmp_path / "ready").read_text() == f"{broker.address}\n"


@pytest.mark.parametrize("gone", [["stdout"], ["stdout", "stderr"]], ids="+".join)
def test_it_goes_on_serving_when_the_reader_of_its_output_has_gone(tmp_path, gone):
    [port] = free_ports(1)
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["--temp", "--port", port, "--ready-file", tmp_path / "ready", "--override", "draws.a.warning=1"]
    with started(*arguments, env=os.environ | {"PYTHONUNBUFFERED": ""}, **dict.fromkeys(gone, writer)) as process:
        os.close(writer)
        wait_until(lambda: (tmp_path / "ready").exists() or process.poll() is not None, "a start")
        assert answers(port)
        send_signal(process, STOP_SIGNAL)
        assert process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("stop_with", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
@needs_posix("mkfifo")
def test_a_signal_stops_it_while_it_reads_a_seed(tmp_path, stop_with):
    (tmp_path / "seed.toml").write_text('[[topics]]\nname = "orders"\nrecords_file = "endless"\n')
    os.mkfifo(tmp_path / "endless")
    with (
        started("--port", 0, "--seed", "seed.toml", cwd=tmp_path, stderr=subprocess.PIPE) as process,
        (tmp_path / "endless").open("wb"),  # returns once the broker has opened the other end
    ):
        process.send_signal(stop_with)
        assert (process.wait(PATIENCE_S), process.stderr.read()) == (0, b"")
    assert not (tmp_path / "kbroker-data").exists()


@pytest.mark.full
@pytest.mark.parametrize("is_inline", [False, True])
def test_a_seed_does_not_stay_in_memory(tmp_path, is_inline):
    def memory_bytes(record_count):
        inline = "records = [\n" + f"{{ value = '{'x' * 1000}' }},\n" * record_count + "]"
        records = inline if is_inline else 'records_file = "records"'
        (tmp_path / "seed.toml").write_text(f'[[topics]]\nname = "t{record_count}"\n{records}\n')
        (tmp_path / "records").write_text(f'{{"value": "{"x" * 1000}"}}\n' * record_count)
        with BrokerProcess(tmp_path / "data", arguments=["--seed", tmp_path / "seed.toml"]) as broker:
            size_bytes = psutil.Process(broker.process.pid).memory_info().rss
            with Wire(broker.address) as wire:
                assert wire.list_offset(f"t{record_count}", -1).offset == record_count
        return size_bytes

    with_a_tiny_seed = memory_bytes(1)
    assert memory_bytes(30_000) - with_a_tiny_seed < 15_000_000


def test_a_broker_that_is_told_of_other_voters_says_that_it_stands_alone_at_any_log_level(tmp_path):
    variables = {"KAFKA_NODE_ID": "2", "KAFKA_CONTROLLER_QUORUM_VOTERS": VOTERS, "KAFKA_LOG4J_ROOT_LOGLEVEL": "ERROR"}
    variables["KAFKA_LISTENERS"] = "PLAINTEXT://localhost:0"
    with serving("--kafka-env", "--temp", "--no-console", cwd=tmp_path, env=os.environ | variables) as broker:
        pass
    assert "error: THIS BROKER STANDS ALONE. KAFKA_CONTROLLER_QUORUM_VOTERS: " in broker.errors
    assert "THIS BROKER STANDS ALONE" in broker.output


def test_a_broker_that_only_takes_records_loads_no_coordinator(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "kbroker"]
    with serving("--temp", "--topic", "orders", cwd=tmp_path, command=command) as broker, Wire(broker.address) as wire:
        assert not wire.produce("orders", build_batch([Record(value=b"a")])).error_code
    imported = {line.split()[-1] for line in broker.errors.splitlines()}
    assert "kbroker.broker.cluster" in imported
    assert "kbroker.broker.coordinators" not in imported


@pytest.mark.parametrize("arguments", [["--port", "0"], ["dump", "--help"]], ids=["serve", "other"])
def test_the_collector_is_on_again_once_a_command_is_loaded(arguments, tmp_path):
    script = (
        "import click.decorators, gc, os; from kbroker.__main__ import run;"
        "click.echo = click.decorators.echo = lambda *_, **__: (print(gc.isenabled(), flush=True), os._exit(0)); run()"
    )
    command = [sys.executable, "-c", script, *arguments]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=PATIENCE_S)
    assert ended.stdout.split() == [b"True"]
