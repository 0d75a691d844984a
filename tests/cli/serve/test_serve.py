import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from kbroker import __version__
from tests.cli.running import KBROKER, run_to_end, serving
from tests.support.processes import answers, free_ports
from tests.support.systems import STOP_SIGNAL, needs_posix
from tests.support.waiting import PATIENCE_S, wait_until

STOCK_FILES = sorted((Path(__file__).parents[2] / "config" / "stock").iterdir())


def partition_counts(address):
    admin = AdminClient({"bootstrap.servers": address})
    return {name: len(topic.partitions) for name, topic in admin.list_topics(timeout=PATIENCE_S).topics.items()}


@pytest.mark.parametrize("stop_with", [signal.SIGINT, STOP_SIGNAL], ids=lambda number: number.name)
def test_it_says_that_it_is_ready_and_nothing_more_until_a_signal_stops_it(tmp_path, stop_with):
    with serving(cwd=tmp_path, stop_with=stop_with) as broker:
        assert answers(broker.port)
    assert re.sub(r"(http://localhost):\d+", r"\1:PORT", broker.output).splitlines() == [
        f"kbroker {__version__} is ready at localhost:{broker.port}",
        "  Console at http://localhost:PORT",
        f"  Data is in {tmp_path / 'kbroker-data'}",
        "  Press Ctrl-C to stop",
    ]
    assert broker.errors == ""


def test_git_ignores_the_default_data_folder(tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    with serving("--topic", "orders", cwd=tmp_path):
        assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""
    assert (tmp_path / "kbroker-data" / "orders-0").is_dir()


def test_temp_leaves_nothing_behind(tmp_path):
    with serving("--temp", "--topic", "orders", cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}):
        assert len(list(tmp_path.glob("kbroker-*/orders-0"))) == 1
    assert list(tmp_path.iterdir()) == []


def test_topics_exist_at_once_and_an_existing_one_stays_as_it_is(tmp_path):
    with serving("--topic", "orders:3", "--topic", "plain", "--override", "num.partitions=2", cwd=tmp_path) as broker:
        assert partition_counts(broker.address) == {"orders": 3, "plain": 2}
    with serving("serve", "--topic", "orders:5", cwd=tmp_path) as broker:
        assert partition_counts(broker.address) == {"orders": 3, "plain": 2}


def test_short_flags_beat_overrides_which_beat_the_file(tmp_path):
    (tmp_path / "my.properties").write_text("num.partitions=2\nlog.dirs=from-file\n")
    overrides = ["--override", "num.partitions=4", "--override", "log.dirs=from-override"]
    with serving("my.properties", "--data-dir", "é, ü", *overrides, "--topic", "t", cwd=tmp_path) as broker:
        assert partition_counts(broker.address) == {"t": 4}
    assert {path.name for path in tmp_path.iterdir()} == {"my.properties", "é, ü"}


@pytest.mark.parametrize("file", STOCK_FILES, ids=lambda file: file.stem)
def test_a_stock_kafka_file_starts_with_no_warning_but_for_its_absent_zookeeper(tmp_path, file):
    # Port 2181 may be a developer's own ZooKeeper.
    copy = tmp_path / file.name
    copy.write_text(file.read_text().replace(":2181", f":{free_ports(1)[0]}"))
    with serving(copy, "--data-dir", "data", "--topic", "t", cwd=tmp_path) as broker:
        assert partition_counts(broker.address) == {"t": 1}
    assert [line for line in broker.errors.splitlines() if "Cannot use the ZooKeeper" not in line] == []


def test_every_listener_is_named_and_answers(tmp_path):
    listeners = "listeners=A://localhost:0,B://127.0.0.1:0"
    protocols = "listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT"
    with serving("--override", listeners, "--override", protocols, cwd=tmp_path) as broker:
        assert answers(broker.port)
    assert re.fullmatch(r"  Also at 127\.0\.0\.1:[1-9]\d* \(B\)", broker.output.splitlines()[1])


@pytest.mark.parametrize(("level", "warned"), [("warning", True), ("ERROR", False)])
def test_an_unknown_setting_warns_unless_the_log_level_is_higher(tmp_path, level, warned):
    with serving("--override", "num.partition=3", "--log-level", level, cwd=tmp_path) as broker:
        pass
    warning = "warning: --override: unknown setting 'num.partition' is ignored; did you mean num.partitions?"
    assert (warning in broker.errors) == warned


def test_a_port_in_use_says_what_to_do(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run_to_end("--port", str(port), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(rf"Error: .*{port} is in use.*--port.*\n", result.stderr)


def test_a_locked_folder_says_what_to_do(tmp_path):
    with serving(cwd=tmp_path):
        result = run_to_end("--port", "0", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"Error: .*kbroker-data.*--data-dir.*\n", result.stderr)


def test_a_bad_topic_name_exits_2(tmp_path):
    result = run_to_end("--port", "0", "--topic", "no/slashes", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: --topic no/slashes: ")


def test_a_plain_start_imports_nothing_that_it_does_not_use(tmp_path):
    with serving(cwd=tmp_path, command=[sys.executable, "-X", "importtime", "-m", "kbroker"]) as broker:
        pass
    imported = {line.rpartition("|")[2].strip() for line in broker.errors.splitlines()}
    assert imported & {"uvloop", "winloop"}
    assert not imported & {"javaproperties", "difflib", "lz4", "snappy", "zstandard"}


@pytest.mark.parametrize("closed", ["<&-", ">&-", "<&- >&- 2>&-"])
@needs_posix("sh")
def test_it_serves_and_stops_cleanly_with_standard_streams_closed(tmp_path, closed):
    [port] = free_ports(1)
    command = ["sh", "-c", f'exec "$@" {closed}', "sh", *KBROKER, "--temp", "--no-console", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: answers(port), "a start")
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
