"""What scripts/run and scripts/test do, for Windows. It installs what it needs into .venv first.

py scripts\\windows.py run [KBROKER ARGUMENT]...
py scripts\\windows.py test [PYTEST ARGUMENT]...     by default, the tests that tests/systems/windows.txt lists
"""

import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "Scripts" / "python.exe"


def install(extra: str) -> None:
    """Unless that was done here, with this very pyproject.toml."""
    stamp, wanted = VENV / f"installed-{extra}.txt", bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {VENV} ...", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    command = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".[{extra}]"]
    if status := subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit(status)
    stamp.write_bytes(wanted)


def run(*arguments: str, cwd: Path = Path()) -> int:
    """The child hears Ctrl-C and Ctrl-Break itself, and this process waits while it stops."""
    for number in signal.SIGINT, signal.SIGBREAK:
        signal.signal(number, lambda *_: None)
    return subprocess.call([PYTHON, "-m", *arguments], cwd=cwd)


def main(verb: str = "", *arguments: str) -> "int | str":
    if sys.platform != "win32":
        return "this script is for Windows; use scripts/run or scripts/test"
    if sys.version_info < (3, 11):  # noqa: UP036 (it runs before pip can say so)
        return "kbroker needs Python 3.11 or newer; install it, and run this with it"
    if verb == "run":
        install("compile")
        return run("kbroker", *arguments)
    if verb == "test":
        install("dev")
        return run("pytest", *(arguments or ["@tests/systems/windows.txt"]), cwd=ROOT)
    return __doc__


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
