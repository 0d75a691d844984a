"""Each way of installing gives a broker that works, in a fresh environment and away from the checkout."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaProducer

from kbroker import __version__
from tests.cli.running import serving
from tests.support.waiting import PATIENCE_S

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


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


def test_a_wheel_gives_a_working_command(checkout, venv_bin, tmp_path):
    run(venv_bin / "pip", "wheel", "--quiet", "--no-deps", checkout, cwd=tmp_path)
    shutil.rmtree(checkout)
    run(venv_bin / "pip", "install", "--quiet", f"kbroker-{__version__}-py3-none-any.whl", cwd=tmp_path)
    assert_takes_records(venv_bin / "kbroker", tmp_path)


def test_installing_from_git_gives_a_working_command(checkout, venv_bin, tmp_path):
    repository = checkout.rename(tmp_path / "repository")
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for step in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Copy"]):
        run(*git, *step, cwd=repository)
    run(venv_bin / "pip", "install", "--quiet", f"git+{repository.as_uri()}", cwd=tmp_path)
    shutil.rmtree(repository)
    assert_takes_records(venv_bin / "kbroker", tmp_path)


def test_the_run_script_installs_once_and_again_when_pyproject_changes(checkout, tmp_path):
    script = checkout / "scripts" / "run"

    def installs():
        result = subprocess.run([script, "--version"], cwd=tmp_path, capture_output=True, text=True)
        assert result.stdout == f"kbroker {__version__}\n", result.stderr
        return "Installing" in result.stderr

    assert installs()
    assert not installs()
    assert_takes_records(script, tmp_path)
    with (checkout / "pyproject.toml").open("a") as pyproject:
        pyproject.write("# changed\n")
    assert installs()
