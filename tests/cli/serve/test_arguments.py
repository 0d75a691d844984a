"""Everything that ends before a broker starts."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from kbroker import __version__
from kbroker.cli import main
from kbroker.cli.serve.command import serve
from kbroker.config.broker import BROKER_SETTINGS
from kbroker_protocol.compiled import describe_build

FLAGS = [flag for parameter in serve.params for flag in parameter.opts if flag.startswith("--")]


@pytest.fixture
def kbroker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_version(kbroker):
    assert kbroker("--version").output == f"kbroker {__version__} ({describe_build()})\n"


def test_the_first_help_screen_and_the_docs_show_every_flag(kbroker):
    page = (Path(__file__).parents[3] / "docs" / "configuration.md").read_text(encoding="utf-8")
    screen = kbroker("--help").output
    assert "--port" in FLAGS
    assert [flag for flag in FLAGS if flag not in screen or f"| `{flag}" not in page] == []


def test_every_setting_is_in_the_help(kbroker):
    assert set(kbroker("--help-settings").output.split()) >= set(BROKER_SETTINGS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["--override", "num.partitions=0"],
            "--override: Invalid value '0' for configuration num.partitions: expected a whole number from 1 to 2^31-1",
        ),
        (["--override", "num.partitions"], "expected KEY=VALUE"),
        (["--override", "listeners=SSL://:9093"], "asks for SSL"),
        (["--topic", "orders:many"], "expected NAME or NAME:PARTITIONS"),
        (["--topic", "orders:0"], "expected NAME or NAME:PARTITIONS"),
        (["--port", "65536"], "65535"),
        (["--data-dir", ""], "--data-dir: Invalid value ''"),
        (["--temp", "--data-dir", "data"], "pass only one of them"),
        (["missing.properties"], "cannot read missing.properties: No such file"),
        (["."], "cannot read .: Is a directory"),
        (["\x1b[2J.properties"], r"cannot read \x1b[2J.properties"),
        (["srve"], "No such command 'srve'"),
    ],
)
def test_bad_arguments_exit_2_and_create_nothing(kbroker, tmp_path, arguments, message):
    result = kbroker(*arguments)
    assert result.exit_code == 2
    assert message in result.output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--user", ":hunter2"], "expected NAME:PASSWORD"), (["--override", "sasl.users:a:hunter2"], "'sasl.users...'")],
)
def test_a_mistyped_argument_does_not_show_its_password(kbroker, arguments, message):
    output = kbroker(*arguments).output
    assert message in output
    assert "hunter2" not in output


def test_a_bad_setting_in_a_file_names_its_line(kbroker, tmp_path):
    (tmp_path / "settings").write_text("# first\ndelete.topic.enable=yes\n")
    result = kbroker("settings")
    assert result.exit_code == 2
    assert result.output == (
        "Error: settings, line 2: Invalid value 'yes' for configuration delete.topic.enable: expected true or false\n"
    )
