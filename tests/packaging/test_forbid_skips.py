import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_full_run_fails_every_kind_of_skip(tmp_path):
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('absent')\n")
    (tmp_path / "test_functions.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "def test_calls_skip(): pytest.skip('no Java')\n"
        "@pytest.mark.skip\n"
        "def test_is_marked(): pass\n"
    )
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.packaging.forbid_skips", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "1 failed, 1 passed, 2 errors" in result.stdout
    assert "allows no skips. Skipped: no Java" in result.stdout
