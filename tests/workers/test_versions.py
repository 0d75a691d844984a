"""The end-to-end tests again, on the first and the last kafka-python 2."""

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
    folder = old_kafka_python_driver(version)[1].removeprefix("PYTHONPATH=")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))}
    script = f"import kafka, pytest; assert kafka.__version__ == {version!r}; raise SystemExit(pytest.console_main())"
    files = [HERE / f"test_{name}.py" for name in ("consuming", "rebalancing", "trouble")]
    options = ["-q", "-p", "no:cacheprovider", "-k", "not apache and not killed"]
    result = subprocess.run(
        [sys.executable, "-c", script, *options, *files], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
