"""The helpers in `examples/`, under their own test runners: with the examples' tests, and with three that must fail."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.java import SHORT_LIVED_JVM
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
FAILING = Path(__file__).with_name("failing")
REPORTS = {
    "mistake": r"its own mistake.*happened in kbroker.*typed-0 was written to.*the broker crashed",
    "typo": r"1 record in 'writen'.*happened in kbroker.*written-0 was written to.*Likely cause: .*'written'",
    "unfired": r"never fired.*a disconnection for EndTxn.*happened in kbroker.*Nothing happened",
}


def java(run, folder):
    # With a repository of its own, since Maven's usual one is not safe for two writers.
    output = run("mvn", "-B", "-q", "-Dmaven.repo.local=repository", f"-DargLine={' '.join(SHORT_LIVED_JVM)}", "test")
    suites = [ElementTree.parse(path) for path in folder.glob("target/surefire-reports/*.xml")]
    assert suites, output
    cases = (case for suite in suites for case in suite.iter("testcase"))
    return {case.get("name"): case.findtext("failure") or case.findtext("error") for case in cases}


def node(run, _folder):
    run("npm", "install", "--silent", "--ignore-scripts", "--no-audit")
    output = run("node", "--test", "--test-reporter=tap")
    found = re.findall(r"^ *(not )?ok \d+ - (.*?)$(.*?)(?=^ *# Subtest|^ *1\.\.)", output, re.MULTILINE | re.DOTALL)
    return {name: report if has_failed else None for has_failed, name, report in found if not name.endswith(".mjs")}


def go(run, _folder):
    printed, results = defaultdict(str), {}
    output = run("go", "test", "-json", "-vet=off", "-gcflags=github.com/...=-N -l")  # the client compiles sooner
    for event in map(json.loads, output.splitlines()):
        if name := event.get("Test", "").removeprefix("Test").lower():
            printed[name] += event.get("Output", "")
            if event["Action"] in ("pass", "fail"):
                results[name] = printed[name] if event["Action"] == "fail" else None
    return results


@pytest.mark.parametrize("language", [java, node, go])
def test_the_examples_pass_and_a_failure_has_the_timeline(language, tmp_path):
    """`language` returns each test's report by its name, or None if it passed."""
    folder, temporary = tmp_path / "project", tmp_path / "temporary"
    for source in ROOT / "examples", FAILING:
        shutil.copytree(source / language.__name__, folder, dirs_exist_ok=True)
    temporary.mkdir()
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "TMPDIR": str(temporary), "MAVEN_OPTS": " ".join(SHORT_LIVED_JVM)}

    def run(*command):
        output = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True).stdout
        print(output)
        return output

    results = language(run, folder)
    for name, expected in REPORTS.items():
        assert re.search(expected, results.pop(name) or "it passed", re.DOTALL), name
    assert list(results.values()) == [None, None]
    wait_until(lambda: not list(temporary.glob("kbroker-*")), "the brokers to stop and delete their data")


def test_the_manual_quotes_the_examples():
    page = (ROOT / "docs" / "other-languages.md").read_text(encoding="utf-8")
    files = [path for path in (ROOT / "examples").rglob("*") if path.suffix in (".java", ".mjs", ".go")]
    lines = {line.strip() for path in files for line in path.read_text(encoding="utf-8").splitlines()}
    quoted = re.findall(r"```(?:java|js|go)\n(.*?)```", page, re.DOTALL)
    assert len(quoted) == 3
    assert {line.strip() for code in quoted for line in code.splitlines()} <= lines
