"""What the shell is offered. Bash's words are given as it splits them, at colons too."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from kbroker.cli import main
from tests.cli.running import KBROKER
from tests.support.processes import free_ports
from tests.support.waiting import PATIENCE_S


def words_of(line):
    return ["kbroker", *re.split(" |(?=[:=])|(?<=[:=])", line)]


def offered(line, **variables):
    words = words_of(line)
    asking = {"_KBROKER_COMPLETE": "bash_complete", "COMP_WORDS": "\n".join(words), "COMP_CWORD": str(len(words) - 1)}
    result = CliRunner().invoke(main, prog_name="kbroker", env=asking | variables, catch_exceptions=False)
    assert not result.stderr
    return [each.removeprefix("plain,") for each in result.stdout.split()]


def test_commands_and_flags_are_completed():
    assert offered("to") == offered("-b host:1 to") == ["topics"]
    assert offered("groups re") == ["reset"]
    assert offered("--see") == offered("--temp --see") == ["--seed"]
    assert offered("consume a --unt") == ["--until"]


def test_topics_and_groups_come_from_the_broker_on_the_line(kbroker, topic, group):
    kbroker("topics", "create", topic)
    for name in group, f"{group} $(oops)":
        kbroker("groups", "reset", name, "-t", topic, "--to", "end")
    at = f"-b {kbroker.address}"
    for command in "consume", "consume other", "produce", "topics describe", "topics delete", "groups reset g -t":
        flags = command.replace(" -t", f" {at} -t") if "-t" in command else f"{command} {at}"
        assert offered(f"{flags} {topic[:-2]}") == [topic]
    assert offered(f"copy --from {kbroker.address} {topic[:-2]}") == [topic]
    assert offered(f"copy a --from {kbroker.address} --group {group[:-2]}") == [group]
    assert offered(f"copy {topic[:-2]}", KBROKER_BOOTSTRAP_SERVER=kbroker.address) == []
    assert offered(f"config list --bootstrap-server={kbroker.address} -g {group[:-2]}") == [group]
    assert offered(f"groups describe {group[:-2]}", KBROKER_BOOTSTRAP_SERVER=kbroker.address) == [group]


def test_nothing_is_offered_without_a_broker_or_a_password(bootstrap, commands_at, topic):
    commands_at(bootstrap)("topics", "create", topic)
    assert offered(f"consume -b 127.0.0.1:{free_ports(1)[0]} t") == []
    assert offered(f"consume -b {bootstrap} --user ann t") == []


@pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="needs bash")
def test_the_documented_line_sets_up_bash(tmp_path):
    launcher = tmp_path / "kbroker"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(KBROKER)} "$@"\n')
    launcher.chmod(0o755)
    script = """eval "$(_KBROKER_COMPLETE=bash_source kbroker)"
        COMP_WORDS=(kbroker to) COMP_CWORD=1; _kbroker_completion kbroker; echo "${COMPREPLY[@]}" """
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.stdout == "topics\n"
