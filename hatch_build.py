"""Compiles each module that has a `.pxd` file beside it, for a wheel or for this checkout.

Without a C compiler, or with KBROKER_PURE_PYTHON=1, the result is pure Python. Run this file to compile a checkout
again. `kbroker_protocol/compiled.py` says where the binaries go, and decides whether they are used.
"""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import BaseError, CCompilerError

ROOT = Path(__file__).resolve().parent
PACKAGES = ROOT / "kbroker", ROOT / "protocol/kbroker_protocol", ROOT / "storage/kbroker_storage"
LOADER = runpy.run_path(str(ROOT / "protocol/kbroker_protocol/compiled.py"))
IN_CHECKOUT = Path(LOADER["FOLDER"])

# Types come only from the .pxd files. A bad index or an overflow raises an exception.
DIRECTIVES = "language_level=3,annotation_typing=False,boundscheck=True,overflowcheck=True,auto_pickle=False"


class CompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if LOADER["is_pure_requested"]():
            return
        if version == "editable":
            compile_into(IN_CHECKOUT)
        elif compile_into(folder := Path(self._scratch.name, "binaries")):
            build_data["force_include"][str(folder)] = IN_CHECKOUT.relative_to(ROOT / "protocol").as_posix()
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self._scratch.cleanup()


def compile_into(folder: Path) -> bool:
    """Replaces the folder. False if there is no C compiler."""
    with tempfile.TemporaryDirectory() as scratch_name:
        scratch = Path(scratch_name)
        if not _has_compiler(scratch):
            print("kbroker: found no C compiler with Python's headers, so it runs as pure Python", file=sys.stderr)
            return False
        sources, binaries = scratch / "sources", scratch / "binaries"
        # From copies, so that the list is true even if a file is edited meanwhile.
        names = _copy_sources(sources)
        modules = [Path(name) for name in names if name.endswith(".py")]
        try:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                extensions = list(pool.map(lambda module: _translate(sources, module), modules))
            _build(extensions, binaries, scratch)
        except (subprocess.CalledProcessError, BaseError, CCompilerError) as error:
            sys.exit(f"kbroker could not be compiled: {error}\nSet KBROKER_PURE_PYTHON=1 to install it as pure Python.")
        lines = [f"{LOADER['fingerprint'](sources / name)} {name}\n" for name in names]
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(binaries, folder)
        # Last and in one step: without the list, no binary is used.
        (folder / "unfinished").write_text("".join(lines))
        (folder / "unfinished").replace(folder / LOADER["SOURCE_LIST"])
    return True


def _copy_sources(target: Path) -> list[str]:
    names = []
    for package in PACKAGES:
        for types in sorted(package.rglob("*.pxd")):
            name = types.relative_to(package.parent)
            (target / name.parent).mkdir(parents=True, exist_ok=True)
            for parent in name.parents[:-1]:
                (target / parent / "__init__.py").touch()
            for suffix in ".py", ".pxd":
                shutil.copy(types.with_suffix(suffix), target / name.with_suffix(suffix))
                names.append(name.with_suffix(suffix).as_posix())
    return names


def _translate(sources: Path, module: Path) -> Extension:
    subprocess.run([sys.executable, "-m", "cython", "--directive", DIRECTIVES, module], cwd=sources, check=True)
    name = ".".join(module.with_suffix("").parts)
    flags = ["-O2", "-g0", *shlex.split(os.environ.get("CFLAGS", ""))]  # the last -O wins
    return Extension(name, [str(sources / module.with_suffix(".c"))], extra_compile_args=flags)


def _has_compiler(scratch: Path) -> bool:
    (scratch / "probe.c").write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return NULL; }\n")
    try:
        _build([Extension("probe", [str(scratch / "probe.c")])], scratch, scratch)
    except (BaseError, CCompilerError):
        return False
    return True


def _build(extensions: list[Extension], target: Path, scratch: Path) -> None:
    command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
    command.build_lib, command.build_temp, command.parallel = str(target), str(scratch / "objects"), os.cpu_count()
    command.ensure_finalized()
    command.run()


if __name__ == "__main__":
    compile_into(IN_CHECKOUT)
