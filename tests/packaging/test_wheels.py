"""On each supported platform, all that pip would choose today is a wheel, so installing needs no compiler."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
REQUIREMENTS = [
    *PROJECT["build-system"]["requires"],
    *PROJECT["project"]["dependencies"],
    *PROJECT["project"]["optional-dependencies"]["protobuf"],
    *PROJECT["project"]["optional-dependencies"]["workers"],
]
PLATFORMS = [
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "aarch64-manylinux_2_28",
    "x86_64-manylinux_2_28",
    "x86_64-pc-windows-msvc",
]


def resolve(requirements, platform, python, *options):
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-header", "--no-annotate", *options]
    command += ["--python", sys.executable, "--python-platform", platform, "--python-version", python]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"}
    ended = subprocess.run(command, input="\n".join(requirements), env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return set(ended.stdout.split())


def chosen_without_a_wheel(requirements, platform, python):
    """pip takes the newest release, even if it must build that one and an older one has a wheel."""
    return resolve(requirements, platform, python) - resolve(requirements, platform, python, "--only-binary", ":all:")


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_dependency_comes_as_a_wheel(platform, python):
    assert not chosen_without_a_wheel(REQUIREMENTS, platform, python), "cap these with a marker in pyproject.toml"


@pytest.mark.parametrize("platform", ["x86_64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_the_libraries_of_the_tests_can_be_had_as_wheels(platform):
    libraries = [each for each in PROJECT["project"]["optional-dependencies"]["dev"] if not each.startswith("kbroker")]
    assert resolve([*REQUIREMENTS, *libraries], platform, "3.11", "--only-binary", ":all:")


def test_a_release_without_a_wheel_is_noticed():
    assert chosen_without_a_wheel(["cryptography<52"], "x86_64-apple-darwin", "3.11")
