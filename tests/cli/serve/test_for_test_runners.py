"""`--json` and `--exit-with-parent`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.cli.running import KBROKER, serving
from tests.support.registry import RegistryClient
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire
from tests.web.documented import ConsoleOfJson

SERVE = [*KBROKER, "--temp", "--port", "0", "--json"]
LAUNCHER = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
# It takes its command from standard input, as a test runner's own command line says nothing of kbroker.
RUNNER = [sys.executable, "-c", "import json, subprocess; subprocess.run(json.loads(input()))"]


def test_one_line_has_every_address(tmp_path):
    with serving("--temp", "--json", "--brokers", "2", "--registry", cwd=tmp_path) as broker:
        ready = json.loads(broker.output)
        addresses = ready["bootstrap_servers"]
        shown = ConsoleOfJson(ready).get("/api/brokers")["brokers"]
        assert ready["brokers"] == [{"id": each["id"], "address": each["address"]} for each in shown]
        assert ready["listeners"] == [{"name": "PLAINTEXT", "protocol": "PLAINTEXT", "bootstrap_servers": addresses}]
        with Wire(addresses.split(",")[1]) as wire, RegistryClient(ready["registry_url"]) as registry:
            wire.create_topic("t")
            registry.register("t-value", '"long"')
        assert "--json" in psutil.Process(ready["pid"]).cmdline()
    assert broker.output.count("\n") == 1


def test_what_is_off_is_null_and_a_chosen_token_is_not_repeated(tmp_path):
    with serving("--json", "--user", "ann:secret", cwd=tmp_path) as broker:
        ready = json.loads(broker.output)
    assert (ready["console_url"], ready["registry_url"], ready["token"]) == (None, None, None)
    with serving("--json", cwd=tmp_path, env=os.environ | {"KBROKER_CONSOLE_TOKEN": "chosen"}) as broker:
        assert json.loads(broker.output)["console_url"]
    assert "chosen" not in broker.output


@pytest.mark.parametrize("launcher", [[], LAUNCHER], ids=["directly", "through a launcher"])
def test_the_broker_and_its_data_go_when_the_test_runner_is_killed(launcher):
    with subprocess.Popen(RUNNER, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as runner:
        print(json.dumps([*launcher, *SERVE, "--exit-with-parent"]), file=runner.stdin, flush=True)
        ready = json.loads(runner.stdout.readline())
        broker, folder = psutil.Process(ready["pid"]), Path(ready["data_dirs"][0])
        try:
            assert ConsoleOfJson(ready).get("/health")
            assert folder.exists()
            runner.kill()  # and not yet reaped, as by a shell that is busy
            wait_until(lambda: not folder.exists(), "the data to be deleted")
        except BaseException:
            runner.kill()
            broker.terminate()
            raise
        assert runner.stdout.read() == ""  # which ends when the broker does


def test_it_stops_if_the_reader_of_its_line_has_gone_already():
    with subprocess.Popen([*SERVE, "--exit-with-parent"], stdout=subprocess.PIPE) as broker:
        broker.stdout.close()
        try:
            assert broker.wait(PATIENCE_S) == 0
        finally:
            broker.kill()
