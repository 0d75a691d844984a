"""Registry clients in four languages each add a version of one subject, and read what those before them wrote."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.type.money_pb2 import Money

from tests.support.java import SHORT_LIVED_JVM
from tests.support.libraries import cached_folder

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

SOURCES = Path(__file__).with_name("registry_clients")
CONTEXT = SerializationContext("orders", MessageField.VALUE)


def built(name, *commands):
    """A folder in which the commands were run beside this source."""

    def fill(folder):
        folder.mkdir()
        shutil.copy(SOURCES / name, folder)
        for command in commands:
            subprocess.run(command.split(), cwd=folder, check=True)

    digest = hashlib.sha256((SOURCES / name).read_bytes() + repr(commands).encode()).hexdigest()[:12]
    return cached_folder(f"{name}-{digest}", fill)


def java_client():
    jars = "org.apache.flink:flink-sql-avro-confluent-registry:2.1.0", "org.slf4j:slf4j-api:1.7.36"
    # With a repository of its own, since Maven's usual one is not safe for two writers.
    fetch = "mvn -q -B -Dmaven.repo.local=repository dependency:copy -DoutputDirectory=."
    folder = built("Exchange.java", *(f"{fetch} -Dartifact={jar}" for jar in jars), "rm -r repository")
    return ["java", *SHORT_LIVED_JVM, "-cp", folder / "*", folder / "Exchange.java"]


def node_client(script="exchange.js"):
    install = "npm install --silent --ignore-scripts --prefix . @kafkajs/confluent-schema-registry@4.1.0"
    return ["node", built(script, install) / script]


def go_client():
    modules = "github.com/twmb/franz-go/pkg/sr@v1.9.0 github.com/linkedin/goavro/v2@v2.15.0"
    return [built("exchange.go", "go mod init exchange", f"go get {modules}", "go build") / "exchange"]


def schema_of(language):
    fields = [{"name": "writer", "type": "string"}, {"name": language, "type": "int", "default": 0}]
    return json.dumps({"type": "record", "name": "Order", "namespace": "shop", "fields": fields})


def test_each_client_reads_what_the_others_wrote(kafka_broker):
    url = kafka_broker.schema_registry_url
    with SchemaRegistryClient({"url": url}) as client:
        messages = {"python": AvroSerializer(client, schema_of("python"))({"writer": "python"}, CONTEXT).hex()}
        commands = {"java": java_client(), "node": node_client(), "go": go_client()}
        for language, command in [*commands.items()] * 2:
            arguments = [url, schema_of(language), *messages.values()]
            *writers, own = subprocess.check_output([*command, *arguments], text=True).split()
            assert writers == list(messages), language
            assert messages.setdefault(language, own) == own, "registering again changed the id"
        for language, message in messages.items():
            assert AvroDeserializer(client)(bytes.fromhex(message), CONTEXT) == {"writer": language, language: 0}
        assert client.get_versions("orders-value") == [1, 2, 3, 4]


def test_node_reads_confluents_protobuf_and_json_schema(kafka_broker):
    """Python registers a descriptor, and Node parses the text that the registry prints for it."""
    url, value = kafka_broker.schema_registry_url, {"nanos": 7}
    schema = json.dumps({"title": "Money", "type": "object", "properties": {"nanos": {"type": "integer"}}})
    with SchemaRegistryClient({"url": url}) as client:
        messages = [
            ProtobufSerializer(Money, client)(Money(**value), CONTEXT),
            JSONSerializer(schema, client)(value, SerializationContext("prices", MessageField.VALUE)),
        ]
    printed = subprocess.check_output([*node_client("read.js"), url, *(each.hex() for each in messages)], text=True)
    assert [json.loads(line) for line in printed.splitlines()] == [value, value]
