"""The image's launch script and stand-in tools against a cluster, without a container."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import ADDRESS
from tests.support.waiting import PATIENCE_S

pytestmark = pytest.mark.full

SCRIPTS = Path(__file__).parents[2] / "scripts" / "container"


@pytest.fixture
def launched(tmp_path):
    """The first four lines that the launch script prints."""
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "KAFKA_LISTENERS": "PLAINTEXT://127.0.0.1:0",
        "KBROKER_BROKERS": "3",
    }
    command = [SCRIPTS / "launch", "--temp", "--no-console"]
    with subprocess.Popen(command, env=variables, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield [process.stdout.readline() for _ in range(4)]
        finally:
            process.terminate()


def test_an_init_script_works(launched, tmp_path):
    def tool(line, text=None):
        name, *arguments = line.split()
        if not (tmp_path / name).exists():
            (tmp_path / name).symlink_to(SCRIPTS / "kafka-tools")
        command = [sys.executable, tmp_path / name, *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=PATIENCE_S)

    addresses = launched[0].split()[-1]
    server = f"--bootstrap-server {addresses}"
    assert "Kafka Server started" in launched[2]
    assert tool(f"cub kafka-ready -b {addresses} 3 30").returncode == 0
    assert "KBROKER_BROKERS=4" in tool(f"cub kafka-ready -b {addresses} 4 30").stderr
    listed = tool(f"kafka-broker-api-versions {server}").stdout
    assert ADDRESS.findall(listed) == ADDRESS.findall(addresses)
    assert "only 3 brokers" in tool(f"kafka-topics {server} --create --topic t --replication-factor 4").stderr
    assert tool(f"kafka-topics {server} --create --topic t --partitions 3 --replication-factor 2").returncode == 0
    assert tool(f"kafka-console-producer {server} --topic t", "hello\n").returncode == 0
    assert tool(f"kafka-console-consumer {server} --topic t --from-beginning --max-messages 1").stdout == "hello\n"
