import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]


def soak(*arguments):
    command = [sys.executable, "-m", "scripts.soaking", *arguments, "--seed", "1"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_a_minute_of_work_and_kills_leaves_a_sound_history():
    assert "Passed" in soak("--minutes", "1", "--kills", "10")


def test_a_cluster_leaves_a_sound_history_through_failovers_and_kills():
    printed = soak("--brokers", "3", "--minutes", "0.5", "--kills", "3")
    assert "crashes of single brokers" in printed
    assert "Passed" in printed
