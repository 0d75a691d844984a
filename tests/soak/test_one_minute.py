import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.full
@pytest.mark.timeout(400)
def test_a_minute_of_work_and_kills_leaves_a_sound_history():
    command = [sys.executable, "-m", "scripts.soaking", "--minutes", "1", "--kills", "10", "--seed", "1"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Passed" in run.stdout
