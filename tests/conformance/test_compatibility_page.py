"""docs/compatibility.md says what the broker serves."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_table_of_apis_is_up_to_date():
    script = ROOT / "scripts" / "generate-api-table"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_table_of_apis_is_what_a_running_broker_advertises(wire):
    page = (ROOT / "docs" / "compatibility.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d+) \| \w+ \| (\d+)(?: to (\d+))? \|$", page, re.MULTILINE)
    assert {int(key): range(int(first), int(last or first) + 1) for key, first, last in rows} == wire.versions
