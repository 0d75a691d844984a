"""CPython for Windows, under Wine, runs the tests that windows.txt lists."""

import subprocess
import sys
from pathlib import Path

import pytest

from kbroker.testing import EmbeddedBroker

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[2]
KILLED_WRITER = """
import os, sys
from kbroker.testing import EmbeddedBroker

broker = EmbeddedBroker({"log.dirs": sys.argv[1]})
broker.start()
for topic in sys.argv[2:]:
    broker.produce(topic, b"from\\r\\nWindows")
os._exit(0)
"""


def run_windows_python(*arguments):
    # Python under Wine cannot start with a file of this system as a standard stream.
    command = [ROOT / "scripts/windows-python", *arguments]
    ended = subprocess.run(command, cwd=ROOT, input="", capture_output=True, text=True, errors="replace")
    assert ended.returncode == 0, ended.stdout + ended.stderr


def test_the_tests_for_windows_pass():
    run_windows_python(
        "-m", "pytest", "-p", "tests.systems.ntfs_rules", "-p", "no:cacheprovider", "@tests/systems/windows.txt"
    )


def test_a_data_folder_goes_to_windows_and_back(tmp_path):
    settings, topics = {"log.dirs": str(tmp_path)}, ["orders", "con.x"]
    with EmbeddedBroker(settings) as broker:
        for topic in topics:
            broker.produce(topic, b"from Linux")
    run_windows_python("-c", KILLED_WRITER, f"Z:{tmp_path}", *topics)
    with EmbeddedBroker(settings) as broker:
        for topic in topics:
            assert [each.value for each in broker.wait_for_records(topic, count=2)] == [
                b"from Linux",
                b"from\r\nWindows",
            ]


def test_the_types_hold_on_windows(tmp_path):
    """So nothing uses a name that Windows lacks, or that only one of the two implementations has."""
    command = [sys.executable, "-m", "mypy", "--platform", "win32", "--cache-dir", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
