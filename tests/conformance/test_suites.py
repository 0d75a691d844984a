"""The integration tests of kafka-python, franz-go and kafka-go."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import free_ports, lasting_ports

RUNNER = Path(__file__).parents[2] / "scripts/suites/run"

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]


@pytest.mark.parametrize("suite", ["franz-go", "kafka-go", "kafka-python-2", "kafka-python-3"])
def test_the_clients_own_tests_pass(suite):
    port = 9092 if suite == "kafka-go" else free_ports(1)[0]  # kafka-go's tests have that port written into them
    assert_passes(suite, "--port", str(port))


def test_franz_gos_tests_pass_with_three_replicas():
    assert_passes("franz-go", "--port", str(lasting_ports(3)[0]), "--brokers", "3")


def assert_passes(suite, *options):
    command = [sys.executable, RUNNER, *options, suite]
    result = subprocess.run([*command, "--", sys.executable, "-m", "kbroker", "serve"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    broker_log = Path(re.search(r"^logs: .* (\S+)$", result.stdout, re.M)[1])
    assert "Traceback" not in broker_log.read_text()
