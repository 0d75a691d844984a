"""Each way of installing gives a broker that works, in a fresh environment and away from the checkout."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest
from kafka import KafkaProducer

from kbroker import __version__
from tests.cli.running import serving
from tests.support.waiting import PATIENCE_S

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
HOT_MODULES = [
    ".".join(types.relative_to(package.parent).with_suffix("").parts)
    for package in (ROOT / "kbroker", ROOT / "protocol/kbroker_protocol", ROOT / "storage/kbroker_storage")
    for types in package.rglob("*.pxd")
]


def run(*command, cwd, **variables):
    return subprocess.check_output(command, cwd=cwd, env=os.environ | variables, text=True)


def build_of(command, **variables):
    """What `--version` says, once it is seen to be true of each module that can be compiled."""
    python = command.with_name("python")
    build = run(command, "--version", cwd=command.parent, **variables).removeprefix(f"kbroker {__version__} ").strip()
    code = f"import {', '.join(HOT_MODULES)}\n" + "".join(f"print({name}.__file__)\n" for name in HOT_MODULES)
    suffixes = {Path(file).suffix for file in run(python, "-c", code, cwd=command.parent, **variables).splitlines()}
    assert suffixes == {".so" if build == "(compiled)" else ".py"}
    return build


@pytest.fixture(autouse=True)
def _compiling_is_allowed(monkeypatch):
    monkeypatch.delenv("KBROKER_PURE_PYTHON", raising=False)
    monkeypatch.setenv("CFLAGS", "-O0")  # the other tests run the optimised build


@pytest.fixture
def checkout(tmp_path):
    """The work tree as git would commit it, in a folder with an awkward name."""
    copy = tmp_path / "my chéckout"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    return copy


@pytest.fixture
def venv_bin(tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    return tmp_path / "venv" / "bin"


def assert_takes_records(command, folder):
    # The misspelt name makes the broker read its list of Kafka's names, which is the one file that is not code.
    with serving("--override", "num.io.thread=1", command=[command], cwd=folder) as broker:
        for offset, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
            with closing(KafkaProducer(bootstrap_servers=broker.address, compression_type=codec)) as producer:
                assert producer.send("orders", b"x" * 1000).get(PATIENCE_S).offset == offset
    assert "did you mean num.io.threads?" in broker.errors
    assert (folder / "kbroker-data" / "orders-0").is_dir()


def test_a_compiled_wheel_gives_a_working_command_that_can_also_run_as_pure_python(checkout, venv_bin, tmp_path):
    run(venv_bin / "pip", "wheel", "--quiet", "--no-deps", checkout, cwd=tmp_path)
    shutil.rmtree(checkout)
    [wheel] = tmp_path.glob(f"kbroker-{__version__}-cp3*.whl")
    run(venv_bin / "pip", "install", "--quiet", wheel, cwd=tmp_path)
    assert build_of(venv_bin / "kbroker") == "(compiled)"
    assert build_of(venv_bin / "kbroker", KBROKER_PURE_PYTHON="1") == "(pure Python)"
    assert_takes_records(venv_bin / "kbroker", tmp_path)


def test_a_wheel_for_any_platform_can_be_asked_for_and_takes_no_binary_from_the_checkout(checkout, tmp_path):
    (binaries := checkout / "protocol/kbroker_protocol/_binaries").mkdir()
    (binaries / "left.so").touch()
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", checkout, cwd=tmp_path, KBROKER_PURE_PYTHON="1")
    with ZipFile(tmp_path / f"kbroker-{__version__}-py3-none-any.whl") as wheel:
        assert "kbroker_protocol/record_scan.py" in wheel.namelist()
        assert not [name for name in wheel.namelist() if name.endswith((".so", ".c"))]


def test_installing_from_git_without_a_compiler_gives_a_working_command(checkout, venv_bin, tmp_path):
    repository = checkout.rename(tmp_path / "repository")
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for step in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Copy"]):
        run(*git, *step, cwd=repository)
    run(venv_bin / "pip", "install", "--quiet", f"git+{repository.as_uri()}", cwd=tmp_path, CC=str(tmp_path / "no-cc"))
    shutil.rmtree(repository)
    assert build_of(venv_bin / "kbroker") == "(pure Python)"
    assert_takes_records(venv_bin / "kbroker", tmp_path)


def test_the_run_script_installs_and_compiles_once_and_again_after_a_change(checkout, tmp_path):
    script, command = checkout / "scripts" / "run", checkout / ".venv" / "bin" / "kbroker"

    def preparations():
        result = subprocess.run([script, "--version"], cwd=tmp_path, capture_output=True, text=True)
        assert result.stdout == f"kbroker {__version__} (compiled)\n", result.stderr
        return [word for word in ("Installing", "Compiling") if word in result.stderr]

    def change(name):
        with (checkout / name).open("a") as file:
            file.write("# changed\n")

    assert preparations() == ["Installing", "Compiling"]
    assert preparations() == []
    assert_takes_records(script, tmp_path)
    change("pyproject.toml")
    assert preparations() == ["Installing"]

    for name in "protocol/kbroker_protocol/record_scan.py", "protocol/kbroker_protocol/varint.pxd":
        assert build_of(command) == "(compiled)"
        original = (checkout / name).read_bytes()
        change(name)
        assert build_of(command) == "(pure Python, because the source has changed since it was compiled)"
        (checkout / name).write_bytes(original)
    change("protocol/kbroker_protocol/record_scan.py")
    assert preparations() == ["Compiling"]
