import base64
from importlib.resources import files

import pytest
from google.protobuf import struct_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from kbroker.schemas.parser import Parser
from kbroker.schemas.protobuf.compiler import compile_files
from tests.schemas.registry import parse, refused

PROTO_2 = r"""
syntax = "proto2"; package p;
import "google/protobuf/descriptor.proto";
option java_package = "caf\303\251";
extend google.protobuf.FieldOptions { repeated float weights = 50000; optional Kind kind = 50001; }
message A {
  message Before {}
  map<string, Before> by_name = 3;
  message Between {}
  required bytes raw = 1 [default = "\001\"x", (weights) = 1.5, (weights) = inf, (kind) = LOW];
  optional string text = 2 [default = "a\n\"é", json_name = "other"];
  repeated group Row = 4 { optional double d = 1 [default = -inf]; }
  oneof pick { int32 n = 5; group Picked = 6 {} }
  message After { optional string not_utf8 = 1 [default = "\377"]; }
  extensions 100 to 199, 1000 to max;
  reserved 7, 9 to 11; reserved "gone";
  extend A { optional Kind more = 100 [default = LOW]; }
}
enum Kind { option allow_alias = true; HIGH = 1; LOW = -1 [deprecated = true]; TOP = 1; reserved 5 to max; }
service S { rpc Go(stream A) returns (A) { option deprecated = true; } rpc Stop(A) returns (stream A); }
"""
PROTO_3 = """
syntax = "proto3";
import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import public "google/type/money.proto";
message A {
  optional int32 maybe = 1 [(confluent.field_meta) = { tags: ["PII", "x"] params { key: "k" value: "v" } }];
  oneof pick { confluent.type.Decimal exact = 2; google.type.Money money = 3; }
}
"""
EDITION = """
edition = "2023";
option features.field_presence = IMPLICIT;
message A { int32 n = 1 [features.field_presence = EXPLICIT]; A inner = 2 [features.message_encoding = DELIMITED];
  reserved gone; }
"""


def encoded(file):
    return base64.b64encode(file).decode()


@pytest.mark.parametrize("text", [PROTO_2, PROTO_3, EDITION], ids=["proto2", "proto3", "edition"])
def test_the_print_compiles_to_the_same_descriptor(text):
    parsed = parse("PROTOBUF", text)
    assert compile_files(parsed.canonical, ()) == compile_files(text, ())
    assert parse("PROTOBUF", parsed.serialized(), parser=Parser()).canonical == parsed.canonical


@pytest.mark.full
@pytest.mark.parametrize("name", ["descriptor", "type", "api", "cpp_features", "compiler/plugin"])
def test_googles_own_files_survive_the_print(name):
    text = (files("grpc_tools") / f"_proto/google/protobuf/{name}.proto").read_text()
    parsed = parse("PROTOBUF", text)
    assert compile_files(parsed.canonical, ()) == compile_files(text, ())
    assert parse("PROTOBUF", parsed.normalized, parser=Parser()).normalized == parsed.normalized


def test_generated_code_and_its_source_are_one_schema():
    text = (files("grpc_tools") / "_proto/google/protobuf/struct.proto").read_text()
    from_code = parse("PROTOBUF", encoded(struct_pb2.DESCRIPTOR.serialized_pb))
    assert from_code.canonical == parse("PROTOBUF", text).canonical


def test_javas_print_of_a_map_is_a_map_and_keeps_its_index():
    def message(entries):
        fields = "repeated AEntry a = 1; repeated BEntry b = 2; // option map_entry = true;\n"
        nested = [
            f"message {name}Entry {{ option map_entry = true; string key = 1; int32 value = 2; }}" for name in entries
        ]
        return parse("PROTOBUF", f'syntax = "proto3"; message M {{ {fields} {" ".join(nested)} }}')

    assert "  map<string, int32> a = 1;\n  map<string, int32> b = 2;\n" in message("AB").canonical
    [swapped] = compile_files(message("BA").canonical, ())[-1].message_type
    assert [(each.name, each.options.map_entry) for each in swapped.nested_type] == [("BEntry", True), ("AEntry", True)]


def test_the_normal_form_sorts_fields_but_not_messages():
    parsed = parse("PROTOBUF", 'syntax = "proto3"; message Z { int32 b = 2; int32 a = 1; } message A {}')
    assert (
        parsed.normalized == 'syntax = "proto3";\n\nmessage Z {\n  int32 a = 1;\n  int32 b = 2;\n}\n\nmessage A {\n}\n'
    )


@pytest.mark.parametrize(
    ("text", "imports", "reason"),
    [
        ('syntax = "proto3";\nmessage M { int32 a = 1 }', (), "line 2, column"),
        ('import "other.proto";', (), "other.proto: not found. Register it"),
        ("message M {}", [("../escape.proto", "message N {}")], "relative path"),
        ("message M {" * 50 + "}" * 50, (), "(?i)nest|recursion"),
        ("hello", (), "neither .proto text nor"),
        (encoded(FileDescriptorProto(message_type=[{"name": "M"}] * 2).SerializeToString()), (), "already defined"),
    ],
)
def test_an_invalid_schema_is_refused_with_its_fault(text, imports, reason):
    with refused(42201, reason):
        parse("PROTOBUF", text, imports)


# Each is a message of one pair of files, so that protoc runs only twice: the writer, the reader, and the reason.
CHANGES = [
    ("optional int32 a = 1;", "optional string b = 2;", None),
    ("optional int32 a = 1;", "optional E renamed = 1;", None),
    ("optional string a = 1;", "repeated bytes a = 1;", None),
    ("map<string, int32> a = 1;", "map<string, int64> renamed = 1;", None),
    ("map<string, int32> a = 1;", "", None),
    ("optional int32 a = 1;", "oneof o { int32 a = 1; int32 b = 2; }", None),
    ("oneof o { int32 a = 1; int32 b = 2; }", "oneof p { int32 a = 1; int32 b = 2; int32 c = 3; }", None),
    ("optional int32 a = 1;", "optional sint32 a = 1;", ".a' (number 1) is sint32"),
    ("optional float a = 1;", "optional double a = 1;", "is double"),
    ("optional M0 a = 1;", "optional M1 a = 1;", "is M1"),
    ("optional int32 a = 1;", "repeated int32 a = 1;", "repeated in the reader"),
    ("map<string, int32> a = 1;", "map<string, string> a = 1;", "the value of field"),
    ("", "required int32 a = 1;", "required in the reader"),
    ("required int32 a = 1;", "", "required in the writer"),
    ("message Inner {}", "", ".Inner' is in the writer"),
    ("oneof o { int32 a = 1; int32 b = 2; }", "oneof o { int32 a = 1; }", ".b' (number 2) is in the writer's oneof"),
    ("oneof o { int32 a = 1; int32 b = 2; }", "", None),
    ("optional int32 a = 1; optional int32 b = 2;", "oneof o { int32 a = 1; int32 b = 2; }", "'a', 'b'"),
    ("oneof o { int32 a = 1; } optional int32 b = 2;", "oneof o { int32 a = 1; int32 b = 2; }", "'a', 'b'"),
]


@pytest.mark.parametrize("index", range(len(CHANGES)))
def test_a_change_breaks_or_not_by_confluents_rules(index):
    def file(side):
        messages = "".join(f"message M{n} {{ {change[side]} }}" for n, change in enumerate(CHANGES))
        return parse("PROTOBUF", f'syntax = "proto2"; enum E {{ ZERO = 0; }} {messages}')

    reasons = [each for each in file(1).cannot_read(file(0)) if f"'M{index}." in each or f"'M{index}'" in each]
    expected = CHANGES[index][2]
    assert {expected in each for each in reasons} == ({True} if expected else set())


def test_a_break_in_an_import_or_the_package_is_found():
    def order(package, kind):
        item = f'syntax = "proto3"; message Item {{ {kind} n = 1; }}'
        text = f'syntax = "proto3"; package {package}; import "a/item.proto"; message Order {{ Item item = 1; }}'
        return parse("PROTOBUF", text, [("a/item.proto", item)])

    assert "field 'Item.n'" in order("p", "string").cannot_read(order("p", "int32"))[0]
    assert "package" in order("q", "int32").cannot_read(order("p", "int32"))[0]
