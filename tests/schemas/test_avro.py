import json

import pytest

from tests.schemas.registry import parse, record, refused


def enum(*symbols, **others):
    return {"type": "enum", "name": "E", "symbols": list(symbols)} | others


def test_the_print_is_javas_and_the_normal_form_sorts_properties():
    inner = {"symbols": ["A"], "namespace": "x", "name": "E", "type": "enum"}
    fields = [{"default": "", "type": {"type": "string"}, "name": "s"}, {"name": "e", "type": inner}]
    fields.append({"name": "again", "type": {"type": "x.E"}})
    parsed = parse("AVRO", {"aliases": ["x.Old"], "z": 1, "a": 2, "fields": fields, "name": "x.R", "type": "record"})
    assert parsed.canonical == (
        '{"type":"record","name":"R","namespace":"x","fields":[{"name":"s","type":"string","default":""},'
        '{"name":"e","type":{"type":"enum","name":"E","symbols":["A"]}},{"name":"again","type":"E"}],'
        '"z":1,"a":2,"aliases":["Old"]}'
    )
    assert parsed.normalized == parsed.canonical.replace('"z":1,"a":2', '"a":2,"z":1')


def test_references_are_printed_by_name():
    imports = [("a", record("my-app.A", n="int")), ("b", record("my-app.B", a="A"))]
    parsed = parse("AVRO", ["my-app.B", "my-app.A"], imports)
    assert parsed.canonical == '["my-app.B","my-app.A"]'
    assert json.loads(parsed.standalone(normalize=False))[0]["fields"][0]["type"]["fields"][0]["name"] == "n"


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (3, "not a type"),
        (record(a="Missing"), '"Missing" is not defined'),
        (record(**{"a-b": "int"}), "cannot name a field"),
        (record(a=record()), "defined twice"),
        (["int", {"type": "int", "logicalType": "date"}], "'int' twice"),
        (["int", ["long"]], "another union"),
        ({"type": "array"}, "items"),
        ({"type": "fixed", "name": "F", "size": "2"}, "size"),
        (enum("A", default="B"), "not one of its symbols"),
    ],
)
def test_an_invalid_schema_is_refused_with_its_fault(schema, reason):
    with refused(42201, reason):
        parse("AVRO", schema)


def test_defaults_are_checked_only_strictly():
    parse(
        "AVRO", record(a=(["null", "int"], 1), b=("bytes", "\xff"), c=(record("I", n=("int", 1)), {}))
    ).check_strictly()
    parsed = parse("AVRO", record(a=("string", None)))
    with refused(42201, "field 'a'"):
        parsed.check_strictly()


@pytest.mark.parametrize(
    ("reader", "writer", "reason"),
    [
        (record(a="long"), record(a="int"), None),
        (record(a="int"), record(a="long"), "field 'a' is int in the reader"),
        (record("x.New") | {"aliases": ["Old"]}, record("x.Old") | {"type": "error"}, None),
        (record("New"), record("Old"), "no alias for Old"),
        (record(a="int"), record(a=["null", "int"]), "the writer's null"),
        (record(a=["null", record("I", n="int")]), record(a=["null", record("I")]), "field 'a.n' has no default"),
        (
            record(a={"type": "array", "items": enum("A")}),
            record(a={"type": "array", "items": enum("A", "B")}),
            "'a[]'",
        ),
        (enum("A", default="A"), enum("A", "B"), None),
        (record(next=["null", "R"], n="int"), record(next=["null", "R"]), "field 'n'"),
    ],
)
def test_a_reason_names_the_field(reader, writer, reason):
    reasons = parse("AVRO", reader).cannot_read(parse("AVRO", writer))
    assert [reason in each for each in reasons] == ([True] if reason else [])


def test_a_fault_in_a_type_that_is_used_a_billion_times_is_reported_once():
    def doubling(leaf):
        types = [record("T0", n=leaf)] + [record(f"T{n}", a=f"T{n - 1}", b=f"T{n - 1}") for n in range(1, 31)]
        return parse("AVRO", types)

    assert len(doubling("int").cannot_read(doubling("string"))) == 1
