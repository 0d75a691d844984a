"""`kbroker schemas`, `produce --subject` and `consume --decode`."""

import json
import re
import subprocess
import sys
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from kbroker.client.connecting.security import ClientSecurity
from kbroker.config import Entry
from kbroker.config.settings.tls import LOCAL_CA_FILE
from tests.cli.running import serving

ORDER = {"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}]}
PROTO = 'syntax = "proto3";\n// Orders\nmessage First { string a = 1; }\nmessage Order { int32 id = 1; }\n'
JSON_SCHEMA = json.dumps({"type": "object", "properties": {"id": {"type": "integer"}}})


@pytest.fixture
def kbroker(kafka_broker, commands_at, monkeypatch):
    monkeypatch.setenv("KBROKER_REGISTRY_URL", kafka_broker.schema_registry_url)
    return commands_at(kafka_broker.bootstrap_servers)


def register(kbroker, subject, schema, *flags):
    text = schema if isinstance(schema, str | bytes) else json.dumps(schema)
    return json.loads(kbroker("schemas", "register", subject, "-", "--json", *flags, input=text))


def test_a_subject_is_registered_checked_shown_and_deleted(kbroker, kafka_broker):
    wider = ORDER | {"fields": [*ORDER["fields"], {"name": "note", "type": "string"}]}
    assert kbroker("schemas", "check", "a/b", "-", input=json.dumps(ORDER)).startswith("The AVRO schema is compatible")
    assert register(kbroker, "a/b", ORDER) == {"subject": "a/b", "version": 1, "id": 1, "type": "AVRO"}
    assert SchemaRegistryClient({"url": kafka_broker.schema_registry_url}).get_subjects() == ["a/b"]
    refused = kbroker.attempt("schemas", "check", "a/b", "-", input=json.dumps(wider))
    assert (refused.exit_code, "note" in refused.stdout) == (1, True)
    assert "note" in kbroker.error("schemas", "register", "a/b", "-", input=json.dumps(wider))
    wider["fields"][1]["default"] = ""
    assert register(kbroker, "a/b", wider)["version"] == 2
    assert kbroker.rows("schemas", "list")[1:] == [["a/b", "2", "2", "AVRO"]]
    assert kbroker.json("schemas", "show", "a/b")["versions"] == [1, 2]
    assert json.loads(kbroker("schemas", "show", "a/b", "--version", 1)) == ORDER
    assert kbroker.json("schemas", "delete", "a/b", "--version", 2)["versions"] == [2]
    kbroker("schemas", "delete", "a/b")
    assert kbroker("schemas", "list", "-q") == ""
    assert json.loads(kbroker("schemas", "show", "--id", 1)) == ORDER
    kbroker("schemas", "delete", "a/b", "--permanent")
    assert "not found" in kbroker.error("schemas", "show", "--id", 1)


@pytest.mark.parametrize(
    ("kind", "text", "flags"),
    [("AVRO", json.dumps(ORDER, indent=1), []), ("JSON", JSON_SCHEMA, []), ("PROTOBUF", PROTO, ["--message", "Order"])],
    ids=["avro", "json", "protobuf"],
)
def test_each_type_is_read_as_editors_save_it_and_codes_records(kbroker, kafka_broker, kind, text, flags):
    clean = register(kbroker, "t-value", text)
    assert clean["type"] == kind
    for encoding in "utf-8-sig", "utf-16":
        assert register(kbroker, "t-value", text.replace("\n", "\r\n").encode(encoding)) == clean
    assert register(kbroker, "t-value", kbroker("schemas", "show", "t-value")) == clean
    error = kbroker.error("produce", "t", "--subject", "t-value", *flags, input='{"id": 7}\n{"id": "x"}\n')
    assert re.search("line 2: cannot encode with version 1 .* 1 record was written", error)
    assert list(map(kafka_broker.decode, kafka_broker.records("t"))) == [{"id": 7}]
    assert kbroker("consume", "t", "--decode") == '{"id":7}\n'
    assert kbroker.attempt("consume", "t").stdout_bytes == kafka_broker.records("t")[0].value + b"\n"


def test_what_does_not_decode_stops_nothing_and_is_copied_as_it_is(kbroker, kafka_broker):
    register(kbroker, "order", ORDER)
    register(kbroker, "orders", {"type": "array", "items": "Order"}, "-r", "Order=order:1")
    register(kbroker, "name", '"string"')
    good = kafka_broker.encode("orders", [{"id": 1}])
    for value in b"plain", b"\0\0\0\0\x63\xff", good[:-2], None:
        kafka_broker.produce("t", value, key=b"k")
    kafka_broker.produce("t", good, key=kafka_broker.encode("name", "ann"))
    plain, unknown, cut, tombstone, last = kbroker.records("t", "--decode")
    assert (plain["key"], plain["value"], plain["value_error"]) == ("k", "plain", "it carries no schema id")
    assert (unknown["value_base64"], "99" in unknown["value_error"]) == ("AAAAAGP/", True)
    assert ("value_error" in cut, "value_error" in tombstone) == (True, False)
    assert (last["key"], last["value"], last["value_schema_id"]) == ("ann", [{"id": 1}], 2)
    assert "plain (not decoded: it carries no schema id)" in kbroker("consume", "t", "--decode", "--table")
    assert json.loads(kbroker("consume", "t", "--decode", "-n", 1)).keys() == {"value", "value_error"}

    lines = kbroker("consume", "t", "--decode", "--json")
    copy = "produce", "copy", "--json", "--subject", "orders"
    assert "pass --key-subject" in kbroker.error(*copy, input=lines.splitlines()[-1])
    kbroker(*copy, "--key-subject", "name", input=lines)
    assert [each.value for each in kafka_broker.records("copy")] == [each.value for each in kafka_broker.records("t")]
    assert kafka_broker.records("copy")[-1].key == kafka_broker.records("t")[-1].key


def test_controls_in_schemas_and_records_stay_text(kbroker):
    text = "\x1b[2J\x9b\u202e"
    register(kbroker, "s", {"type": "string", "note": text})
    kbroker("produce", "t", "--subject", "s", input=json.dumps(text))
    shown = [kbroker("consume", "t", "--decode", form) for form in ("--values", "--table", "--json")]
    assert json.loads(shown[0]) == text
    assert "".join([*shown, kbroker("schemas", "show", "s")]).replace("\n", "").isprintable()


def test_mistakes_are_named_before_anything_is_written(kbroker, kafka_broker):
    assert "'nope' not found" in kbroker.error("produce", "t", "--subject", "nope", input="1")
    assert kbroker("topics", "list", "-q") == ""
    assert "is empty" in kbroker.error("schemas", "register", "s", "-", input="\ufeff\r\n")
    assert "not UTF-8" in kbroker.error("schemas", "register", "s", "-", input=b'"\xe9"')
    assert "without --decode" in kbroker.error("consume", "t", "--registry-url", kafka_broker.schema_registry_url)
    for url in "ftp://ann:sesame@localhost", "http://ann:sesame/x@localhost", "http://ann:sesame@[":
        error = kbroker.error("schemas", "list", "--registry-url", url)
        assert ("must be like" in error, "sesame" in error) == (True, False)


def test_a_broker_without_a_registry_says_how_to_get_one(kafka_broker, commands_at):
    assert "kbroker --registry" in commands_at(kafka_broker.bootstrap_servers).error("schemas", "list")


def test_the_registry_of_a_tests_broker_is_found_once_it_has_started(kafka_broker, commands_at):
    assert kafka_broker.schema_registry_url
    register(commands_at(kafka_broker.bootstrap_servers), "names-value", '"string"')
    assert kafka_broker.encode("names-value", "Ada").endswith(b"Ada")


def test_the_brokers_own_registry_is_found_and_gets_the_same_login(commands_at, tmp_path, monkeypatch):
    flags = "--data-dir", str(tmp_path / "data"), "--no-console", "--registry-port", "0", "--tls"
    with serving(*flags, "--user", "ann:sesame", cwd=tmp_path) as broker:
        (tmp_path / "client").write_text(
            "security.protocol=SASL_SSL\nssl.truststore.type=PEM\n"
            f"ssl.truststore.location={tmp_path / 'data' / LOCAL_CA_FILE}\n"
            "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
            'username="ann" password="sesame";\n'
        )
        monkeypatch.setenv("KBROKER_COMMAND_CONFIG", str(tmp_path / "client"))
        kbroker = commands_at(broker.address)
        register(kbroker, "s", ORDER)
        kbroker("produce", "t", "--subject", "s", input='{"id": 7}')
        assert kbroker.values("t", "--decode") == [{"id": 7}]

        monkeypatch.setenv("KBROKER_CONSOLE_TOKEN", "mistaken")
        error = kbroker.error("consume", "t", "--decode")
        assert "mistaken" not in error
        place = re.search(r"at (\S+) refused the login", error)[1]
        assert "needs a login" in kbroker.error("schemas", "list", "--registry-url", f"https://{place}")
        assert kbroker("schemas", "list", "-q", "--registry-url", f"https://ann:sesame@{place}") == "s\n"


def test_help_loads_nothing_of_the_registry():
    script = "import sys; from kbroker.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "kbroker.cli.commands.schemas" in printed
    assert not re.search(r"kbroker\.(schemas|client\.registry)", printed)


def test_a_guid_in_a_header_decodes_and_is_dropped_when_the_value_is_encoded_again(kbroker, kafka_broker):
    register(kbroker, "s", ORDER)
    guid = SchemaRegistryClient({"url": kafka_broker.schema_registry_url}).get_latest_version("s").guid
    kafka_broker.produce("t", b"\x0e", headers=[("__value_schema_id", b"\x01" + UUID(guid).bytes)])
    kbroker("produce", "copy", "--json", "--subject", "s", input=kbroker("consume", "t", "--decode", "--json"))
    [copy] = kbroker.records("copy", "--decode")
    assert (copy["value"], copy["headers"]) == ({"id": 7}, [])


def test_a_scram_password_does_not_cross_the_network_in_the_clear():
    login = 'org.apache.kafka.common.security.scram.ScramLoginModule required username="a" password="b";'
    settings = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-256", "sasl.jaas.config": login}
    security = ClientSecurity(Entry(name, value, "test") for name, value in settings.items())
    assert security.http_login("http://kafka:8081") is None
    assert security.http_login("https://kafka:8081") == security.http_login("http://localhost:8081") == ("a", "b")


def copy_decoded(kbroker, kafka_broker, values):
    """The values of the copy."""
    for value in values:
        kafka_broker.produce("t", value)
    kbroker("produce", "copy", "--json", "--subject", "s", input=kbroker("consume", "t", "--decode", "--json"))
    return [each.value for each in kafka_broker.records("copy")]


def test_a_copy_keeps_the_branch_of_an_avro_union(kbroker, kafka_broker):
    register(kbroker, "s", ["null", "double", ORDER, ORDER | {"name": "Refund"}, "string", "bytes"])
    given = [{"id": 1}, {"Refund": {"id": 1}}, "NaN", {"double": "NaN"}, {"bytes": "\xfe"}, 0.5]
    values = [kafka_broker.encode("s", each) for each in given]
    assert copy_decoded(kbroker, kafka_broker, values) == values
    assert kbroker.values("t", "--decode") == given


def test_a_copy_keeps_the_protobuf_message(kbroker, kafka_broker):
    register(kbroker, "s", 'syntax = "proto3"; message Made { int32 id = 1; } message Gone { int32 id = 1; }')
    values = [kafka_broker.encode("s", {"id": 1}, message=name) for name in ("Made", "Gone")]
    assert copy_decoded(kbroker, kafka_broker, values) == values
    assert [each.get("value_message") for each in kbroker.records("t", "--decode")] == [None, "Gone"]

    lines = kbroker("consume", "t", "--decode", "--json")
    kbroker("produce", "made", "--json", "--subject", "s", "--message", "Made", input=lines)
    assert [each.value for each in kafka_broker.records("made")] == [values[0]] * 2


def test_a_key_that_is_a_small_long_is_plain(kbroker, kafka_broker):
    kafka_broker.produce("t", None, key=(7).to_bytes(8))
    assert kbroker.records("t", "--decode") == kbroker.records("t")


def test_a_key_field_is_encoded_and_filters_see_what_is_decoded(kbroker):
    register(kbroker, "t-key", '"string"')
    register(kbroker, "t-value", ORDER | {"fields": [*ORDER["fields"], {"name": "by", "type": "string"}]})
    flags = "--subject", "t-value", "--key-subject", "t-key", "--key-field", "by"
    kbroker("produce", "t", *flags, input='{"id": 1234, "by": "ann"}\n{"id": 5, "by": "bob"}')
    assert kbroker.values("t", "--decode", "--contains", "1234") == [{"id": 1234, "by": "ann"}]
    assert kbroker.values("t", "--decode", "--key", "bob") == [{"id": 5, "by": "bob"}]
