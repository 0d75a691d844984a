"""The end-to-end tests again, on the first and the last kafka-python 2, and on those of 3 that need help."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.libraries import old_kafka_python_driver

HERE = Path(__file__).parent


@pytest.mark.full
@pytest.mark.timeout(400)
@pytest.mark.parametrize("version", ["2.0.2", "2.3.3"])
def test_it_works_on_kafka_python_2(version):
    files = [HERE / f"test_{name}.py" for name in ("consuming", "rebalancing", "trouble")]
    run_on(version, "-k", "not apache and not killed", *files)


def run_on(version, *arguments):
    folder = old_kafka_python_driver(version)[1].removeprefix("PYTHONPATH=")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))}
    script = f"import kafka, pytest; assert kafka.__version__ == {version!r}; raise SystemExit(pytest.console_main())"
    options = ["-q", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [sys.executable, "-c", script, *options, *arguments], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.full
@pytest.mark.parametrize("version", ["3.0.0", "3.0.12"])
def test_a_resumed_partition_goes_on_in_versions_that_would_leave_it_parked(version):
    run_on(version, "-k", "not apache", HERE / "test_resuming.py")
