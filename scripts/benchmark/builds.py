"""The installs of kbroker that can be measured. Each is named after what its own `--version` says."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from tests.support.processes import BrokerProcess

COMPILED = "compiled"
PURE = "pure Python"
_BYTE_COMPILE = """
import compileall, sys, kbroker, kbroker_protocol, kbroker_storage
packages = kbroker, kbroker_protocol, kbroker_storage
sys.exit(not all(compileall.compile_dir(package.__path__[0], quiet=1) for package in packages))
"""


class Build(Struct, frozen=True):
    command: Path
    """The `kbroker` of a virtual environment."""
    variables: dict[str, str] = {}

    @property
    def environment(self) -> dict[str, str]:
        # With this checkout on its path, an earlier release would run this checkout's code.
        return os.environ | {"PYTHONPATH": ""} | self.variables

    def run_python(self, source: str, *arguments: str) -> str:
        return self._output_of(self.command.with_name("python"), "-P", "-c", source, *arguments)

    def byte_compile(self) -> None:
        """Where Python may not cache bytecode, every start would otherwise pay for making it."""
        self.run_python(_BYTE_COMPILE)

    def kind(self) -> str:
        return COMPILED if self._output_of(self.command, "--version").strip().endswith(f"({COMPILED})") else PURE

    def _output_of(self, *command: str | Path) -> str:
        return subprocess.check_output(command, env=self.environment, text=True)


def installed_builds() -> dict[str, Build]:
    """The one that this environment runs comes first."""
    usual = Build(Path(sys.executable).with_name("kbroker"))
    if usual.kind() == PURE:
        return {PURE: usual}
    pure = Build(usual.command, {"KBROKER_PURE_PYTHON": "1"})
    if pure.kind() != PURE:
        raise RuntimeError("kbroker runs compiled in spite of KBROKER_PURE_PYTHON=1")
    return {COMPILED: usual, PURE: pure}


class BuildProcess(BrokerProcess):
    """Every build is started by its installed command, so that starts can be compared."""

    def __init__(self, data_dir: Path, build: Build, python_options: Sequence[str] = ()) -> None:
        super().__init__(data_dir)
        self._build = build
        self._launcher = [build.command.with_name("python"), *python_options, build.command]
        self.flags: list[str] = []

    def _spawn(self, command: list[str], environment: None = None) -> None:
        super()._spawn([*self._launcher, *command[command.index("serve") :], *self.flags], self._build.environment)
