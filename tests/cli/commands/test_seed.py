import subprocess
import sys
from textwrap import dedent

import pytest

from kbroker.cli.rendering.terminal import BadInput
from kbroker.cli.serve.seed import apply_seed, read_seed
from kbroker.config import BrokerConfig
from kbroker_protocol.partitioner import partition_for_key
from tests.cli.running import run_to_end, serving
from tests.support.embedded import BrokerThread
from tests.support.waiting import PATIENCE_S

SEED = """
[[topics]]
name = "orders"
partitions = 3
config = { cleanup.policy = "compact", "retention.ms" = -1 }
records = [
  { key = "ann", value = { total = 3 }, headers = { source = "seed" }, timestamp = 2025-01-31T09:00:00Z },
  { key = "bob", partition = 1 },
]

[[topics]]
name = "events"
records_file = "events.jsonl"
"""


@pytest.fixture
def seed_file(tmp_path):
    (tmp_path / "events.jsonl").write_text('{"value": "é"}\n{"value": "b"}\n', encoding="utf-8")
    (tmp_path / "seed.toml").write_text(SEED, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "seed.toml"


def sow(broker, path):
    broker.run(apply_seed, read_seed(path, broker.server.config), broker.server.cluster)


def test_topics_and_records_are_there_when_the_broker_says_ready(commands_at, seed_file, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    with serving("--temp", "--seed", seed_file, cwd=tmp_path / "elsewhere") as broker:
        kbroker = commands_at(broker.address)
        ann, bob = kbroker.records("orders")
        assert kbroker.values("events") == ["é", "b"]
        config = kbroker.json("topics", "describe", "orders")["config"]
    assert config == {"cleanup.policy": "compact", "retention.ms": "-1"}
    assert (ann["partition"], ann["value"]) == (partition_for_key(b"ann", 3), '{"total":3}')
    assert (ann["timestamp"], ann["headers"]) == (1738314000000, [{"key": "source", "value": "seed"}])
    assert (bob["partition"], bob["value"]) == (1, None)


def test_topics_that_exist_stay_as_they_are(commands_at, broker, wire, seed_file):
    wire.create_topic("orders")
    for _ in range(2):
        sow(broker, seed_file)
        broker.restart(crash=True)
    kbroker = commands_at(broker.address)
    assert kbroker.rows("topics", "list")[1:] == [["events", "1", "2"], ["orders", "1", "0"]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"events"', "events", "(at line 12, column 8)"),
        ("[[topics]]", "[[topic]]", "unknown key 'topic'; begin each topic with a line [[topics]]"),
        ("partitions =", "partition =", "topic 'orders': Object contains unknown field `partition`; a topic has name,"),
        ("partitions = 3", "partitions = 0", "topic 'orders': Expected `int` >= 1 - at `partitions`"),
        ('name = "events"', "", "topic 2: Object missing required field `name`"),
        ('"events"', '"orders"', "the file already has topic 'orders'"),
        ('"events"', '"my events"', "contains ' '"),
        ('"events"', '"__consumer_offsets"', "only the broker creates"),
        ("retention.ms", "retension.ms", "did you mean retention.ms?"),
        ('key = "bob"', 'value = "bob"', "topic 'orders': record 2: topic 'orders' is compacted"),
        ("partition = 1", "partition = 3", "record 2: there is no partition 3"),
        ("2025-", "2999-", "record 1: its timestamp is further from now than message.timestamp.after.max.ms"),
        ("events.jsonl", "missing.jsonl", "records_file: cannot read"),
        ("events.jsonl", "seed.toml", "seed.toml, line 2: "),
        ("ann", "\udce9", "seed.toml, line 7: it is not UTF-8"),
    ],
)
def test_a_bad_file_names_its_line_or_key(seed_file, old, new, message):
    seed_file.write_text(SEED.replace(old, new), encoding="utf-8", errors="surrogateescape")
    with pytest.raises(BadInput) as raised:
        read_seed(seed_file, BrokerConfig([]))
    assert message in raised.value.message


def test_a_bad_file_stops_the_start_before_anything_is_made(seed_file, tmp_path):
    (tmp_path / "events.jsonl").write_text("not JSON\n")
    result = run_to_end("--seed", "seed.toml", "--data-dir", "data", "--port", "0", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: seed.toml, topic 'events': events.jsonl, line 1: ")
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("settings", [{"max.partitions": 3}])
def test_a_topic_that_the_broker_refuses_takes_the_others_with_it(commands_at, broker, seed_file):
    with pytest.raises(BadInput, match=r"topic 'events': .*max\.partitions"):
        sow(broker, seed_file)
    assert commands_at(broker.address).json("topics", "list") == []


def test_a_crash_while_seeding_leaves_no_topic_that_passes_for_done(commands_at, seed_file, tmp_path):
    dying = """
        import os
        from kbroker.broker.replicas import replica_manager
        from kbroker.cli import main

        class DyingReplica(replica_manager.Replica):
            def append(self, *arguments):
                super().append(*arguments)
                os._exit(9)

        replica_manager.Replica = DyingReplica
        main()
    """
    arguments = ["--seed", seed_file, "--data-dir", tmp_path / "data", "--port", "0"]
    assert subprocess.run([sys.executable, "-c", dedent(dying), *arguments], timeout=PATIENCE_S).returncode == 9
    assert sum(path.stat().st_size > 0 for path in tmp_path.glob("data/orders-*/*.log")) == 1

    with BrokerThread(tmp_path / "data") as broker:
        kbroker = commands_at(broker.address)
        assert kbroker.json("topics", "list") == []
        sow(broker, seed_file)
        assert [record["key"] for record in kbroker.records("orders")] == ["ann", "bob"]
