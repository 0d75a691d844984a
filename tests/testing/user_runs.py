import os
import subprocess
import sys
import textwrap


def run_users_tests(folder, source, *arguments):
    """Runs a user's test file in a pytest of its own, with the plugin, and with `folder / "temp"` as TMPDIR."""
    (folder / "test_user.py").write_text(textwrap.dedent(source))
    (folder / "temp").mkdir(exist_ok=True)
    plugins = ["-p", "kbroker.testing.plugin", "-p", "no:cacheprovider", "--strict-markers"]
    environment = {"TMPDIR": str(folder / "temp"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
    command = [sys.executable, "-m", "pytest", *plugins, "-rA", *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
