"""One record, written for HTTP, for `kbroker produce --json` and for a seed."""

import json

import pytest

from kbroker.cli.serve.seed import read_seed
from kbroker.config import BrokerConfig
from kbroker_protocol.records import read_records
from tests.cli.commands.conftest import Commands
from tests.support.registry import record_schema

RECORDS = "/api/topics/t/records"
ORDER = record_schema("Order", id="long")
WHOLE = {"key": "k", "value_base64": "AP8=", "headers": [{"key": "h", "value_base64": "/w=="}], "timestamp": 5}


def written_both_ways(console, record):
    """As `consume --json` prints them, without their places."""
    kbroker = Commands(console.broker.address)
    console.call("POST", RECORDS, json.dumps(record).encode())
    kbroker.produce("t", [record])
    return [
        {name: each[name] for name in each.keys() - {"topic", "partition", "offset"}} for each in kbroker.records("t")
    ]


@pytest.mark.parametrize(
    ("record", "stored"),
    [
        (WHOLE | {"topic": "other", "offset": 9, "partition": 0}, WHOLE),
        (
            {"key_hex": "6b", "value_hex": "00ff", "headers": [{"name": "h", "value_hex": "ff"}], "timestamp_ms": 5},
            WHOLE,
        ),
        (
            {"key": 7, "value": {"a": [1.5, None]}, "headers": {"h": True}, "timestamp": "1970-01-01T00:00:01Z"},
            {"key": "7", "value": '{"a": [1.5, null]}', "headers": [{"key": "h", "value": "true"}], "timestamp": 1000},
        ),
        ({"key": "gone", "timestamp": -1}, {"key": "gone", "value": None, "headers": [], "timestamp": -1}),
    ],
)
def test_a_record_means_the_same_to_both(console, record, stored):
    assert written_both_ways(console, record) == [stored, stored]


def test_an_object_of_hex_alone_is_bytes_over_http_and_json_to_the_command(console):
    over_http, by_command = written_both_ways(console, {"value": {"hex": "00ff"}, "key": {"hex": "00", "n": 1}})
    assert (over_http["value_base64"], by_command["value"]) == ("AP8=", '{"hex": "00ff"}')
    assert over_http["key"] == by_command["key"] == '{"hex": "00", "n": 1}'


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({}, "a record needs a key or a value"),
        ({"value": "a", "value_hex": "00"}, "give value or value_hex, not both"),
        ({"value_base64": "AA==", "value_hex": "00"}, "give value_hex or value_base64, not both"),
        ({"value_hex": "0"}, "its value is not hex"),
        ({"value": "a", "timestamp": 1, "timestamp_ms": 1}, "give timestamp or timestamp_ms, not both"),
        ({"value": "a", "headers": [{"value": "v"}]}, "a header needs a key or a name"),
        ({"value": "a", "headers": [{"key": "a", "name": "b"}]}, "a header needs a key or a name"),
        ({"value": {}, "value_schema_id": 1}, "give value_subject"),
    ],
)
def test_both_refuse_a_bad_record_for_the_same_cause(console, record, cause):
    status, body = console.send("POST", RECORDS, record)
    assert (status, cause in json.loads(body)["error"]) == (400, True), body
    assert cause in Commands(console.broker.address).error("produce", "t", "--json", input=json.dumps(record))


def test_what_consume_decodes_can_be_sent_over_http_and_seeded(registry_console, schemas, tmp_path):
    kbroker = Commands(registry_console.broker.address)
    schemas.register("t-key", '"string"')
    schemas.register("t-value", ORDER)
    subjects = {"key_subject": "t-key", "value_subject": "t-value"}
    registry_console.post(RECORDS, key='"ann"', value={"id": 7}, **subjects)
    registry_console.post(RECORDS, value="has no schema")
    decoded = kbroker.records("t", "--decode")
    assert [(each["key"], each["value"]) for each in decoded] == [("ann", {"id": 7}), (None, "has no schema")]
    stored = [(b"\0\0\0\0\1\6ann", b"\0\0\0\0\2\x0e"), (None, b"has no schema")]

    for record in decoded:
        registry_console.post("/api/topics/copy/records", **record, **subjects)
    assert [each | {"topic": "t"} for each in kbroker.records("copy")] == kbroker.records("t")

    (tmp_path / "t.jsonl").write_text(kbroker("consume", "t", "--decode", "--json"))
    (tmp_path / "seed.toml").write_text(
        f"""schemas = [{{ subject = "k", schema = '"string"' }}, {{ subject = "v", schema = '{ORDER}' }}]
        topics = [{{ name = "t", key_subject = "k", value_subject = "v", records_file = "t.jsonl" }}]"""
    )
    [topic] = read_seed(tmp_path / "seed.toml", BrokerConfig([]), has_registry=True).topics
    assert [(each.key, each.value) for _, batch in topic.batches for each in read_records(batch)] == stored


def test_a_record_that_is_already_past_retention_gets_a_warning(console):
    assert "already older than retention.ms" in console.post(RECORDS, value="a", timestamp="2020-01-01")["warning"]
    assert console.post(RECORDS, value="a")["warning"] is None
