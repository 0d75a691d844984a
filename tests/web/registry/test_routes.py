"""Each route and flag. tests/schemas has the rules behind them."""

import json
from urllib.parse import quote

import pytest

from tests.support.registry import record_schema

FIRST, SECOND, BREAKING = record_schema(a="int"), record_schema(a="long"), record_schema(b="string")


def test_a_registration_is_served_by_version_id_and_guid_and_found_again(registry):
    added = registry.call("POST", "/subjects/s/versions", schema=FIRST, metadata=None, ruleSet=None, unknown=1)
    schema = {"guid": added["guid"], "schemaType": "AVRO", "schema": FIRST}
    assert added == {"subject": "s", "version": 1, "id": 1, **schema}
    for version in ("1", "latest", "-1"):
        assert registry.read(f"/subjects/s/versions/{version}") == added
    assert registry.call("POST", "/subjects/s", schema=FIRST) == added
    assert registry.read("/schemas/ids/1") == registry.read(f"/schemas/guids/{added['guid']}") == schema
    assert registry.read("/schemas/ids/1?fetchMaxId=True")["maxId"] == 1
    assert registry.get("/schemas/ids/1/schema").text == registry.get("/subjects/s/versions/1/schema").text == FIRST
    assert registry.read(f"/schemas/guids/{added['guid']}/ids") == [{"context": ".", "id": 1}]
    assert registry.register("t", FIRST) == 1
    assert registry.read("/schemas/ids/1/subjects") == ["s", "t"]
    assert registry.read("/schemas/ids/1/versions") == [{"subject": "s", "version": 1}, {"subject": "t", "version": 1}]


def test_an_empty_registry_answers_and_creates_no_topic(registry, kafka_broker):
    assert registry.read("/") == {}
    assert registry.read("/contexts") == ["."]
    assert registry.read("/subjects/") == registry.read("/associations/resources/-/orders?resourceType=topic") == []
    assert registry.read("/schemas/types") == ["AVRO", "JSON", "PROTOBUF"]
    kafka_broker.create_topic("_schemas")


@pytest.mark.parametrize("subject", ["google/a.proto", "a%2Fb", "{x} é?"])
def test_a_subject_may_hold_any_printable_character(registry, subject):
    registry.register(quote(subject, safe=""), FIRST)
    assert registry.read("/subjects") == [subject]


def test_lists_are_filtered_and_paged(registry):
    for subject, schema in (("a1", FIRST), ("a1", SECOND), ("a2", FIRST), ("b", FIRST)):
        registry.register(subject, schema)
    assert registry.read("/subjects?subjectPrefix=a&limit=-1") == ["a1", "a2"]
    assert registry.read("/subjects?offset=1&limit=1") == ["a2"]
    assert registry.read("/subjects/a1/versions?offset=1") == [2]
    assert [each["version"] for each in registry.read("/schemas?subjectPrefix=a")] == [1, 2, 1]
    assert [each["version"] for each in registry.read("/schemas?latestOnly=true&limit=2")] == [2, 1]


def test_deletion_is_soft_and_then_permanent(registry):
    registry.register("s", FIRST)
    registry.register("s", SECOND)
    assert registry.call("DELETE", "/subjects/s/versions/latest") == 2
    assert registry.read("/subjects/s/versions?deletedOnly=true") == [2]
    assert registry.read("/subjects/s/versions/2?deleted=true")["deleted"] is True
    assert registry.call("POST", "/subjects/s?deleted=true", schema=SECOND)["version"] == 2
    assert registry.call("DELETE", "/subjects/s/versions/2?permanent=true") == 2
    assert registry.call("DELETE", "/subjects/s") == [1]
    assert (registry.read("/subjects"), registry.read("/subjects?deleted=True")) == ([], ["s"])
    assert registry.call("DELETE", "/subjects/s?permanent=true") == [1]
    assert registry.register("s", FIRST) == 3


def test_references_and_metadata_are_served(registry):
    registry.register("part", record_schema("Part", a="int"))
    references, metadata = [{"name": "Part", "subject": "part", "version": 1}], {"properties": {"team": "x"}}
    whole = registry.register("whole", record_schema(part="Part"), references=references, metadata=metadata)
    assert registry.read("/subjects/part/versions/1/referencedby") == [whole]
    found = registry.read("/subjects/whole/metadata?key=team&value=x")
    assert (found["references"], found["metadata"]) == (references, metadata)
    resolved = json.loads(registry.read(f"/schemas/ids/{whole}?format=resolved")["schema"])
    assert resolved["fields"][0]["type"]["name"] == "Part"
    assert registry.refusal("GET", "/subjects/whole/metadata?key=team&value=y")[0] == 40403


def test_compatibility_gives_its_reasons_when_verbose(registry):
    registry.register("s", FIRST)
    path = "/compatibility/subjects/s/versions"
    assert registry.call("POST", f"{path}/latest", schema=SECOND) == {"is_compatible": True}
    verdict = registry.call("POST", f"{path}?verbose=true", schema=record_schema(total="int"))
    assert not verdict["is_compatible"]
    assert "total" in verdict["messages"][0]
    assert registry.call("POST", f"{path}/1?verbose=true", schema="{")["is_compatible"] is False
    assert registry.refusal("POST", f"{path}/1", json={"schema": "{"})[0] == 42201


def test_configs_and_modes_are_set_read_and_deleted(registry):
    assert registry.read("/config") == {"compatibilityLevel": "BACKWARD"}
    assert registry.call("PUT", "/config", compatibility="full") == {"compatibility": "FULL"}
    assert registry.read("/config/s?defaultToGlobal=true") == {"compatibilityLevel": "FULL"}
    registry.call("PUT", "/config/s", compatibility="NONE")
    assert [registry.register("s", each) for each in (FIRST, BREAKING)] == [1, 2]
    assert registry.call("DELETE", "/config/s") == {"compatibilityLevel": "NONE"}
    assert registry.call("PUT", "/config/other", alias="s") == {"alias": "s"}
    assert registry.read("/subjects/other/versions") == [1, 2]
    assert registry.refusal("PUT", "/mode", json={"mode": "IMPORT"})[0] == 42205
    assert registry.call("PUT", "/mode/s?force=true", mode="IMPORT") == registry.read("/mode/s") == {"mode": "IMPORT"}
    assert registry.register("s", SECOND, id=50, version=7) == registry.read("/subjects/s/versions/7")["id"] == 50
    assert registry.call("DELETE", "/mode/s") == {"mode": "IMPORT"}
    assert registry.read("/mode") == {"mode": "READWRITE"}


def test_a_context_is_named_by_the_path_or_the_subject(registry):
    registry.register("s", FIRST)
    assert registry.call("POST", "/contexts/.dev/subjects/s/versions", schema=BREAKING)["id"] == 1
    assert registry.read("/contexts") == [".", ".dev"]
    assert registry.read("/contexts/.dev/subjects") == [":.dev:s"]
    for path in ("/contexts/.dev/schemas/ids/1", "/schemas/ids/1?subject=:.dev:s", "/subjects/:.dev:s/versions/1"):
        assert registry.read(path)["schema"] == BREAKING
    registry.call("PUT", "/contexts/.dev/config", compatibility="NONE")
    assert registry.read("/config/:.dev:") != registry.read("/config")


def test_every_refusal_has_a_code_and_a_message(registry):
    registry.register("s", FIRST)
    versions = "/subjects/s/versions"
    for method, path, body, code in [
        ("GET", "/nothing", None, 404),
        ("PUT", "/subjects", None, 405),
        ("GET", "/subjects?limit=many", None, 400),
        ("GET", "/subjects/t/versions", None, 40401),
        ("GET", f"{versions}/2", None, 40402),
        ("GET", f"{versions}/0", None, 42202),
        ("GET", "/schemas/ids/x", None, 40403),
        ("GET", "/config/s", None, 40408),
        ("GET", "/mode/s", None, 40409),
        ("POST", versions, [], 400),
        ("POST", versions, {"schema": "\ud800"}, 400),
        ("POST", versions, {}, 42201),
        ("POST", versions, {"schema": FIRST, "schemaType": "XML"}, 42201),
        ("POST", versions, {"schema": FIRST, "references": [{}]}, 42201),
        ("POST", versions, {"schema": BREAKING}, 409),
        ("POST", versions, {"schema": " " * 1_000_001}, 42209),
        ("POST", versions, {"schema": " " * 2**23}, 413),
        ("PUT", "/config", {"compatibility": "SIDEWAYS"}, 42203),
        ("PUT", "/config", {"normalize": []}, 422),
        ("PUT", "/mode", {}, 42204),
    ]:
        assert registry.refusal(method, path, content=json.dumps(body))[0] == code, (method, path)
