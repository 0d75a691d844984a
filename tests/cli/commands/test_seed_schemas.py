import re
from base64 import b64decode
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

from kbroker.cli.rendering.terminal import BadInput, Failure
from kbroker.cli.serve.seed import apply_seed, read_seed
from kbroker.config import BrokerConfig
from tests.support.processes import BrokerProcess
from tests.support.registry import RegistryClient, record_schema, url_of

MANUAL = (Path(__file__).parents[3] / "docs" / "schema-registry.md").read_text()
SEED = re.search(r"```toml\n(.*?)```", MANUAL, re.S)[1]
ORDER = {"id": 7, "total": {"cents": 250}}
OTHER_TYPES = """
[[schemas]]
subject = "k"
type = "json"
schema = '{"type": "string"}'

[[schemas]]
subject = "v"
schema_file = "v.proto"

[[topics]]
name = "events"
key_subject = "k"
value_subject = "v"
value_message = "Second"
records_file = "events.jsonl"
"""


@pytest.fixture
def seed_file(tmp_path):
    (tmp_path / "order.avsc").write_text(record_schema("Order", id="int", total="Money"))
    (tmp_path / "seed.toml").write_text(SEED)
    return tmp_path / "seed.toml"


@pytest.fixture
def registry(kafka_broker):
    with RegistryClient(kafka_broker.schema_registry_url) as client:
        yield client


def sow(broker, path):
    seed = read_seed(path, BrokerConfig([]), has_registry=True)
    broker._host.run(lambda cluster: apply_seed(seed, cluster))


def has_orders(broker):
    return broker._host.call(lambda cluster: cluster.topics.find("orders") is not None)


@pytest.mark.parametrize("brokers", ["1", pytest.param("3", marks=pytest.mark.full)])
def test_the_manuals_seed_is_read_by_confluents_client_and_is_applied_once(commands_at, seed_file, tmp_path, brokers):
    for _ in range(2):
        flags = ["--brokers", brokers, "--registry-port", "0", "--seed", str(seed_file)]
        with (
            BrokerProcess(tmp_path / "data", arguments=flags) as broker,
            SchemaRegistryClient({"url": url_of(broker)}) as client,
        ):
            kbroker = commands_at(broker.address)
            assert len(kbroker.records("_schemas")) == 2
            [record] = kbroker.records("orders")
            assert record["key"] == "ann"
            assert AvroDeserializer(client)(b64decode(record["value_base64"])) == ORDER


def test_without_the_registry_the_start_names_the_flag(seed_file):
    with pytest.raises(BadInput, match="has schemas, but the Schema Registry is off; pass --registry"):
        read_seed(seed_file, BrokerConfig([]))


def test_records_and_references_get_the_numbers_that_a_used_registry_gives(kafka_broker, registry, seed_file):
    registry.register("money", record_schema("Money", cents="int"))
    sow(kafka_broker, seed_file)
    [record] = kafka_broker.records("orders")
    assert (record.value[:5], kafka_broker.decode(record)) == (b"\0\0\0\0\3", ORDER)
    assert registry.read("/schemas/ids/3")["references"] == [{"name": "Money", "subject": "money", "version": 2}]


def test_protobuf_and_json_schema_from_a_file_of_records(kafka_broker, seed_file, tmp_path):
    (tmp_path / "v.proto").write_text('syntax = "proto3"; message First {} message Second { int32 n = 1; }')
    lines = '{"key": "a", "value": {"n": 1}}', '{"key": "a"}', '{"value_base64": "/w=="}'
    (tmp_path / "events.jsonl").write_text("\n".join(lines))
    seed_file.write_text(OTHER_TYPES)
    sow(kafka_broker, seed_file)
    first, tombstone, raw = kafka_broker.records("events")
    assert (kafka_broker.decode(first, key=True), kafka_broker.decode(first)) == ("a", {"n": 1})
    assert (tombstone.key, tombstone.value, raw.key, raw.value) == (first.key, None, None, b"\xff")


def test_an_incompatible_schema_changes_nothing(kafka_broker, registry, seed_file):
    registry.register("orders-value", record_schema("Order", id="int"))
    with pytest.raises(BadInput, match=r"seed.toml, schema 2 \('orders-value'\): .*incompatible.*total"):
        sow(kafka_broker, seed_file)
    assert registry.read("/subjects") == ["orders-value"]
    assert not has_orders(kafka_broker)


def test_a_topic_that_cannot_be_created_registers_nothing(kafka_broker, registry, seed_file):
    kafka_broker.create_topic("a.b")
    seed_file.write_text(SEED + '[[topics]]\nname = "a_b"')
    with pytest.raises(BadInput, match="topic 'a_b'"):
        sow(kafka_broker, seed_file)
    assert registry.read("/subjects") == []


def test_schemas_that_cannot_be_stored_leave_no_topic(kafka_broker, seed_file):
    kafka_broker.create_topic("_schemas")
    with pytest.raises(Failure, match=r"cleanup\.policy=compact"):
        sow(kafka_broker, seed_file)
    assert not has_orders(kafka_broker)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("250", '"many"', r"seed.toml, topic 'orders': record 1: cannot encode its value .*total\.cents"),
        ('"long"', '"lung"', r"seed.toml, schema 1 \('money'\): Invalid schema: .*lung"),
        ("schema_file", "file", "schema 2 .*unknown field `file`; a schema has subject,"),
        ("order.avsc", "missing.avsc", "schema_file: cannot read .*missing.avsc"),
        ("schema_file", "schema = ''\nschema_file", "give either schema or schema_file"),
        ("schema_file", "type = 'xml'\nschema_file", "type is one of AVRO, JSON, PROTOBUF, and not 'xml'"),
        ('= "money" }', '= "cash" }', "the reference 'Money' is to subject 'cash'; put its"),
        ('{ "Money" =', "{ shop.Money =", "with the quotes"),
        ('value_subject = "orders-value"', 'value_subject = "x"', "the file has no schema of subject 'x'"),
        ("value_subject", "value_message", "value_message needs value_subject"),
        ('name = "orders"', 'name = "_schemas"', "the Schema Registry writes this topic"),
    ],
)
def test_a_bad_file_names_the_place(seed_file, old, new, message):
    seed_file.write_text(SEED.replace(old, new))
    with pytest.raises(BadInput, match=message):
        read_seed(seed_file, BrokerConfig([]), has_registry=True)


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("s.json", record_schema(id="int"), "AVRO"),
        ("s.json", '{"type": "array", "items": {"type": "string"}}', "JSON"),
        ("S.PROTO", 'syntax = "proto3"; message A {}', "PROTOBUF"),
    ],
)
def test_a_seed_and_the_command_read_a_file_alike(kafka_broker, registry, commands_at, tmp_path, name, text, kind):
    (tmp_path / name).write_text(text)
    (tmp_path / "seed.toml").write_text(f'[[schemas]]\nsubject = "s"\nschema_file = "{name}"')
    sow(kafka_broker, tmp_path / "seed.toml")
    registered = commands_at(kafka_broker.bootstrap_servers).json("schemas", "register", "t", str(tmp_path / name))
    assert (registered["id"], registered["type"]) == (1, kind)
