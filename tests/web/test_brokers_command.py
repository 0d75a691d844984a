"""`kbroker brokers`, which is a client of the console."""

import json

import pytest
from click.testing import CliRunner

from kbroker.cli import main
from kbroker.cli.commands.brokers import brokers
from kbroker.control.brokers import ACTIONS
from tests.support.processes import free_ports


def run(url, *arguments, **variables):
    environment = {"KBROKER_CONSOLE_URL": url, **variables}
    return CliRunner().invoke(main, ["brokers", *map(str, arguments)], env=environment, catch_exceptions=False)


def test_it_has_every_action():
    assert set(ACTIONS) <= set(brokers.commands)


def test_it_breaks_lists_and_mends_a_cluster(cluster_console):
    url = cluster_console.url
    cluster_console.post("/api/topics", name="orders")
    assert run(url, "crash", 1).output == "Broker 1 is down\n"
    assert json.loads(run(url, "hold-replication", 3, "--json").output)["is_replication_held"]
    _, *rows = run(url, "list").output.splitlines()
    # The cluster is shared, and an earlier test may have moved its controller.
    second, third = (
        ", controller" * each["is_controller"] for each in cluster_console.get("/api/brokers")["brokers"][1:]
    )
    assert second != third
    assert [row.rpartition("  ")[2] for row in rows] == [
        "down",
        f"running{second}",
        f"running{third}, replication held",
    ]
    assert json.loads(run(url, "list", "--json").output) == cluster_console.get("/api/brokers")["brokers"]
    late = run(url, "wait-until-in-sync", "--timeout", 0)
    assert (late.exit_code, "broker 1 (not running)" in late.stderr) == (1, True)
    for arguments in (["start", 1], ["release-replication", 3], ["wait-until-in-sync"]):
        assert run(url, *arguments).exit_code == 0
    assert json.loads(run(url, "move-leader", "orders", 0, 1, "--json").output)["leader"] == 1


def test_the_token_comes_from_the_printed_link_or_the_environment(secured_console):
    url, token = secured_console.url, secured_console.token
    assert "KBROKER_CONSOLE_TOKEN" in run(url, "list").stderr
    assert run(f"{url}/#token={token}", "list").exit_code == 0
    assert run(url, "list", KBROKER_CONSOLE_TOKEN=token).exit_code == 0
    assert "--test-controls" in run(url, "crash", 1, KBROKER_CONSOLE_TOKEN=token).stderr


def test_a_wrong_address_is_explained(shared_console):
    assert "cannot reach the console" in run(f"127.0.0.1:{free_ports(1)[0]}", "list").stderr
    assert "is not kbroker's console" in run(shared_console.broker.address, "list").stderr


@pytest.mark.parametrize("url", ["ftp://localhost", "localhost:many", "http://"])
def test_what_is_no_address_is_refused(url):
    assert run(url, "list").exit_code == 2
