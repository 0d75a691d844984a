import subprocess
import sys
from pathlib import Path

import pytest

from kbroker.config import BrokerConfig, ConfigError, Entry
from kbroker.config.broker import BROKER_SETTINGS
from kbroker.config.properties import read_properties

ROOT = Path(__file__).parents[2]
config_of = BrokerConfig.from_mapping


@pytest.mark.parametrize(
    ("values", "attribute", "expected"),
    [
        ({"num.partitions": 3}, "num_partitions", 3),
        ({"num.partitions": " +3 "}, "num_partitions", 3),
        ({"num.partitions": None}, "num_partitions", 1),
        ({"delete.topic.enable": False}, "delete_topic_enable", False),
        ({"delete.topic.enable": "FALSE"}, "delete_topic_enable", False),
        ({"log.flush.interval.messages": "9223372036854775807"}, "log_flush_interval_messages", 2**63 - 1),
        ({"log.cleanup.policy": ["compact", "delete"]}, "log_cleanup_policy", ("compact", "delete")),
        ({"log.segment.bytes": 100}, "log_segment_bytes", 100),
        ({"broker.rack": ""}, "broker_rack", None),
        ({}, "node_id", None),
        ({"broker.id": 0}, "node_id", 0),
        ({"broker.id": -1}, "node_id", -1),
        ({"broker.id": -1, "node.id": 7}, "node_id", 7),
        ({"broker.id": 7, "node.id": 7}, "node_id", 7),
        ({}, "log_retention_ms", 604_800_000),
        ({"log.retention.hours": 2}, "log_retention_ms", 7_200_000),
        ({"log.retention.hours": -1}, "log_retention_ms", -1),
        ({"log.retention.minutes": 2, "log.retention.hours": 2}, "log_retention_ms", 120_000),
        ({"log.retention.ms": 2, "log.retention.minutes": 2}, "log_retention_ms", 2),
        ({"log.retention.hours": 2}, "log_retention_hours", 2),
        ({"log.dir": "/a"}, "log_dirs", (Path("/a"),)),
        ({"log.dirs": "/b, /c", "log.dir": "/a"}, "log_dirs", (Path("/b"), Path("/c"))),
        ({"log.dirs": Path("/b,c")}, "log_dirs", (Path("/b,c"),)),
        ({"log.dirs": "~/data"}, "log_dirs", (Path.home() / "data",)),
    ],
)
def test_values_are_read_and_synonyms_resolved(values, attribute, expected):
    assert getattr(config_of(values), attribute) == expected


def test_the_data_folder_stays_put_when_the_working_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = BrokerConfig()
    monkeypatch.chdir("/")
    assert config.log_dirs == (tmp_path / "kbroker-data",)


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("num.partitions", "", "expected a whole number from 1 to 2^31-1"),
        ("num.partitions", "1_000", "expected a whole number"),
        ("num.partitions", "3 # three", "expected a whole number"),
        ("num.partitions", True, "expected a whole number"),
        ("message.max.bytes", 2**31, "expected a whole number from 0 to 2^31-1"),
        ("log.retention.hours", "1.5", "expected a whole number"),
        ("delete.topic.enable", 1, "expected true or false"),
        ("log.message.timestamp.type", "createtime", "expected CreateTime or LogAppendTime"),
        ("log.cleaner.min.cleanable.ratio", "nan", "expected a number from 0 to 1"),
        ("log.dirs", "", "each item a folder's path"),
        ("log.dirs", "C:\temp", "each item a folder's path"),
        ("log.dirs", '"/data"', "unquoted"),
        ("log.dirs", "a,./a", "name each folder once"),
        ("group.min.session.timeout.ms", 1_800_001, "at most group.max.session.timeout.ms, which is 1800000"),
        ("group.max.session.timeout.ms", 5, "at least group.min.session.timeout.ms, which is 6000"),
    ],
)
def test_a_bad_value_names_its_origin_its_key_and_what_is_expected(name, value, reason):
    with pytest.raises(ConfigError, match=rf"^here: Invalid value '.*' for configuration {name}: ") as caught:
        BrokerConfig([Entry(name, value, "here")])
    assert reason in str(caught.value)


def test_two_different_ids_are_refused():
    with pytest.raises(ConfigError, match="set only one of them"):
        config_of({"broker.id": 1, "node.id": 2})


def test_a_later_entry_replaces_an_earlier_one_even_a_bad_one():
    first = BrokerConfig([Entry("num.partitions", "many", "file"), Entry("num.partitions", 2, "flag")])
    second = first.with_entries(Entry("num.partitions", 3, "later"))
    assert (first.num_partitions, first.entries["num.partitions"].origin) == (2, "flag")
    assert (second.num_partitions, second.entries["num.partitions"].origin) == (3, "later")


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("auto.create.topic.enable", "; did you mean auto.create.topics.enable?"),
        ("NUM_PARTITIONS", "; did you mean num.partitions?"),
        ("num.io.thread", "; did you mean num.io.threads?"),
        ("retention.ms", "; that is a topic's setting, and the broker's is log.retention.ms"),
        ("xyzzy", ""),
    ],
)
def test_an_unknown_name_warns_without_showing_its_value(name, ending):
    assert config_of({name: "secret"}).warnings() == [f"unknown setting '{name}' is ignored{ending}"]


def test_kafka_settings_with_no_meaning_here_pass_quietly():
    names = ["num.io.threads", "zookeeper.connect", "listener.name.a.ssl.client.auth", "confluent.x"]
    assert config_of(dict.fromkeys(names, "anything")).warnings() == []


def test_the_sample_file_spells_out_only_defaults():
    sample, defaults = BrokerConfig(read_properties(ROOT / "config" / "server.properties")), BrokerConfig()
    assert sample.warnings() == []
    for row in BROKER_SETTINGS.values():
        assert getattr(sample, row.attribute) == getattr(defaults, row.attribute), row.name


def test_the_reference_page_matches_the_table():
    script = ROOT / "scripts" / "generate-settings-reference"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
