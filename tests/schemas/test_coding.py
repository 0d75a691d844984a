"""Messages to JSON and back, against Confluent's own serializers. Their client here calls the registry directly."""

import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.type import interval_pb2

from kbroker.schemas import queries
from kbroker.schemas.coding import Decoded, Undecoded, schema_id_of
from kbroker.schemas.errors import CodingError
from kbroker.schemas.lookup import schema_text
from kbroker.schemas.model import Reference, Schema, SchemaType
from tests.schemas.registry import Registry, avro, json_schema, protobuf, record

BY_TOPIC = {"subject.name.strategy": confluent.topic_subject_name_strategy}

ORDER = record(
    "shop.Order",
    id="long",
    note=["null", "string"],
    weight="float",
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    lines={"type": "array", "items": record("Line", counts={"type": "map", "values": "int"}, gift="boolean")},
    raw="bytes",
    price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    day={"type": "int", "logicalType": "date"},
    hour={"type": "int", "logicalType": "time-millis"},
    at={"type": "long", "logicalType": "timestamp-micros"},
)
PLAIN = {"id": -(2**63), "note": "é", "weight": 0.5, "state": "PAID", "lines": [{"counts": {"a": 1}, "gift": True}]}
ORDER_IN_PYTHON = PLAIN | {
    "raw": b"\x00\xff",
    "price": Decimal("-1.29"),
    "day": date(1969, 12, 31),
    "hour": time(1, 2, 3),
    "at": datetime(2024, 5, 6, 7, 8, 9, 10, UTC),
}
ORDER_IN_JSON = PLAIN | {
    "raw": "\x00\xff",
    "price": "-1.29",
    "day": "1969-12-31",
    "hour": "01:02:03.000",
    "at": "2024-05-06T07:08:09.000010Z",
}


SHOP = """
file { name: "shop/item.proto" package: "shop" syntax: "proto3"
  message_type { name: "Item" field { name: "name" number: 1 label: LABEL_OPTIONAL type: TYPE_STRING } } }
file { name: "shop/order.proto" package: "shop" syntax: "proto3" dependency: "shop/item.proto"
  message_type { name: "First" }
  message_type { name: "Order" field { name: "id" number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 }
    nested_type { name: "Line"
      field { name: "item" number: 1 label: LABEL_OPTIONAL type: TYPE_MESSAGE type_name: ".shop.Item" } } } }
"""


def message_class(name):
    pool = descriptor_pool.DescriptorPool()
    for file in text_format.Parse(SHOP, FileDescriptorSet()).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


class DirectClient(confluent.SchemaRegistryClient):
    def __init__(self, registry):
        super().__init__({"url": "mock://"})
        self.registry = registry

    def register_schema_full_response(self, subject, schema, normalize_schemas=False):
        return self._registered(self.registry.register(subject, self._ours(schema), normalize=normalize_schemas))

    def lookup_schema(self, subject, schema, *arguments, **options):
        return self._registered(self.registry.lookup(subject, self._ours(schema)))

    def get_schema(self, schema_id, subject=None, fmt=None):
        return self._registered(queries.get_by_id(self.registry.state, schema_id, subject), fmt).schema

    def get_schema_by_guid(self, guid, fmt=None):
        return self._registered(queries.get_by_guid(self.registry.state, guid), fmt).schema

    def get_version(self, subject, version, deleted=False, fmt=None):
        return self._registered(queries.get_version(self.registry.state, subject, version, deleted=deleted), fmt)

    def _ours(self, schema):
        references = tuple(Reference(each.name, each.subject, each.version) for each in schema.references or ())
        return Schema(schema.schema_str, SchemaType(schema.schema_type), references)

    def _registered(self, found, format=None):
        references = [
            confluent.SchemaReference(each.name, each.subject, each.version) for each in found.schema.references
        ]
        schema = confluent.Schema(self.registry.ask(schema_text, found, format), str(found.schema.type), references)
        return confluent.RegisteredSchema(
            subject=found.subject, version=found.version, schema_id=found.id, guid=found.guid, schema=schema
        )


def protobuf_case(message, in_json, name=None):
    return (
        lambda client, conf: ProtobufSerializer(type(message), client, conf),
        lambda client: ProtobufDeserializer(type(message), BY_TOPIC, client),
        message,
        in_json,
        name,
    )


def avro_case(schema, in_python, in_json):
    return (
        lambda client, conf: AvroSerializer(client, json.dumps(schema), conf=conf),
        lambda client: AvroDeserializer(client, conf=BY_TOPIC),
        in_python,
        in_json,
        None,
    )


CASES = {
    "avro": avro_case(ORDER, ORDER_IN_PYTHON, ORDER_IN_JSON),
    # Confluent's deserializer refuses fewer than six bytes, even when the id is in a header.
    "avro string": avro_case("string", "long key", "long key"),
    "avro bytes": avro_case("bytes", b"\x01\xff" * 3, "\x01\xff" * 3),
    "json": (
        lambda client, conf: JSONSerializer('{"title": "T", "type": "object"}', client, conf=conf),
        lambda client: JSONDeserializer(None, schema_registry_client=client, conf=BY_TOPIC),
        {"a": [1]},
        {"a": [1]},
        None,
    ),
    "protobuf, first message": protobuf_case(
        interval_pb2.Interval(start_time={"seconds": 60}), {"start_time": "1970-01-01T00:01:00Z"}
    ),
    "protobuf, later message": protobuf_case(message_class("shop.Order")(id=7), {"id": 7}, "Order"),
    "protobuf, nested message with a reference": protobuf_case(
        message_class("shop.Order.Line")(item={"name": "n"}), {"item": {"name": "n"}}, "shop.Order.Line"
    ),
}


@pytest.mark.parametrize("in_header", [False, True], ids=["id", "guid"])
@pytest.mark.parametrize("case", CASES)
def test_confluents_serializers_and_ours_read_each_other(case, in_header):
    make_serializer, make_deserializer, in_python, in_json, message_name = CASES[case]
    registry = Registry()
    client = DirectClient(registry)
    conf = BY_TOPIC | ({"schema.id.serializer": confluent.header_schema_id_serializer} if in_header else {})
    context = SerializationContext("t", MessageField.KEY, [])
    data = make_serializer(client, conf)(in_python, context)
    stored = queries.get_version(registry.state, "t-key")

    decoded = registry.coder.decode(data, context.headers, is_key=True)
    assert isinstance(decoded, Decoded), decoded
    assert (decoded.schema_id, decoded.value) == (stored.guid if in_header else stored.id, in_json)

    ours = registry.coder.encode(decoded.schema_id, in_json, is_key=True, message_name=message_name)
    assert (
        make_deserializer(client)(ours.data, SerializationContext("t", MessageField.KEY, list(ours.headers)))
        == in_python
    )
    if case != "json":
        assert (ours.data, list(ours.headers)) == (data, context.headers)


@pytest.fixture(scope="module")
def coder():
    registry = Registry()
    schemas = [
        avro(ORDER),
        avro({"type": "array", "items": "null"}),
        avro(record(again="R")),
        json_schema({"properties": {"a": {"type": "integer"}}}),
        protobuf(
            'syntax = "proto3"; message M { map<string, int32> m = 1; message N { string s = 1; } double d = 2; }'
        ),
        avro(record(u=["null", "int", "long", "float", "double"], d=("string", "x"))),
    ]
    for number, schema in enumerate(schemas):
        registry.register(f"s{number}", schema)
    return registry.coder


@pytest.mark.parametrize(
    ("schema_id", "payload", "reason"),
    [
        (99, b"", "Schema 99 not found"),
        (1, b"\x02\x06", "at field 'note': there is no branch with the number 3"),
        (1, b"\x02\x02\x7e", "at field 'note': the data ends too soon"),
        (1, b"\xff" * 1000, "more than 64 bits"),
        (2, b"\xfe\xff\xff\xff\x0f", "more than 1000000 values"),
        (2, b"\x00\x00", "1 bytes are left over"),
        (3, b"", "nested more than 100"),
        (4, b"{", "not JSON"),
        (5, b"\x02\x02", "no message at the indexes [1]"),
        (5, b"\x00\xff", "does not fit the Protobuf message M"),
    ],
)
def test_a_record_that_does_not_decode_gives_the_reason(coder, schema_id, payload, reason):
    result = coder.decode(b"\x00" + schema_id.to_bytes(4) + payload)
    assert (type(result), result.schema_id) == (Undecoded, schema_id)
    assert reason in result.reason


def test_data_with_no_id_is_told_apart(coder):
    assert [schema_id_of(data) for data in (None, b"", b"\x00\x00", b"hello", b"\x00\x00\x00\x01\x00")] == [
        *[None] * 4,
        256,
    ]
    assert coder.decode(b"hello") == Undecoded(None, "it carries no schema id")


def test_damaged_records_decode_to_json_or_give_a_reason(coder):
    rng, kinds = random.Random(1), set()
    whole = [coder.encode(*each).data for each in [(1, ORDER_IN_JSON), (4, {"a": 1}), (5, {"m": {"k": 1}})]]
    for _ in range(3000):
        data = bytearray(rng.choice(whole))
        data[rng.randrange(5, len(data))] = rng.randrange(256)
        result = coder.decode(bytes(data))
        assert result.reason if isinstance(result, Undecoded) else json.dumps(result.value, allow_nan=False)
        kinds.add(type(result))
    assert kinds == {Decoded, Undecoded}


@pytest.mark.parametrize(
    ("schema_id", "value", "reason"),
    [
        (
            1,
            ORDER_IN_JSON | {"lines": [{"counts": {"a": "1"}, "gift": True}]},
            "'lines.0.counts.a' must be of the type int",
        ),
        (1, ORDER_IN_JSON | {"price": "1.234"}, "'price'.*2 of them after the point"),
        (1, ORDER_IN_JSON | {"idd": 1}, "'idd' is not in the record"),
        (1, {}, "'id' is missing"),
        (4, {"a": "x"}, r"\$.a"),
        (5, {"nope": 1}, "nope"),
        (5, [], "JSON object"),
        (5, {"d": 10**400}, "too large"),
        (99, {}, "not found"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_the_field(coder, schema_id, value, reason):
    with pytest.raises(CodingError, match=reason):
        coder.encode(schema_id, value)


@pytest.mark.parametrize(
    ("value", "branch"), [(None, 0), (1, 1), (2**40, 2), ({"long": 1}, 2), (0.1, 4), ({"float": 0.1}, 3)]
)
def test_a_union_takes_the_branch_that_fits_or_is_named(coder, value, branch):
    data = coder.encode(6, {"u": value}).data
    assert data[5] == branch * 2
    assert coder.decode(data).value == {"u": next(iter(value.values())) if isinstance(value, dict) else value, "d": "x"}


@pytest.mark.parametrize("indexes", [b"\x04\x00\x02", b"\x04\x00\x00"], ids=["counting the map", "not counting it"])
def test_a_message_after_a_map_is_found_either_way(coder, indexes):
    assert coder.decode(b"\x00\x00\x00\x00\x05" + indexes + b"\x0a\x01x") == Decoded(5, "PROTOBUF", "M.N", {"s": "x"})
