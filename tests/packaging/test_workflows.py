"""Every workflow for GitHub Actions in `config/`, checked by actionlint."""

import re
import subprocess
from pathlib import Path

import pytest

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

CONFIG = Path(__file__).parents[2] / "config"
ACTIONLINT = ["go", "run", "github.com/rhysd/actionlint/cmd/actionlint@v1.7.8", "-oneline"]


def systems_of(workflow):
    return set(re.search(r"os: \[(.*)\]", (CONFIG / workflow).read_text())[1].split(", "))


def test_wheels_are_built_wherever_the_tests_run():
    assert systems_of("github-windows-and-macos.yml") <= systems_of("publish-wheels.yml")


def test_actionlint_finds_nothing_in_the_workflows(tmp_path):
    workflows = [path for path in CONFIG.glob("*.y*ml") if re.search(r"^jobs:", path.read_text(), re.MULTILINE)]
    assert {"publish-wheels", "publish-image", "github-actions"} <= {path.stem for path in workflows}
    # Its one finding shows that the check ran.
    (faulty := tmp_path / "faulty.yml").write_text("on: push\njobs:\n  a:\n    steps:\n      - run: make\n")
    finished = subprocess.run([*ACTIONLINT, faulty.name, *workflows], cwd=tmp_path, capture_output=True, text=True)
    assert [line.partition(":")[0] for line in finished.stdout.splitlines()] == [faulty.name], finished
