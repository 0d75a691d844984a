import json
import socket

import pytest

from kbroker_protocol.messages.api_versions import ApiVersionsRequest
from tests.cli.running import serving
from tests.support.batches import batch_of
from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.waiting import PATIENCE_S
from tests.support.wire import Wire


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/nowhere", None, 404, "nothing at '/nowhere'"),
        ("GET", "/api/reset", None, 405, "takes POST"),
        ("GET", "/api/topics/none/records", None, 404, "no topic named 'none'"),
        ("GET", "/api/topics/t/records?limit=many", None, 400, "limit"),
        ("GET", "/api/topics/t/records?cursor=1..2", None, 400, "cursor"),
        ("GET", "/api/topics/t/records?partition=1", None, 404, "no partition 1"),
        ("GET", "/api/topics/t/records/0/5/value", None, 404, "no record at offset 5"),
        ("GET", "/api/group?id=none", None, 404, "no group named 'none'"),
        ("GET", "/api/wait/records?topic=t&topic=u", None, 400, "'topic' more than once"),
        ("DELETE", "/api/topics/t/records?partition=0", None, 400, "takes no query"),
        ("DELETE", "/api/topics/t", {"dry_run": True}, 400, "unknown field `dry_run`"),
        ("POST", "/api/reset", {"keep": "t"}, 400, "takes no fields"),
        ("POST", "/api/topics", b"{", 400, "body is not valid"),
        ("POST", "/api/topics", {"name": "u", "partition": 2}, 400, "unknown field `partition`"),
        ("POST", "/api/topics", {"name": "t"}, 409, "already exists"),
        ("POST", "/api/topics/t/records", {"value": {"hex": "xy"}}, 400, "Hex is pairs"),
        ("POST", "/api/faults", {"api": "Prodce", "effect": "disconnect"}, 400, "did you mean 'Produce'"),
        ("POST", "/api/faults", {"api": "Produce"}, 400, 'give "error"'),
    ],
)
def test_a_bad_request_is_told_the_cause(console, method, path, body, status, cause):
    console.post("/api/topics", name="t")
    answered, data = console.send(method, path, body)
    assert answered == status
    assert cause in json.loads(data)["error"]
    assert console.send("GET", "/api/topics/t")[0] == 200


def test_a_browser_may_keep_the_scripts_but_not_the_page_that_names_them(console):
    def cache_control(path):
        with console.response_to("GET", path) as response:
            assert response.status == 200
            return response.headers["Cache-Control"]

    assert "immutable" in cache_control(console.script_path())
    assert cache_control("/") == cache_control("/api/topics") == "no-cache"


def test_bytes_that_are_not_http_are_answered_in_json(console):
    with socket.create_connection(("127.0.0.1", console.port), PATIENCE_S) as connection:
        connection.sendall(b"\0\0\0\x0a not http\r\n\r\n")
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert b" 400 " in head
    assert "not a valid HTTP request" in json.loads(body)["error"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "kafka.example", "Origin": "https://kafka.example"}, 200),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_known_hosts_and_origins_are_served(console, headers, status):
    assert console.send("POST", "/api/reset", headers=headers)[0] == status


def test_a_plain_broker_remembers_errors_loads_the_web_late_and_refuses_controls(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        BrokerProcess(
            tmp_path, arguments=["--console-port", str(taken.getsockname()[1])], python_options=["-X", "importtime"]
        ) as broker,
        Wire(broker.address, "early") as wire,
    ):
        assert "takes a free one instead" in broker.log
        with Wire(broker.address, "named") as named:
            named.call(ApiVersionsRequest("my-client", "1.2"), 3)
            for _ in range(20):
                wire.produce("missing", batch_of(b"a"))
            assert "aiohttp" not in broker.log
            console = Console(broker)
            assert console.get("/health") == {"status": "ok"}
            assert "aiohttp" in broker.log
            clients = {each["client_id"]: each for each in console.get("/api/connections")["connections"]}
        assert [(each["topic"], each["count"]) for each in clients["early"]["errors"]] == [("missing", 20)]
        assert (clients["named"]["software"], clients["named"]["software_version"]) == ("my-client", "1.2")
        for path in ("reset", "faults", "advance-time", "rebalance"):
            assert console.send("POST", f"/api/{path}")[0] == 403
        assert broker.stop() == 0


def test_in_a_container_it_answers_to_the_advertised_name_and_to_those_allowed(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://Broker:9092")
    monkeypatch.setenv("KBROKER_CONSOLE_ALLOW_HOSTS", "one, two")
    with BrokerProcess(tmp_path, arguments=["--kafka-env"]) as broker:
        console = Console(broker)
        statuses = [console.send("GET", "/health", headers={"Host": host})[0] for host in ("broker:1", "two", "three")]
    assert statuses == [200, 200, 403]


def test_the_console_can_be_turned_off(tmp_path):
    with serving("--no-console", cwd=tmp_path) as broker:
        pass
    assert "Console" not in broker.output
