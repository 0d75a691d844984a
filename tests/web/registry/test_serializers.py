"""confluent-kafka's serializers at their default settings, and the fixture's own coding. Each reads the other's."""

import json
import re
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.rpc.status_pb2 import Status

from tests.support.registry import record_schema

VALUE = {"code": 7, "message": "é"}
AVRO = record_schema(code="int", message="string")
JSON = json.dumps({"title": "R", "type": "object", "properties": {"code": {"type": "integer"}}})
CONTEXT = SerializationContext("orders", MessageField.VALUE)
KINDS = {
    "AVRO": (lambda client: AvroSerializer(client, AVRO), AvroDeserializer, VALUE),
    "JSON": (
        lambda client: JSONSerializer(JSON, client),
        lambda client: JSONDeserializer(None, schema_registry_client=client),
        VALUE,
    ),
    "PROTOBUF": (
        lambda client: ProtobufSerializer(Status, client),
        lambda client: ProtobufDeserializer(Status, schema_registry_client=client),
        Status(**VALUE),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_what_a_serializer_writes_is_read_back(kafka_broker, registry, kind):
    serializer, deserializer, value = KINDS[kind]
    settings = {"url": kafka_broker.schema_registry_url}
    with SchemaRegistryClient(settings) as writing, SchemaRegistryClient(settings) as reading:
        record = kafka_broker.produce("orders", serializer(writing)(value, CONTEXT))
        assert deserializer(reading)(record.value, CONTEXT) == value
        assert deserializer(reading)(kafka_broker.encode("orders-value", VALUE), CONTEXT) == value
    assert kafka_broker.decode(record) == VALUE | ({"details": []} if kind == "PROTOBUF" else {})  # an unset field
    assert registry.read("/subjects/orders-value/versions/1")["schemaType"] == kind


def test_the_fixture_says_why_it_cannot_code(kafka_broker, registry):
    registry.register("s", AVRO)
    record = kafka_broker.produce("orders", b"\0\0\0\0\x09", kafka_broker.encode("s", VALUE))
    assert kafka_broker.decode(record, key=True) == VALUE
    with pytest.raises(ValueError, match="value at offset 0 of orders-0: Schema 9 not found"):
        kafka_broker.decode(record)
    with pytest.raises(ValueError, match="code"):
        kafka_broker.encode("s", {"code": "seven", "message": ""})
    with pytest.raises(ValueError, match="Subject 't' not found"):
        kafka_broker.encode("t", VALUE)


def test_the_fixture_encodes_any_message_of_a_protobuf_schema(kafka_broker, registry):
    registry.register("s", 'syntax = "proto3"; message A {} message B { int32 n = 1; }', schemaType="PROTOBUF")
    record = kafka_broker.produce("orders", kafka_broker.encode("s", {"n": 1}, message="B"))
    assert kafka_broker.decode(record) == {"n": 1}


def test_the_manuals_example_passes(kafka_broker):
    page = (Path(__file__).parents[3] / "docs" / "schema-registry.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    names["test_orders"](kafka_broker)
