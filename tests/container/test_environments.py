"""`kbroker serve` under environment variables, with no container."""

import os

import pytest

from kbroker_protocol import records
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.cli.running import KBROKER, run_to_end, serving
from tests.cli.serve.test_serve import partition_counts
from tests.support.clients import Client, Driver, Record
from tests.support.libraries import CONFLUENT_KAFKA
from tests.support.processes import BrokerProcess, answers, free_ports
from tests.support.wire import Wire

CLUSTER_ID = "MkU3OEVBNTcwNTJENDM2Qk"
# {host} is the port that clients on the host use, and {inner} the one for other containers.
TYPICAL = {
    "apache": """
        CLUSTER_ID=MkU3OEVBNTcwNTJENDM2Qk
        KAFKA_NODE_ID=7
        KAFKA_PROCESS_ROLES=broker,controller
        KAFKA_LISTENERS=CONTROLLER://:29093,PLAINTEXT_HOST://:{host},PLAINTEXT://:{inner}
        KAFKA_ADVERTISED_LISTENERS=PLAINTEXT_HOST://localhost:{host},PLAINTEXT://broker:{inner}
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
        KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER
        KAFKA_CONTROLLER_QUORUM_VOTERS=7@broker:29093
        KAFKA_INTER_BROKER_LISTENER_NAME=PLAINTEXT
        KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1
        KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=1
        KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR=1
        KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR=1
        KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0
        KAFKA_NUM_PARTITIONS=3
    """,
    "cp-kafka": """
        CLUSTER_ID=MkU3OEVBNTcwNTJENDM2Qk
        KAFKA_BROKER_ID=7
        KAFKA_ZOOKEEPER_CONNECT=127.0.0.1:{zookeeper}
        KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://broker:{inner}, PLAINTEXT_HOST://localhost:{host}
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
        KAFKA_METRIC_REPORTERS=io.confluent.metrics.reporter.ConfluentMetricsReporter
        KAFKA_CONFLUENT_LICENSE_TOPIC_REPLICATION_FACTOR=1
        CONFLUENT_METRICS_ENABLE=false
        KAFKA_JMX_PORT=9101
        KAFKA_HEAP_OPTS=-Xmx512m
        KAFKA_LOG4J_ROOT_LOGLEVEL=WARN
        KAFKA_LOG4J_LOGGERS=kafka.controller=WARN
        KAFKA_NUM_PARTITIONS=3
    """,
    "bitnami": """
        KAFKA_KRAFT_CLUSTER_ID=MkU3OEVBNTcwNTJENDM2Qk
        KAFKA_ENABLE_KRAFT=yes
        ALLOW_PLAINTEXT_LISTENER=yes
        KAFKA_CFG_NODE_ID=7
        KAFKA_CFG_PROCESS_ROLES=controller,broker
        KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=7@kafka:9093
        KAFKA_CFG_LISTENERS=PLAINTEXT://:{inner},CONTROLLER://:9093,EXTERNAL://:{host}
        KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://:{inner},EXTERNAL://localhost:{host}
        KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,EXTERNAL:PLAINTEXT,PLAINTEXT:PLAINTEXT
        KAFKA_CFG_CONTROLLER_LISTENER_NAMES=CONTROLLER
        KAFKA_CFG_INTER_BROKER_LISTENER_NAME=PLAINTEXT
        KAFKA_CFG_AUTO_CREATE_TOPICS_ENABLE=true
        KAFKA_CFG_NUM_PARTITIONS=3
    """,
    "wurstmeister": """
        KAFKA_BROKER_ID=7
        KAFKA_ADVERTISED_HOST_NAME=localhost
        KAFKA_PORT={host}
        KAFKA_ZOOKEEPER_CONNECT=127.0.0.1:{zookeeper}
        KAFKA_AUTO_CREATE_TOPICS_ENABLE=false
        KAFKA_CREATE_TOPICS=orders:3:3,customers:1:1:compact
    """,
}


class KafkaEnvBroker(BrokerProcess):
    """Its ports are the environment's to choose."""

    def launch(self):
        self._spawn([*KBROKER, "--kafka-env", "--data-dir", self.data_dir], self.settings)

    def _is_ready(self, printed):
        return " is ready at " in printed


@pytest.fixture(scope="module")
def librdkafka():
    driver = Driver(CONFLUENT_KAFKA)
    yield driver
    driver.kill()


@pytest.mark.parametrize("image", TYPICAL)
@pytest.mark.full
def test_a_typical_environment_starts_without_a_warning_and_serves(tmp_path, librdkafka, image):
    host, inner, zookeeper = free_ports(3)
    lines = TYPICAL[image].format(host=host, inner=inner, zookeeper=zookeeper).strip().splitlines()
    variables = dict(line.strip().split("=", 1) for line in lines)
    with KafkaEnvBroker(tmp_path, variables) as broker:
        with Wire(f"127.0.0.1:{host}") as wire, Client(librdkafka, f"127.0.0.1:{host}") as client:
            client.produce("orders", [Record("first", partition=2)])
            assert [record.value for record in client.consume("orders", 1, partitions=[2])] == ["first"]
            cluster = wire.call(MetadataRequest([]))
        assert [(node.node_id, node.host, node.port) for node in cluster.brokers] == [(7, "localhost", host)]
        assert (cluster.cluster_id == CLUSTER_ID) == (CLUSTER_ID in variables.values())
        assert answers(inner) == ("{inner}" in TYPICAL[image])
    # The ZooKeeper that two of them name is not there.
    assert [line for line in broker.log.splitlines() if "warning" in line and "ZooKeeper" not in line] == []


def test_flags_beat_kbroker_variables_which_beat_kafka_variables_which_beat_the_file(tmp_path):
    names = ["num.partitions", "broker.rack", "cluster.id", "node.id"]
    (tmp_path / "my.properties").write_text("".join(f"{name}=1\n" for name in names))
    variables = {f"KAFKA_{name}": "2" for name in ("BROKER_RACK", "CLUSTER_ID", "NODE_ID")}
    variables |= {"KBROKER_CLUSTER_ID": "3", "KBROKER_NODE_ID": "3"}
    arguments = ["my.properties", "--kafka-env", "--override=node.id=4", "--topic=t", "--data-dir=data"]
    with serving(*arguments, cwd=tmp_path, env=os.environ | variables) as broker, Wire(broker.address) as wire:
        cluster = wire.call(MetadataRequest(None))
    [node], [topic] = cluster.brokers, cluster.topics
    assert (len(topic.partitions), node.rack, cluster.cluster_id, node.node_id) == (1, "2", "3", 4)


def test_kafka_variables_are_ignored_unless_asked_for(tmp_path):
    variables = {"KAFKA_LISTENERS": "nonsense", "KAFKA_CREATE_TOPICS": "a:1:1", "KBROKER_NUM_PARTITIONS": "2"}
    with serving("--topic", "t", cwd=tmp_path, env=os.environ | variables) as broker:
        assert partition_counts(broker.address) == {"t": 2}
    assert broker.errors == ""


def test_listed_topics_get_their_policy_and_an_existing_one_stays_as_it_is(tmp_path):
    keyless = records.build_batch([records.Record(key=None, value=b"refused if compacted", timestamp_ms=1000)])
    for listed in ("a:2:1:compact", "a:5:1,b:1:1"):
        variables = os.environ | {"KAFKA_CREATE_TOPICS": listed}
        with serving("--kafka-env", "--data-dir=data", cwd=tmp_path, env=variables) as broker:
            counts = partition_counts(broker.address)
            with Wire(broker.address) as wire:
                assert wire.produce("a", keyless).error_code == ErrorCode.INVALID_RECORD
    assert counts == {"a": 2, "b": 1}


def test_a_shell_variable_is_not_run_and_says_so(tmp_path):
    variables = os.environ | {"HOSTNAME_COMMAND": "touch ran"}
    with serving("--kafka-env", "--temp", cwd=tmp_path, env=variables) as broker:
        pass
    assert "HOSTNAME_COMMAND is ignored: kbroker runs no shell commands" in broker.errors
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("variable", "value"),
    [("KBROKER_NUM_PARTITIONS", "many"), ("KAFKA_LISTENERS", "SSL://:0")],
)
def test_a_bad_variable_stops_start_up_with_its_name(tmp_path, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    result = run_to_end("--kafka-env", "--temp", "--port=0", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"Error: {variable}")


def test_a_listed_topic_that_cannot_be_created_is_left_out_with_a_warning(tmp_path):
    variables = os.environ | {"KAFKA_CREATE_TOPICS": "a:1:1:squash,b:2:1"}
    with serving("--kafka-env", "--temp", cwd=tmp_path, env=variables) as broker:
        assert partition_counts(broker.address) == {"b": 2}
    assert "KAFKA_CREATE_TOPICS: 'a' is not created" in broker.errors


def test_the_ready_file_holds_a_local_address_while_the_broker_serves(tmp_path):
    file = tmp_path / "ready"
    with serving("--ready-file", file, cwd=tmp_path) as broker:
        assert file.read_text() == f"{broker.address}\n"
    assert not file.exists()


def test_a_seed_file_comes_before_the_listed_topics(tmp_path):
    (tmp_path / "seed.toml").write_text('[[topics]]\nname = "a"\npartitions = 2\n')
    variables = os.environ | {"KBROKER_SEED": "seed.toml", "KAFKA_CREATE_TOPICS": "a:5:1,b:1:1"}
    with serving("--kafka-env", "--temp", cwd=tmp_path, env=variables) as broker:
        assert partition_counts(broker.address) == {"a": 2, "b": 1}
    assert broker.errors == ""
