"""Chooses between the hot modules' source and the binaries that an install compiled from it.

The binaries lie in a folder of their own, where Python finds none by itself, with a list of the sources that they were
made from. They call each other directly, so all are used or none: none if any of those sources has changed since.
"""

import binascii
import functools
import os
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

# Named after the interpreter and the platform, since a checkout may be shared with a container.
FOLDER = os.path.join(os.path.dirname(__file__), "_binaries", EXTENSION_SUFFIXES[0].split(".")[1])
SOURCE_LIST = "sources.txt"
COMPILED = "compiled"


def prefer_binaries(package: str, search_path: list[str]) -> None:
    """For the `__init__.py` of each package that has a `.pxd` file."""
    if describe_build() == COMPILED:
        search_path.insert(0, os.path.join(FOLDER, *package.split(".")))


@functools.cache
def describe_build() -> str:
    if is_pure_requested():
        return "pure Python"
    try:
        with open(os.path.join(FOLDER, SOURCE_LIST), encoding="utf-8") as source_list:
            sources = [line.split() for line in source_list]
    except OSError:
        return "pure Python"
    if all(_is_unchanged(*source) for source in sources):
        return COMPILED
    return "pure Python, because the source has changed since it was compiled"


def is_pure_requested() -> bool:
    return os.environ.get("KBROKER_PURE_PYTHON", "").lower() not in ("", "0", "false")


def fingerprint(path: str) -> str:
    with open(path, "rb", buffering=0) as source:
        return f"{binascii.crc32(source.read()):08x}"


def _is_unchanged(compiled_fingerprint: str, name: str) -> bool:
    package, _, path = name.partition("/")
    try:
        return fingerprint(os.path.join(_folder_of(package), path)) == compiled_fingerprint
    except OSError:
        return False


@functools.cache
def _folder_of(package: str) -> str:
    spec = PathFinder.find_spec(package)
    if spec is None or spec.origin is None:
        raise FileNotFoundError(package)
    return os.path.dirname(spec.origin)
