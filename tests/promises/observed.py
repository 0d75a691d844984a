"""The surface that only a running broker shows: settings, JSON output, HTTP routes and metrics.

It is found by using it, so a route, a parameter or a `--json` command is listed only once it has a call here.
"""

import json
import os
import re
import shlex
from unittest.mock import patch

from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from kbroker.cli import main
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker_protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.share import ShareMember
from tests.support.transactions import WireProducer
from tests.support.wire import Wire

_TOKEN = "chosen"
_SEED = """
[[topics]]
name = "orders"
partitions = 1
config = { "retention.ms" = -1, "index.interval.bytes" = 1, "segment.ms" = 9223372036854775807 }
records = [{ key = "ann", value = "seeded", headers = { source = "seed" }, partition = 0, timestamp = 1000 }]

[[topics]]
name = "jobs"
records_file = "records.jsonl"
"""
_RECORDS = [
    {"key": "ann", "value": {"total": 3}, "headers": {"source": "web"}, "partition": 0, "timestamp": "2025-01-31"},
    {"key_base64": "/w==", "value_base64": "/w==", "headers": [{"key": "a", "value_base64": "/w=="}], "timestamp": 5},
    {"topic": "other", "offset": 9, "key": "k" * 2000, "value": "v" * 20_000, "headers": {"long": "h" * 2000}},
]
_HEX = {"hex": "00ff"}
_FAULT = {"api": "Heartbeat", "topic": None, "group": "nobody", "client_id": "nobody", "times": 2}
# In order. Each is a method, a path with its query, and perhaps a body.
_REQUESTS = [
    ("GET", "/health"),
    ("GET", "/api/broker"),
    ("POST", "/api/topics", {"name": "plain"}),
    ("POST", "/api/topics", {"name": "full", "partitions": 2, "settings": {"retention.ms": 60_000}}),
    ("POST", "/api/topics", {"name": "orders"}),
    ("POST", "/api/topics", {"nmae": "orders"}),
    ("GET", "/api/topics"),
    ("GET", "/api/topics/orders"),
    ("GET", "/api/topics/missing"),
    ("GET", "/api/topics/orders/partitions"),
    ("GET", "/api/topics/orders/settings"),
    ("POST", "/api/topics/plain/records", {"value": None}),
    ("POST", "/api/topics/plain/records", {"value": "v", "key": "k", "headers": [{"name": "n", "value": "v"}]}),
    ("POST", "/api/topics/plain/records", {"value": _HEX, "key": _HEX, "headers": [{"name": "n", "value": _HEX}]}),
    ("POST", "/api/topics/plain/records", {"value": "v", "partition": 0, "timestamp_ms": 5}),
    ("GET", "/api/topics/orders/records"),
    ("GET", "/api/topics/orders/records?order=oldest&partition=0&offset=0&limit=1"),
    ("GET", "/api/topics/orders/records?order=newest&time_ms=5&key=ann&text=seed"),
    ("GET", "/api/topics/orders/records?cursor=2&since=1"),
    *(("GET", f"/api/topics/orders/records/0/0/{part}") for part in ("key", "value", "headers")),
    ("GET", "/api/groups"),
    ("GET", "/api/group?id=billing"),
    ("GET", "/api/group?id=missing"),
    ("GET", "/api/connections"),
    ("GET", "/api/wait/records?topic=orders"),
    ("GET", "/api/wait/records?topic=orders&count=99&timeout_ms=0"),
    ("GET", "/api/wait/group?group=billing"),
    ("GET", "/api/wait/group?group=billing&members=2&timeout_ms=0"),
    ("GET", "/api/wait/caught-up?group=done"),
    ("GET", "/api/wait/caught-up?group=billing&timeout_ms=0"),
    ("POST", "/api/faults", {"api": "Heartbeat", "error": "NOT_COORDINATOR"}),
    ("POST", "/api/faults", _FAULT | {"effect": "error", "error": "NOT_COORDINATOR"}),
    ("POST", "/api/faults", _FAULT | {"effect": "delay", "delay_ms": 5}),
    ("POST", "/api/faults", _FAULT | {"effect": "disconnect", "times": None}),
    ("POST", "/api/faults", {"api": "Produce", "effect": "drop_response", "topic": "nothing"}),
    ("GET", "/api/faults"),
    ("DELETE", "/api/faults/1"),
    ("POST", "/api/rebalance", {"group": "billing"}),
    ("POST", "/api/advance-time", {"duration_ms": 1}),
    ("DELETE", "/api/topics/plain/records"),
    ("DELETE", "/api/topics/plain"),
    ("GET", "/"),
    ("POST", "/api/reset"),
]
_COMMANDS = [
    "ready",
    "topics list",
    "topics describe orders",
    "topics create spare",
    "topics alter spare --partitions 3",
    "topics purge spare --yes",
    "topics delete spare --yes",
    *(f"consume orders --from {where}" for where in ("beginning", "earliest", "end", "latest", "1", "-1", "last:1")),
    *(f"consume orders --from {when}" for when in ("1h30m", "'2 days ago'", "2025-01-31", "2025-01-31T09:00Z")),
    "groups list",
    "groups describe billing",
    *(f"groups reset {group} --to end --topic orders" for group in ("done", "spare", "spare")),
    "groups delete spare --yes",
]
# The keys of these objects are the user's data, and not fields.
_MAPPINGS = {"config", "assignment"}


def running_broker(folder):
    (folder / "seed.toml").write_text(_SEED)
    (folder / "records.jsonl").write_text('{"value": "job"}\n')
    broker = BrokerProcess(folder / "data", arguments=["--test-controls", "--seed", str(folder / "seed.toml")])
    with patch.dict(os.environ, KBROKER_CONSOLE_TOKEN=_TOKEN, KBROKER_BROKER_RACK="left"):
        broker.start()
    try:
        with Wire(broker.address) as wire, ShareMember(broker.address, "workers", "jobs") as worker:
            console = Console(broker)
            yield f"http GET /api/topics without KBROKER_CONSOLE_TOKEN -> {console.send('GET', '/api/topics')[0]}"
            console.token = _TOKEN
            console.send("GET", "/metrics")  # counting begins with the first scrape
            yield from _set_the_scene(broker.address, wire, worker)
            yield from _settings(wire)
            for line in _COMMANDS:
                yield from _json_of(line, "-b", broker.address)
            yield from _metrics(console)
            yield from _dumps(console, folder / "data" / "orders-0")
            for request in _REQUESTS:
                yield from _answer_to(console, *request)
    finally:
        broker.kill()


def _set_the_scene(address, wire, worker):
    """So that every list has an item, and every field that can have a value has one."""
    records = "".join(json.dumps(record) + "\n" for record in _RECORDS)
    yield from _json_of("produce orders", "-b", address, given=records)
    producer = WireProducer(wire, "till").start()
    producer.write("orders", b"aborted")
    producer.abort()
    yield from _json_of("groups reset billing --to 1 --topic orders", "-b", address)
    joining = {"instance_id": "one", "rebalance_timeout_ms": 60_000, "subscribed_topic_names": ["orders"]}
    wire.call(ConsumerGroupHeartbeatRequest("billing", "member", 0, topic_partitions=[], **joining))
    worker.join().acquire()
    wire.fetch("orders", 0)
    wire.fetch("orders", 999)


def _settings(wire):
    printed = CliRunner().invoke(main, ["--help-settings"]).stdout
    yield from (f"setting broker {name}" for name in re.findall(r"^  ([a-z][\w.-]+)", printed, re.MULTILINE))
    node_id = json.loads(_run("ready", "-b", ":".join(map(str, wire.socket.getpeername()))).stdout)["node_id"]
    for kind, number, name in (("broker", 4, str(node_id)), ("topic", 2, "orders"), ("group", 32, "billing")):
        [result] = wire.call(DescribeConfigsRequest([DescribeConfigsResource(number, name, None)])).results
        for setting in result.configs:
            yield f"setting {kind} {setting.name}"
            if kind == "broker" and not setting.read_only:
                yield f"setting broker {setting.name} can change while it runs"
            if (setting.name, setting.value) == ("broker.rack", "left"):
                yield "setting broker broker.rack is read from KBROKER_BROKER_RACK"


def _run(line, *more, given=None):
    return CliRunner().invoke(main, [*shlex.split(line), *more, "--json"], input=given)


def _json_of(line, *more, given=None):
    result = _run(line, *more, given=given)
    yield f"output of kbroker {line} --json exits with {result.exit_code}"
    command = " ".join(line.split()[: 2 if line.startswith(("topics", "groups")) else 1])
    is_json_lines = command in ("consume", "dump")
    for document in filter(None, result.stdout.splitlines() if is_json_lines else [result.stdout]):
        yield from _fields(f"output of kbroker {command} --json has ", json.loads(document))


def _dumps(console, partition):
    console.post("/api/advance-time", duration_ms=1)  # rolls the segment, which writes its indexes
    for suffix in ("log", "index", "timeindex", "txnindex"):
        yield from _json_of("dump", str(partition / f"{0:020}.{suffix}"))
    damaged = partition.parent.parent / f"{0:020}.log"
    damaged.write_bytes((partition / damaged.name).read_bytes()[:-1])
    yield from _json_of("dump --quiet", str(damaged))


def _metrics(console):
    for family in text_string_to_metric_families(console.send("GET", "/metrics")[1].decode()):
        for sample in family.samples:
            yield f"metric {sample.name}: {family.type}"
            yield from (f"metric {sample.name} has the label {label}" for label in sample.labels)


def _answer_to(console, method, path, body=None):
    with console.response_to(method, path, body) as response:
        content, content_type = response.read(), response.headers.get_content_type()
    yield f"http {method} {path}{f' {json.dumps(body)}' if body else ''} -> {response.status} {content_type}"
    if content_type == "application/json":
        yield from _fields(f"http {method} {path.partition('?')[0]} {response.status} has ", json.loads(content))


def _fields(subject, value, path=""):
    kinds = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}
    if path:
        yield subject + (path if value is None else f"{path}: {kinds[type(value)]}")
    if isinstance(value, dict) and path.rpartition(".")[2] not in _MAPPINGS:
        for name, item in value.items():
            yield from _fields(subject, item, f"{path}.{name}")
    elif isinstance(value, list):
        # Lists of plain values, such as the history of a rate, may be empty yet.
        for item in value:
            if isinstance(item, dict):
                yield from _fields(subject, item, f"{path}[]")
