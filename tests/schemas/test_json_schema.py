import itertools
import random

import pytest
from jsonschema import Draft7Validator

from tests.schemas.registry import parse, refused

STRING, INTEGER, NUMBER = ({"type": name} for name in ("string", "integer", "number"))
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def opened(**properties):
    return {"type": "object", "properties": properties}


def closed(**properties):
    return opened(**properties) | {"additionalProperties": False}


def tree(leaf):
    return {"definitions": {"n": closed(v=leaf, next={"$ref": "#/definitions/n"})}, "$ref": "#/definitions/n"}


@pytest.mark.parametrize(
    ("wide", "narrow", "reason"),
    [
        (opened(a=NUMBER), opened(a=INTEGER), "property 'a' must be integer"),
        (opened(a=STRING), opened(a=STRING, b=STRING), "property 'b' is only in the reader"),
        (closed(a=STRING, b=STRING), closed(a=STRING), "property 'b' is not allowed"),
        (opened(a=STRING), opened(a=STRING) | {"required": ["a"]}, "property 'a' is required"),
        (opened(), closed(), "property '*'"),
        ({"enum": ["a", "b"]}, {"const": "a"}, 'can be "b"'),
        (STRING | {"maxLength": 3}, STRING | {"maxLength": 2}, "maxLength"),
        (STRING, STRING | {"pattern": r"\p{L}"}, "pattern"),
        (NUMBER | {"minimum": 1}, DRAFT_4 | NUMBER | {"minimum": 1, "exclusiveMinimum": True}, "minimum"),
        (NUMBER | {"multipleOf": 0.1}, NUMBER | {"multipleOf": 0.3}, "multipleOf"),
        ({"items": NUMBER}, {"items": INTEGER}, "'[]'"),
        (DRAFT_2020 | {"prefixItems": [NUMBER]}, {"items": [INTEGER]}, "'[0]'"),
        ({"oneOf": [STRING, NUMBER, {"type": "null"}]}, {"type": ["string", "number"]}, "null"),
        ({"oneOf": [{"type": "null"}, opened(a=NUMBER)]}, {"oneOf": [{"type": "null"}, opened(a=INTEGER)]}, "'a'"),
        ({"allOf": [STRING]}, {"allOf": [STRING, {"minLength": 1}]}, "minLength"),
        ({"not": INTEGER}, {"not": NUMBER}, "'not'"),
        ({"if": STRING, "then": {}}, {"if": STRING, "then": {"minLength": 1}}, "'if'"),
        (opened(), opened() | {"dependencies": {"a": ["b"]}}, "property 'a' has dependencies"),
        (closed() | {"patternProperties": {"^x": NUMBER}}, closed(x1=NUMBER), "property '*'"),
        (DRAFT_2020 | opened(), DRAFT_2020 | opened() | {"unevaluatedProperties": False}, "property '*'"),
        (tree(NUMBER), tree(INTEGER), "property 'v'"),
    ],
)
def test_widening_is_compatible_and_narrowing_is_not(wide, narrow, reason):
    wide, narrow = parse("JSON", wide), parse("JSON", narrow)
    assert wide.cannot_read(narrow) == wide.cannot_read(wide) == narrow.cannot_read(narrow) == []
    assert reason in narrow.cannot_read(wide)[0]


def test_a_property_with_a_default_may_become_required():
    old = closed(a=STRING | {"default": ""})
    assert parse("JSON", old | {"required": ["a"]}).cannot_read(parse("JSON", old)) == []


@pytest.mark.parametrize("root", [{}, {"$id": "https://shop.invalid/order.json"}])
def test_a_ref_leads_to_a_reference_and_a_break_there_is_found(root):
    def order(leaf):
        imports = [("leaf.json", leaf), ("item.json", {"definitions": {"i": opened(n={"$ref": "leaf.json"})}})]
        return parse("JSON", root | opened(item={"$ref": "item.json#/definitions/i"}), imports)

    assert order(NUMBER).cannot_read(order(INTEGER)) == []
    assert "property 'item.n'" in order(INTEGER).cannot_read(order(NUMBER))[0]
    with pytest.raises(ValueError, match=r"\$.item.n"):
        order(INTEGER).encode({"item": {"n": 1.5}})


def test_a_ref_is_not_fetched(tmp_path):
    (tmp_path / "there.json").write_text("{}")
    with refused(42201, "Nothing is fetched"):
        parse("JSON", opened(a={"$ref": (tmp_path / "there.json").as_uri()}))


@pytest.mark.parametrize(
    "schema",
    [
        [],
        {"type": "text"},
        {"required": "a"},
        {"$ref": "#/x"},
        {"$ref": "#/x", "x": 1},
        {"$ref": "#/x", "x": {"allOf": 1}},
    ],
)
def test_an_invalid_schema_is_refused(schema):
    with refused(42201):
        parse("JSON", schema)


def test_a_schema_at_the_limit_of_nesting_is_compared():
    deep = STRING
    for _ in range(49):
        deep = opened(a=deep)
    assert parse("JSON", deep).cannot_read(parse("JSON", deep)) == []


def test_hundreds_of_definitions_that_refer_to_each_other_are_compared():
    def linked(leaf):
        def ref(n):
            return {"oneOf": [{"type": "null"}, {"$ref": f"#/definitions/d{n % 200}"}]}

        definitions = {f"d{n}": closed(next=ref(n + 1), far=ref(n * 7)) for n in range(200)}
        definitions["d199"]["properties"]["leaf"] = leaf
        return parse("JSON", {"$ref": "#/definitions/d0", "definitions": definitions})

    assert linked(NUMBER).cannot_read(linked(INTEGER)) == []
    assert ".leaf' must be integer" in linked(INTEGER).cannot_read(linked(NUMBER))[0]


def test_a_choice_of_hundreds_may_change_in_every_branch():
    def events(kind):
        fields = {name: dict(kind) for name in "abcdefghijk"}
        return parse("JSON", {"oneOf": [closed(event={"const": n}, **fields) for n in range(200)]})

    assert events(NUMBER).cannot_read(events(INTEGER)) == []


def test_unchanged_conditions_do_not_stand_in_the_way():
    conditions = {"allOf": [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(20)]}
    assert parse("JSON", conditions | opened(a=NUMBER)).cannot_read(parse("JSON", conditions | opened(a=INTEGER))) == []


def test_a_pattern_that_would_backtrack_for_years_is_checked_at_once():
    with pytest.raises(ValueError, match="does not match"):
        parse("JSON", DRAFT_2020 | {"pattern": "^(a+)+$"}).encode("a" * 100 + "!")


def random_schema(rng, depth=2):
    def inner():
        return random_schema(rng, depth - 1)

    makers = {
        "type": lambda: rng.sample(["null", "string", "integer", "number", "object", "array"], rng.randint(1, 2)),
        "enum": lambda: rng.sample([None, 1, 1.5, "a", "ab"], 2),
        "maximum": lambda: rng.randint(0, 2),
        "exclusiveMinimum": lambda: rng.randint(0, 2),
        "minLength": lambda: rng.randint(0, 2),
        "maxItems": lambda: rng.randint(0, 2),
        "required": lambda: [rng.choice("ab")],
    }
    if depth:
        makers |= dict.fromkeys(["additionalProperties", "not", "contains"], inner)
        makers |= dict.fromkeys(["anyOf", "allOf"], lambda: [inner(), inner()])
        makers |= dict.fromkeys(
            ["properties", "patternProperties", "dependencies"], lambda: {rng.choice("ab"): inner()}
        )
        makers["items"] = lambda: rng.choice([inner(), [inner()]])
    return {key: makers[key]() for key in rng.sample(sorted(makers), rng.randint(1, 3))}


def test_a_compatible_reader_accepts_each_value_that_the_writer_does():
    rng = random.Random(1)
    scalars = [None, 0, 1, 1.5, 2, 3, "", "a", "ab"]
    values = [*scalars, [], {}, *([each] for each in scalars), *([1, each] for each in scalars)]
    values += [{name: each} for name in ("a", "b", "ab", "c") for each in scalars] + [{"a": 1, "b": "a"}]
    schemas = [random_schema(rng) for _ in range(20)]
    schemas += [rng.choice(schemas) | random_schema(rng, 1) for _ in range(20)]

    def accepted_by(validator):
        return {n for n, value in enumerate(values) if validator.is_valid(value)}

    judged = [(each, parse("JSON", each), accepted_by(Draft7Validator(each))) for each in schemas]
    compatible = 0
    for (new, reader, accepted), (old, writer, written) in itertools.product(judged, repeat=2):
        if reader.cannot_read(writer):
            assert new != old
        else:
            assert written <= accepted, (new, old)
            compatible += new != old
    assert compatible > 20
