"""The console with and without a Schema Registry: decoded records, encoded ones, subjects and differences."""

import json

import pytest

from tests.support.registry import record_schema
from tests.web.scenes import refusal

RECORDS = "/api/topics/orders/records"
ORDER = record_schema("Order", id="long")


def offsets(console, **query):
    return [record["offset"] for record in console.get(RECORDS, **query)["records"]]


@pytest.mark.parametrize(
    ("kind", "schema", "data"),
    [
        ("AVRO", ORDER, "0e"),
        ("PROTOBUF", 'syntax = "proto3"; message Order { int32 id = 1; }', "000807"),
        ("JSON", '{"title": "Order", "type": "object"}', b'{"id":7}'.hex()),
    ],
)
def test_json_is_encoded_by_subject_and_decoded_again(registry_console, schemas, kind, schema, data):
    schemas.register("another-value", schema, schemaType=kind)
    schemas.register("orders-value", schema, schemaType=kind)
    sent = registry_console.post(RECORDS, value='{"id": 7}', value_subject="orders-value")
    assert sent.pop("warning") is None
    assert registry_console.get(RECORDS)["records"] == [sent]
    assert sent["value"]["hex"] == "0000000001" + data
    named = {"id": 1, "type": kind, "subject": "orders-value", "version": 1, "name": "Order"}
    assert sent["value"]["schema"] == named | {"json": '{"id":7}'}


def test_a_search_sees_decoded_keys_and_values_and_passes_over_bad_records(registry_console, schemas):
    console = registry_console
    schemas.register("orders-value", ORDER)
    schemas.register("orders-key", '"int"')
    console.post(RECORDS, value=f'{{"id": {2**62 + 1}}}', value_subject="orders-value")
    console.post(RECORDS, value={"hex": "0000000001ff"})
    console.post(RECORDS, value={"hex": "0000000063ff"})
    console.post(RECORDS, value=None, value_subject="orders-value", key="31337", key_subject="orders-key")
    console.post(RECORDS, value="plain 31337")
    assert offsets(console, text=f'"ID":{2**62 + 1}') == [0]
    assert offsets(console, text="31337") == [4, 3]
    plain, tombstone, unknown, damaged, _ = (each["value"] for each in console.get(RECORDS)["records"])
    assert (plain, tombstone) == ({"size_bytes": 11, "text": "plain 31337"}, None)
    assert unknown["schema"] == {"id": 99, "error": "Schema 99 not found."}
    assert damaged["hex"] == "0000000001ff"
    assert damaged["schema"].keys() == {"id", "type", "subject", "version", "error"}


def test_a_guid_in_a_header_is_followed(registry_console, schemas):
    schemas.register("orders-value", ORDER)
    guid = schemas.read("/subjects/orders-value/versions/1")["guid"]
    header = {"name": "__value_schema_id", "value": {"hex": "01" + guid.replace("-", "")}}
    schema = registry_console.post(RECORDS, value={"hex": "0e"}, headers=[header])["value"]["schema"]
    assert (schema["id"], schema["json"]) == (guid, '{"id":7}')


def test_long_json_is_cut_and_still_searched_whole(registry_console, schemas):
    schemas.register("s", json.dumps({"type": "array", "items": "int"}))
    sent = registry_console.post(RECORDS, value=json.dumps([1000] * 4000 + [777]), value_subject="s")
    assert (len(sent["value"]["schema"]["json"]), sent["value"]["schema"]["is_cut"]) == (16384, True)
    assert offsets(registry_console, text=",777]") == [0]


def test_half_a_surrogate_pair_stays_escaped(registry_console, schemas):
    schemas.register("s", "{}", schemaType="JSON")
    sent = registry_console.post(RECORDS, value={"hex": "0000000001" + rb'"\ud800"'.hex()})
    assert sent["value"]["schema"]["json"] == r'"\ud800"'


@pytest.mark.parametrize(
    ("value", "subject", "status", "cause"),
    [
        ("{", "s", 400, "not JSON"),
        ('{"id": "x"}', "s", 400, "Cannot encode"),
        ({"hex": "00"}, "s", 400, "not hex"),
        ("{}", "missing", 404, "not found"),
    ],
)
def test_what_cannot_be_encoded_is_not_written(registry_console, schemas, value, subject, status, cause):
    schemas.register("s", ORDER)
    refused = refusal(registry_console, "POST", RECORDS, {"value": value, "value_subject": subject})
    assert (refused[0], cause in refused[1]) == (status, True), refused
    assert registry_console.send("GET", RECORDS)[0] == 404


def test_without_a_registry_the_id_is_still_labelled(console):
    console.post(RECORDS, value={"hex": "00000000070e"}, key={"hex": "0000000000000005"})
    [record] = console.get(RECORDS)["records"]
    assert record["value"]["schema"]["id"] == 7
    assert "--registry" in record["value"]["schema"]["error"]
    assert "schema" not in record["key"]
    assert console.get("/api/schemas") == {"has_registry": False, "subjects": []}
    assert "--registry" in refusal(console, "POST", RECORDS, {"value": "1", "value_subject": "s"})[1]
    assert "--registry" in refusal(console, "GET", "/api/schema?subject=s")[1]


def test_subjects_are_listed_and_versions_compared(registry_console, schemas):
    schemas.register("a%2Fb", record_schema(one="int", two="string", three="int"))
    schemas.register("a%2Fb", record_schema(one="long", two="string", three="double"))
    listed = {"name": "a/b", "type": "AVRO", "version_count": 2, "latest_version": 2, "latest_id": 2}
    assert registry_console.get("/api/schemas") == {"has_registry": True, "subjects": [listed]}
    old = registry_console.get("/api/schema", subject="a/b", version=1)
    new = registry_console.get("/api/schema", subject="a/b", against=1)
    assert (old["difference"], [each["version"] for each in new["versions"]]) == (None, [1, 2])
    lines = new["difference"]
    assert [line[0] + line.split()[-1] for line in lines if line[0] != " "] == [
        '-"int"',
        '+"long"',
        '-"int"',
        '+"double"',
    ]
    assert [line[1:] for line in lines if line[0] != "+"] == old["text"].splitlines()
    assert [line[1:] for line in lines if line[0] != "-"] == new["text"].splitlines()
    assert refusal(registry_console, "GET", "/api/schema?subject=a/b&against=3")[0] == 404


def test_a_number_that_json_lacks_stops_nothing(registry_console, schemas):
    schemas.register("s", '"float"')
    sent = registry_console.post(RECORDS, value={"hex": "00000000010000c07f"})
    assert sent["value"]["schema"]["json"] == '"NaN"'
