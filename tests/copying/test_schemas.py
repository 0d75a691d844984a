"""Schemas keep their ids, and each side has its own credentials."""

import uuid

import pytest

from tests.support.copying import Copier, settings_of, topic_names, values
from tests.support.registry import RegistryClient, record_schema

ADDRESS = record_schema("Address", zip="int")
ORDER = record_schema("Order", to="Address")
REFERENCES = [{"name": "Address", "subject": "address", "version": 2}]


@pytest.fixture
def theirs(source):
    with RegistryClient(source.schema_registry_url) as registry:
        yield registry


@pytest.fixture
def ours(target):
    with RegistryClient(target.schema_registry_url) as registry:
        yield registry


@pytest.fixture
def orders(source, theirs):
    """Its one record uses id 3, which refers to id 2."""
    theirs.call("PUT", "/config", compatibility="NONE")
    theirs.register("address", record_schema("Address"))
    theirs.register("address", ADDRESS)
    theirs.register("orders-value", ORDER, references=REFERENCES, metadata={"properties": {"owner": "sales"}})
    source.produce("orders", source.encode("orders-value", {"to": {"zip": 7}}))


def versions(registry):
    return [(each["subject"], each["version"], each["id"]) for each in registry.read("/schemas")]


def test_used_schemas_and_their_references_keep_their_ids(orders, theirs, ours, target, copy):
    theirs.register("orders-value", record_schema("Unused"))
    theirs.register("returns-value", ORDER, references=REFERENCES, metadata={"properties": {"owner": "sales"}})
    assert "Copied 2 schemas." in copy("orders")
    assert versions(ours) == [("address", 2, 2), ("orders-value", 1, 3)]
    assert ours.read("/schemas/ids/3") == theirs.read("/schemas/ids/3")
    assert target.decode(target.records("orders")[0]) == {"to": {"zip": 7}}
    assert "The target has the schemas already." in copy("orders")
    assert ours.register("new", record_schema("New")) == 4


def test_keys_guids_protobuf_and_deleted_versions(source, theirs, ours, copy):
    key_id = theirs.register("Key", 'syntax = "proto3"; message Key { int32 n = 1; }', schemaType="PROTOBUF")
    guid = theirs.read(f"/schemas/ids/{theirs.register('a-value', ADDRESS)}")["guid"]
    theirs.call("DELETE", "/subjects/a-value/versions/1")
    header = "__value_schema_id", b"\1" + uuid.UUID(guid).bytes
    source.produce("a", b"\2", b"\0" + key_id.to_bytes(4) + b"\0", headers=[header])
    source.produce("a", b"\0\0\0\1\0 is no schema id")
    for _ in range(2):
        assert "that the source's registry lacks, such as 256" in copy("a")
        assert versions(ours) == [("Key", 1, key_id)]
        assert ours.read(f"/schemas/guids/{guid}")["schema"] == ADDRESS


def test_binary_data_does_not_cost_a_request_for_each_record(source, theirs, copy):
    for number in range(1, 202):
        source.produce("a", number.to_bytes(5))
    assert "Stopped looking for schemas in the values of 'a', after 200 unknown ids." in copy("a")


@pytest.mark.parametrize(
    ("subjects", "message"),
    [
        (["x", "y"], "schema id 2 is version 2 of subject 'address' in the source, but another schema in the target"),
        (["orders-value"], "version 1 of subject 'orders-value' has schema id 3 in the source, but 1 in the target"),
    ],
)
def test_a_clash_is_refused_before_anything_is_written(orders, ours, target, copy, subjects, message):
    for index, subject in enumerate(subjects):
        ours.register(subject, record_schema(f"Mine{index}"))
    before = versions(ours)
    assert message in copy.error("orders")
    assert (versions(ours), topic_names(target)) == (before, ["_schemas"])


def test_schemas_can_follow_their_records(orders, target, copy):
    assert "--to: the broker has no Schema Registry" in copy.error("orders")
    assert topic_names(target) == []
    copy("orders", "--no-schemas")
    assert "Copied 2 schemas." in copy("orders", "--to-registry-url", target.schema_registry_url)


def test_records_with_ids_are_pointed_out_if_no_registry_is_known(source, copy):
    source.produce("a", b"\0\0\0\0\1")
    assert "copy again with --from-registry-url" in copy("a")


def test_each_side_has_its_own_credentials(kafka_broker_factory, tmp_path):
    def broker_of(user):
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{user}-secret";'
        return kafka_broker_factory(
            {
                "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
                "sasl.enabled.mechanisms": "PLAIN",
                "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
            }
        )

    source, target = broker_of("ann"), broker_of("bob")
    with RegistryClient(source.schema_registry_url, auth=("ann", "ann-secret")) as theirs:
        theirs.register("a-value", ADDRESS)
    source.produce("a", source.encode("a-value", {"zip": 1}))
    assert target.schema_registry_url
    properties = tmp_path / "target.properties"
    properties.write_text(
        "security.protocol=sasl_plaintext\nsasl.mechanisms=PLAIN\nsasl.username=bob\nsasl.password=bob-secret"
    )
    copy = Copier(source.bootstrap_servers, target.bootstrap_servers, "--to-command-config", str(properties))
    assert copy.error("a", "--from-user", "bob:bob-secret").startswith("Error: --from: ")
    url = source.schema_registry_url
    assert "USER:PASSWORD@ in --from-registry-url" in copy.error(
        "a", "--from-user", "ann:ann-secret", "--from-registry-url", url
    )
    login = {"KBROKER_FROM_USER": "ann:ann-secret", "KBROKER_FROM_REGISTRY_URL": url.replace("//", "//ann:ann-secret@")}
    assert "Copied 1 schema." in copy("a", env=login)
    assert values(target, "a") == values(source, "a")


def test_a_source_under_tls_needs_only_the_right_to_read(kafka_broker_factory, target, tmp_path):
    security = {"sasl.users": {"ann": "secret"}, "ssl.local.ca": True, "authorizer.class.name": "StandardAuthorizer"}
    source = kafka_broker_factory(security)
    source.create_topic("a", 2, {"segment.ms": 9000})
    source.produce("a", "0")
    source.allow("ann", "Read", topic="a")
    properties = tmp_path / "source.properties"
    properties.write_text("".join(f"{k}={v}\n" for k, v in source.client_settings("confluent-kafka").items()))
    copy = Copier(source.bootstrap_servers, target.bootstrap_servers, "--from-command-config", str(properties))
    assert "lacks the right to DescribeConfigs" in copy("a")
    source.produce("a", "1")
    assert "Copied 1 record " in copy("a")
    assert values(target, "a") == [b"0", b"1"]
    assert settings_of(target, "a") == {}
