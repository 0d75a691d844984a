import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def transcript(seed, pure):
    command = [sys.executable, "-m", "tests.fuzz.transcript", str(seed), "5000"]
    environment = os.environ | {"KBROKER_PURE_PYTHON": pure}
    build, *lines = subprocess.check_output(command, cwd=ROOT, env=environment, text=True).splitlines()
    return build, lines


@pytest.mark.full
@pytest.mark.parametrize("seed", range(2))
def test_the_compiled_build_and_pure_python_make_the_same_of_every_input(seed):
    (build, compiled), (other_build, pure) = transcript(seed, pure="0"), transcript(seed, pure="1")
    assert (build, other_build) == ("compiled", "pure Python"), "scripts/test compiles the checkout"
    for number, (compiled_line, pure_line) in enumerate(zip(compiled, pure, strict=True)):
        assert compiled_line == pure_line, f"input {number}"
    assert not [line for line in pure if "OverflowError" in line]
    for outcome in "scan_records (", "scan_records None", "validated (", "validated KafkaError":
        assert sum(line.startswith(outcome) for line in pure) > 100, f"too few inputs end in {outcome!r}"
