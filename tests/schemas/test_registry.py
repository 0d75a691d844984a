"""Registration, deletion, modes and contexts, by example."""

import hashlib
import subprocess
import sys
from uuid import UUID

import pytest

from kbroker.schemas import queries
from kbroker.schemas.deletion import delete_subject, delete_version, protect_ids
from kbroker.schemas.limits import MAX_REFERENCES, MAX_SCHEMA_BYTES
from kbroker.schemas.lookup import schema_text
from kbroker.schemas.model import Config, Level, Mode, Reference, Schema
from kbroker.schemas.parser import Parser
from kbroker.schemas.records import Record
from kbroker.schemas.registration import check_compatibility, register
from kbroker.schemas.settings import (
    delete_config,
    delete_mode,
    get_config,
    get_mode,
    resolve_alias,
    set_config,
    set_mode,
)
from kbroker.schemas.work import NeedsWork, Work
from tests.schemas.registry import Registry, avro, json_schema, record, refused

ONE = avro(record(a="int"))
TWO = avro(record(a="int", b=("int", 0)))
BREAKING = avro(record(a="int", c="int"))
ADDRESS = avro(record("x.Address", city="string"))


def person(version=1):
    return avro(record("x.Person", home="Address"), ("x.Address", "address", version))


@pytest.fixture
def registry():
    return Registry()


def purge(registry, subject):
    registry.run(delete_subject, subject)
    return registry.run(delete_subject, subject, permanent=True)


def test_equal_schemas_share_an_id_and_registering_again_writes_nothing(registry):
    first = registry.register("s", ONE)
    assert registry.register("s", Schema(ONE.text.replace(" ", "\n"))) == first
    assert len(registry.log) == 1
    assert (registry.register("t", ONE).id, registry.register("s", TWO).id) == (1, 2)
    assert queries.subjects_with_id(registry.state, 1) == ["s", "t"]
    assert [each.version for each in queries.list_schemas(registry.state, latest_only=True)] == [2, 1]


def test_records_are_in_confluents_format(registry):
    registry.register("s", avro({"type": "string"}))
    registry.set_level("FULL")
    registry.run(set_mode, "s", Mode.READWRITE)
    registry.run(delete_subject, "s")
    assert [(each.key, each.value) for each in registry.log] == [
        (
            b'{"keytype":"SCHEMA","subject":"s","version":1,"magic":1}',
            rb'{"subject":"s","version":1,"id":1,"schema":"\"string\"","deleted":false}',
        ),
        (b'{"keytype":"CONFIG","magic":0}', b'{"compatibilityLevel":"FULL"}'),
        (b'{"keytype":"MODE","subject":"s","magic":0}', b'{"subject":"s","mode":"READWRITE"}'),
        (b'{"keytype":"DELETE_SUBJECT","subject":"s","magic":0}', b'{"subject":"s","version":1}'),
    ]


@pytest.mark.parametrize(
    ("level", "accepted"),
    [
        ("NONE", "drop add late_required late_drop"),
        ("BACKWARD", "drop late_required late_drop"),
        ("BACKWARD_TRANSITIVE", "drop late_drop"),
        ("FORWARD", "add late_required late_drop"),
        ("FORWARD_TRANSITIVE", "add late_required"),
        ("FULL", "late_required late_drop"),
        ("FULL_TRANSITIVE", ""),
    ],
)
def test_each_level_compares_in_its_direction_and_as_far_back(registry, level, accepted):
    registry.register("s", avro(record(kept="int", old="int")))
    registry.register("s", avro(record(kept="int", old=("int", 0), new=("int", 0))))
    registry.set_level(level, "s")
    changes = {
        "drop": record(old=("int", 0)),
        "add": record(kept="int", old="int", other="int"),
        "late_required": record(kept="int", old="int", new="int"),
        "late_drop": record(kept="int"),
    }
    passed = [name for name, each in changes.items() if not registry.ask(check_compatibility, "s", avro(each))]
    assert passed == accepted.split()


def test_an_incompatible_schema_is_refused_with_the_field(registry):
    registry.register("s", ONE)
    with refused(409, "incompatible with an earlier schema.*version 1: field 'c' has no default"):
        registry.register("s", BREAKING)
    with refused(409, "the reader is JSON, but the writer is AVRO"):
        registry.register("s", json_schema({}))
    assert registry.ask(check_compatibility, "unknown", BREAKING, "latest") == []
    with refused(40402):
        registry.ask(check_compatibility, "s", BREAKING, 2)
    registry.run(delete_version, "s", 1)
    assert registry.register("s", BREAKING).version == 2


def test_a_break_behind_a_reference_is_found(registry):
    registry.set_level("NONE", "address")
    registry.register("address", ADDRESS)
    registry.register("address", avro(record("x.Address", city="int")))
    registry.register("person", person(1))
    with refused(409, "field 'home.city'"):
        registry.register("person", person(2))


def test_deletion_is_soft_and_then_permanent(registry):
    registry.register("s", ONE)
    registry.register("s", TWO)
    registry.set_level("FULL", "s")
    with refused(40407):
        registry.run(delete_version, "s", 1, permanent=True)
    assert registry.run(delete_version, "s", "latest") == 2
    with refused(40406):
        registry.run(delete_version, "s", 2)
    with refused(40402, "Version .*not found"):
        queries.get_version(registry.state, "s", 2)
    with refused(40403, "Schema .*not found"):
        registry.lookup("s", TWO)
    assert registry.lookup("s", TWO, deleted=True).deleted
    with refused(40405):
        registry.run(delete_subject, "s", permanent=True)
    assert registry.run(delete_subject, "s") == [1]
    with refused(40404):
        registry.run(delete_subject, "s")
    assert (queries.list_subjects(registry.state), queries.list_subjects(registry.state, deleted_only=True)) == (
        [],
        ["s"],
    )
    assert queries.get_by_id(registry.state, 2).version == 2
    assert registry.run(delete_subject, "s", permanent=True) == [1, 2]
    with refused(40403):
        queries.get_by_id(registry.state, 2)
    with refused(40401, "Subject .*not found"):
        registry.run(delete_subject, "s")
    with refused(40408):
        get_config(registry.state, "s")


def test_a_soft_deleted_schema_comes_back_with_its_id_in_a_new_version(registry):
    registry.register("s", ONE)
    registry.run(delete_subject, "s")
    again = registry.register("s", ONE)
    assert (again.id, again.version) == (1, 2)
    assert queries.list_versions(registry.state, "s", deleted=True) == [again]


@pytest.mark.parametrize("subject", ["s", ":.other:s"])
def test_an_id_is_not_given_again_after_permanent_deletion_and_compaction(registry, subject):
    registry.register(subject, ONE)
    purge(registry, subject)
    assert registry.compacted().register(subject, TWO).id == 2


def test_a_second_deletion_of_a_subject_does_not_undo_the_first_after_compaction(registry):
    registry.run(set_mode, None, Mode.IMPORT)
    for number, schema in ((5, ONE), (2, TWO)):
        registry.register("s", schema, schema_id=number, version=number)
        registry.run(delete_subject, "s")
    assert queries.list_subjects(registry.compacted().state) == []


def test_an_id_that_an_outside_registry_removed_can_be_protected(registry):
    registry.register("s", ONE)
    assert protect_ids(registry.state) == []
    registry.append([Record(registry.log[0].key, None)])
    registry.append(protect_ids(registry.state))
    assert registry.compacted().register("s", TWO).id == 2


def test_references_are_pinned_followed_and_guarded(registry):
    with refused(42201, "does not exist"):
        registry.register("person", person())
    registry.register("address", ADDRESS)
    stored = registry.register("person", person(-1))
    assert stored.schema.references == (Reference("x.Address", "address", 1),)
    assert queries.referenced_by(registry.state, "address", 1) == [stored.id]
    inlined = registry.ask(schema_text, stored, "resolved")
    assert "city" in inlined
    assert registry.lookup("person", Schema(inlined)) == stored
    with refused(42206, "'person'"):
        registry.run(delete_subject, "address")
    registry.run(delete_subject, "person")
    registry.run(delete_subject, "address")
    with refused(42206, "permanently"):
        registry.run(delete_subject, "address", permanent=True)
    with refused(42201, "which is deleted"):
        registry.register("other", person())
    registry.register("address", ADDRESS)
    assert [each.version for each in queries.list_versions(registry.state, "address", deleted=True)] == [1, 2]


def test_normalize_ignores_the_order_of_properties(registry):
    first, second = json_schema({"type": "string", "title": "t"}), json_schema({"title": "t", "type": "string"})
    stored = registry.register("s", first)
    with refused(40403):
        registry.lookup("s", second)
    assert registry.lookup("s", second, normalize=True) == stored
    registry.run(set_config, None, Config(normalize=True))
    assert registry.register("t", first).schema.text == '{"title":"t","type":"string"}'


def test_import_keeps_ids_and_versions_and_skips_compatibility(registry):
    registry.register("s", ONE)
    with refused(42205, "not in IMPORT"):
        registry.register("s", TWO, schema_id=7)
    with refused(42207):
        registry.register("s", ONE, schema_id=7)
    with refused(42205, "force"):
        registry.run(set_mode, None, Mode.IMPORT)
    registry.run(set_mode, None, Mode.IMPORT, force=True)
    with refused(42205, "Give an id"):
        registry.register("s", TWO)
    imported = registry.register("s", BREAKING, schema_id=70, version=5)
    assert (imported.id, imported.version) == (70, 5)
    assert registry.register("s", BREAKING, schema_id=70, version=5) == imported
    with refused(42205, "another schema"):
        registry.register("t", TWO, schema_id=70)
    with refused(42205, "has the id 70"):
        registry.register("s", TWO, schema_id=71, version=5)
    registry.run(delete_mode)
    later = registry.register("s", TWO)
    assert (later.id, later.version) == (71, 6)


def test_read_only_bars_changes_but_not_a_repeated_registration(registry):
    stored = registry.register("s", ONE)
    registry.run(set_mode, None, Mode.READONLY)
    assert registry.register("s", ONE) == stored
    for change in (
        lambda: registry.register("s", TWO),
        lambda: registry.run(delete_subject, "s"),
        lambda: registry.run(delete_version, "s", 1),
        lambda: registry.set_level("NONE", "s"),
    ):
        with refused(42205, "read-only"):
            change()
    with refused(40409):
        get_mode(registry.state, "s")
    registry.run(set_mode, "s", Mode.READWRITE)
    assert registry.register("s", TWO).version == 2


def test_a_context_has_its_own_ids_references_and_config(registry):
    registry.register("s", TWO)
    address = registry.register(":.c:address", ADDRESS)
    registry.register(":.c:person", person())
    assert (address.id, registry.register(":.:address", ADDRESS).id) == (1, 2)
    state = registry.state
    assert state.contexts() == [".", ".c"]
    assert queries.get_by_id(state, 1, ":.c:") == address
    assert queries.get_by_id(state, 1, "unrelated").subject == "s"
    assert queries.ids_with_guid(state, address.guid) == [(".", 2), (".c", 1)]
    assert queries.list_subjects(state, "") == ["address", "s"]
    assert queries.list_subjects(state, ":*:add") == [":.c:address", "address"]
    registry.set_level("NONE", ":.c:")
    levels = [get_config(state, each, default_to_global=True).compatibility_level for each in (":.c:s", "s")]
    assert levels == [Level.NONE, Level.BACKWARD]
    assert registry.run(delete_config, ":.c:").compatibility_level is Level.NONE
    registry.run(set_config, ":.c:short", Config(alias="person"))
    assert resolve_alias(state, ":.c:short") == ":.c:person"


def test_one_text_in_two_formats_has_two_ids_and_two_guids(registry):
    document = {"type": "string", "note": "n"}
    first, second = registry.register("a", avro(document)), registry.register("j", json_schema(document))
    assert first.guid == str(UUID(hashlib.md5(first.schema.text.encode()).hexdigest()))
    assert first.schema.text == second.schema.text
    assert [queries.get_by_guid(registry.compacted().state, each.guid) for each in (first, second)] == [first, second]
    assert first.id != second.id == registry.register("k", json_schema(document)).id


def test_metadata_and_rules_count_carry_over_and_merge_with_the_config(registry):
    rules = {"domainRules": [{"name": "r", "kind": "CONDITION", "expr": "true", "doc": None}], "migrationRules": []}
    plain = registry.register("s", ONE)
    marked = registry.register("s", avro(record(a="int"), metadata={"properties": {"major": "1"}}, rule_set=rules))
    assert (marked.id, marked.version) == (2, 2)
    assert [registry.lookup("s", each.schema) for each in (plain, marked)] == [plain, marked]
    update = Config(override_metadata={"properties": {"owner": "me"}}, compatibility_group="major")
    registry.run(set_config, "s", update)
    later = registry.register("s", TWO)
    assert later.schema.metadata == {"properties": {"major": "1", "owner": "me"}}
    assert later.schema.rule_set == {
        "domainRules": [{"name": "r", "kind": "CONDITION", "expr": "true", "disabled": False}]
    }
    assert registry.register("s", TWO) == later
    registry.register("s", avro("string", metadata={"properties": {"major": "2"}}))
    assert queries.latest_with_metadata(registry.state, "s", {"major": "1"}) == later
    with refused(42201, "metadata"):
        registry.register("s", avro("string", metadata={"tags": 3}))


def test_a_topic_from_an_outside_registry_opens_and_its_deletions_last():
    key = b'{"subject":"s","version":1,"magic":1,"keytype":"SCHEMA"}'
    value = rb'{"subject":"s","version":1,"id":9,"schema":"{ \"type\": \"int\" }","references":null,"ts":5}'
    registry = Registry(
        [
            Record(b'{"keytype":"NOOP","magic":0}', None),
            Record(key, value),
            Record(b'{"keytype":"CONFIG","subject":null,"magic":0}', b'{"compatibilityLevel":"FULL"}'),
            Record(b'{"keytype":"CLEAR_SUBJECT","subject":"s","magic":0}', b'{"subject":"s"}'),
        ]
    )
    assert "malformed" in registry.state.apply(b"not json", b"{}")
    assert "`id`" in registry.state.apply(key, b'{"version":1}')
    assert get_config(registry.state).compatibility_level is Level.FULL
    assert registry.register("s", avro("int")).id == 9
    purge(registry, "s")
    registry.run(delete_config)
    reopened = registry.compacted()
    assert (queries.list_subjects(reopened.state, deleted=True), reopened.state.configs) == ([], {})


def test_bad_names_and_sizes_are_refused(registry):
    for subject in ("", ":.c:", "a\n", "__GLOBAL", "x" * 1001):
        with refused(42208):
            registry.register(subject, ONE)
    for version in ("a", "0", "-2", 2**31):
        with refused(42202, "The specified version .*is not a valid version id"):
            queries.get_version(registry.state, "s", version)
    with refused(42203):
        Level.parse("sideways")
    with refused(42204):
        Mode.parse("sideways")
    with refused(42209):
        registry.register("s", Schema(" " * MAX_SCHEMA_BYTES + '"int"'))
    with refused(42209):
        registry.register("s", avro("int", metadata={"properties": {"a": "x" * 2 * MAX_SCHEMA_BYTES}}))
    with refused(42209):
        registry.run(set_config, "s", Config(alias="x" * 2 * MAX_SCHEMA_BYTES))
    for deep in ("[" * 101 + "]" * 101, "[" * 100_000):
        with refused(42201, "nested more than 100"):
            registry.register("s", Schema(deep))
    with refused(42201, "surrogate"):
        registry.register("s", avro({"type": "int", "note": "\ud800"}))
    registry.register("base", avro("int"))
    registry.register("wide", avro("int", *((f"n{n}", "base", 1) for n in range(MAX_REFERENCES))))
    with refused(42201, "counting theirs too"):
        registry.register("s", avro("int", ("wide", "wide", 1)))


def test_slow_work_is_handed_out_and_a_change_meanwhile_is_seen(registry):
    registry.register("s", ONE)
    work = Work(Parser())

    def finish_work():
        rounds = 0
        while True:
            try:
                return rounds, register(registry.state, work, "s", TWO)
            except NeedsWork as needed:
                needed.run()
                rounds += 1

    rounds, step = finish_work()
    assert rounds > 0
    assert step.result.version == 2
    registry.register("s", avro(record(a="int", b=("string", ""))))
    with refused(409, "field 'b'"):
        finish_work()


def test_registration_and_lookup_run_as_many_lines_among_many_subjects_as_among_few():
    def lines_run(subject_count):
        registry, lines = Registry(), []
        for n in range(subject_count):
            registry.register(f"s{n}", ONE if n % 2 else avro(record(f"R{n}")))
        registry.register("warm", TWO)

        def trace(frame, event, argument):
            lines.append(event)
            return trace if "kbroker" in frame.f_code.co_filename else None

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            for schema in (ONE, TWO):
                queries.get_by_id(registry.state, registry.register("new", schema).id)
                registry.lookup("new", schema)
        finally:
            sys.settrace(previous)
        return lines.count("line")

    assert 0 < lines_run(10) == lines_run(500)


def test_nothing_is_imported_early_and_protobuf_says_what_to_install():
    program = """
import sys, kbroker.cli, kbroker.server, kbroker.testing
assert "kbroker.schemas" not in sys.modules
from kbroker.schemas import coding, deletion, model, parser, registration
assert not {"avro", "jsonschema", "google.protobuf"} & set(sys.modules)
sys.modules["google.protobuf"] = None
parser.Parser().parse(parser.Source(model.SchemaType.PROTOBUF, "message M {}"))
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert finished.stderr.endswith("Run: pip install 'kbroker[protobuf]'\n")
