"""The commands on three brokers, some of which stop, die or hang."""

import itertools
import json
import signal
import subprocess
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import confluent_kafka
import pytest

from kbroker.cli.commands import remote
from kbroker.client.admin import groups, topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import Connection
from kbroker.client.errors import ClientError, ConnectionFailed
from kbroker.client.records.consumer import Consumer
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest
from kbroker_protocol.messages.create_topics import CreateTopicsRequest
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.fetch import FetchRequest
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.produce import ProduceRequest
from kbroker_protocol.topic_partition import TopicPartition
from tests.cli.running import KBROKER
from tests.support.apache_kafka_cluster import QUICK_FAILOVER, ApacheKafkaCluster
from tests.support.cluster import ClusterThread
from tests.support.copying import Copier, contents, settings_of
from tests.support.processes import free_ports
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

pytestmark = [pytest.mark.full, pytest.mark.timeout(300)]

PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SETTINGS = {
    "default.replication.factor": 3,
    "log.cleaner.backoff.ms": 200,
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.sasl_plaintext.plain.sasl.jaas.config": f'{PLAIN} user_alice="secret";',
}


@pytest.fixture(scope="module")
def apache_kafka_cluster(tmp_path_factory):
    cluster = ApacheKafkaCluster(tmp_path_factory.mktemp("apache-kafka-cluster"), SETTINGS | QUICK_FAILOVER)
    ports = free_ports(len(cluster.nodes))
    for node, port in zip(cluster.nodes, ports, strict=True):
        node.add_listener("SASL_PLAINTEXT", port)
    cluster.sasl_address = f"127.0.0.1:{ports[0]}"
    with cluster:
        yield cluster


class OurCluster:
    def __init__(self, running):
        self.nodes = [
            SimpleNamespace(
                id=node_id,
                address=address,
                stop=partial(running.do, "stop", node_id),
                kill=partial(running.do, "crash", node_id),
            )
            for node_id, address in running.addresses.items()
        ]
        self.sasl_address = running.server.listeners[self.nodes[0].id].addresses[1][1]
        self._running = running

    def node(self, node_id):
        return next(node for node in self.nodes if node.id == node_id)

    def start(self):
        for node in self.nodes:
            self._running.do("start", node.id)
        return self


@pytest.fixture(scope="module")
def our_cluster(tmp_path_factory):
    listeners = {"listeners": "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0"}
    with ClusterThread(tmp_path_factory.mktemp("cluster"), SETTINGS | listeners) as running:
        yield OurCluster(running)


@pytest.fixture(params=["our_cluster", "apache_kafka_cluster"])
def cluster(request):
    """Three running brokers with SETTINGS.

    A cluster has `nodes`, `node(id)`, `sasl_address`, and `start()` to bring back those that are down. A node has `id`,
    `address`, `stop()` and `kill()`.
    """
    return request.getfixturevalue(request.param).start()


@pytest.fixture
def kbroker(cluster, commands_at):
    return commands_at(cluster.nodes[0].address)


@pytest.fixture
def spoil_once(monkeypatch):
    """Passes the next real reply to a kind of request through a function. Returns the list of the spoilt requests."""
    call, waiting, spoilt = Connection.call, {}, []

    def spoiling_call(connection, request):
        response = call(connection, request)
        if not getattr(request, "validate_only", False) and (spoil := waiting.pop(type(request), None)):
            spoilt.append(request)
            spoil(response)
        return response

    monkeypatch.setattr(Connection, "call", spoiling_call)
    return lambda kind, spoil: waiting.update({kind: spoil}) or spoilt


def lose(_response):
    raise ConnectionFailed("the broker closed the connection")


def depose(response):
    response.responses[0].partition_responses[0].error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER


def partitions(kbroker, topic):
    return kbroker.json("topics", "describe", topic)["offsets"]


def coordinator(cluster, group):
    with Wire(cluster.nodes[0].address) as wire:
        request = FindCoordinatorRequest(key=group)
        wait_until(lambda: not wire.call(request, 3).error_code, "a coordinator")
        return cluster.node(wire.call(request, 3).node_id)


def spread(kbroker, topic):
    """One record on each broker, which no other broker has."""
    kbroker("topics", "create", topic, "-p", 3, "--replication-factor", 1)
    kbroker.produce(topic, [{"value": str(n), "partition": n, "timestamp": 4 * 10**12 // 3 + n} for n in range(3)])


@contextmanager
def running(*arguments, **streams):
    with subprocess.Popen([*KBROKER, *arguments], stderr=subprocess.PIPE, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def test_topics_and_records_are_reached_through_any_broker(cluster, kbroker, commands_at, topic):
    spread(kbroker, topic)
    assert {each["leader"] for each in partitions(kbroker, topic)} == {node.id for node in cluster.nodes}
    for node in cluster.nodes:
        through = commands_at(node.address)
        assert through.values(topic) == ["0", "1", "2"]
        assert through.values(topic, "--from", "-1") == ["2"]
        assert through.json("ready")["node_id"] == node.id
    assert kbroker("ready") == f"{kbroker.address} is ready as one of 3 brokers\n"
    assert kbroker("topics", "purge", topic) == f"Purged 3 records from '{topic}'.\n"
    assert kbroker.values(topic) == []
    altered = kbroker.json("topics", "alter", topic, "-p", 4, "-c", "retention.ms=1000000")
    assert (altered["partitions"], altered["config"]["retention.ms"]) == (4, "1000000")
    kbroker("topics", "delete", topic)
    assert topic not in kbroker("topics", "list")


def test_a_topic_has_the_brokers_replication_factor_unless_given_one(kbroker, topic):
    kbroker("produce", topic, input="a\n")
    [shown] = partitions(kbroker, topic)
    assert sorted(shown["replicas"]) == sorted(shown["in_sync_replicas"]) == [1, 2, 3]
    rows, replicas = kbroker.rows("topics", "describe", topic), ",".join(map(str, shown["replicas"]))
    assert rows[4][-3:] == ["LEADER", "REPLICAS", "IN-SYNC"]
    assert rows[5][:6] == ["0", "0", "1", "1", str(shown["leader"]), replicas]
    kbroker("topics", "create", f"{topic}-2", "--replication-factor", 2)
    assert len(partitions(kbroker, f"{topic}-2")[0]["replicas"]) == 2
    assert "replication factor" in kbroker.error("topics", "create", f"{topic}-4", "--replication-factor", 4).lower()


def test_groups_are_reached_on_every_coordinator(cluster, kbroker, topic, group):
    spread(kbroker, topic)
    names = sorted({coordinator(cluster, f"{group}-{n}").id: f"{group}-{n}" for n in range(10)}.values())
    assert len(names) == 3
    for name in names:
        kbroker("groups", "reset", name, "--to", "beginning", "-t", topic)
        assert kbroker.json("groups", "describe", name)["lag"] == 3
    assert [name for name in kbroker("groups", "list", "-q").split() if name.startswith(group)] == names
    kbroker("groups", "delete", *names)
    assert group not in kbroker("groups", "list")
    assert "does not exist" in kbroker.error("groups", "describe", names[0])


def test_a_live_member_is_shown_through_any_broker(cluster, kbroker, commands_at, topic, group):
    spread(kbroker, topic)
    settings = {"bootstrap.servers": kbroker.address, "group.id": group, "group.protocol": "consumer"}
    with confluent_kafka.Consumer(settings) as member:
        member.subscribe([topic])
        wait_until(lambda: (member.poll(0.05), len(member.assignment()))[1] == 3, "an assignment")
        for node in cluster.nodes:
            [shown] = commands_at(node.address).json("groups", "describe", group)["members"]
            assert shown["assignment"] == {topic: [0, 1, 2]}


def test_every_connection_logs_in(cluster, kbroker, commands_at, topic, tmp_path, monkeypatch):
    spread(kbroker, topic)
    secured = commands_at(cluster.sasl_address)
    assert "SASL" in secured.error("consume", topic)
    (tmp_path / "client.properties").write_text(
        f'security.protocol=SASL_PLAINTEXT\nsasl.jaas.config={PLAIN} username="alice" password="secret";\n'
    )
    monkeypatch.setenv(remote.COMMAND_CONFIG_VARIABLE, str(tmp_path / "client.properties"))
    assert secured.values(topic) == ["0", "1", "2"]


@pytest.mark.parametrize("spoil", [lose, depose])
def test_a_batch_in_doubt_is_sent_again_and_stored_once(kbroker, topic, spoil_once, spoil):
    kbroker("topics", "create", topic)
    spoilt = spoil_once(ProduceRequest, spoil)
    assert kbroker.attempt("produce", topic, input="a\nb\n").stderr == f"Wrote 2 records to '{topic}'.\n"
    assert (len(spoilt), kbroker.values(topic)) == (1, ["a", "b"])


@pytest.mark.parametrize("spoil", [lose, depose])
def test_without_a_producer_id_a_batch_in_doubt_is_not_sent_again(kbroker, topic, spoil_once, spoil):
    kbroker("topics", "create", topic)
    kbroker("produce", topic, input="a\n")
    spoil_once(
        InitProducerIdRequest, lambda reply: setattr(reply, "error_code", ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    )
    spoil_once(ProduceRequest, spoil)
    assert kbroker.error("produce", topic, input="b\n").endswith("0 records were written, and perhaps 1 more.")
    assert kbroker.values(topic) == ["a", "b"]


def test_a_change_whose_answer_is_lost_is_not_reported_as_refused(kbroker, topic, group, spoil_once):
    for kind in (CreateTopicsRequest, CreatePartitionsRequest, DeleteGroupsRequest, DeleteTopicsRequest):
        spoilt = spoil_once(kind, lose)
    kbroker("topics", "create", topic)
    kbroker("topics", "alter", topic, "-p", 2)
    kbroker("groups", "reset", group, "--to", "end", "-t", topic)
    kbroker("groups", "delete", group)
    kbroker("topics", "delete", topic)
    assert len(spoilt) == 4


def test_a_new_leader_that_lags_is_not_taken_for_the_end_of_the_topic(kbroker, topic, spoil_once):
    def lag(response):
        [answer] = response.responses[0].partitions
        answer.records, answer.high_watermark, answer.last_stable_offset = None, 0, 0

    kbroker("produce", topic, input="a\n")
    spoilt = spoil_once(FetchRequest, lag)
    assert (kbroker.values(topic), len(spoilt)) == (["a"], 1)


def test_a_reader_beyond_the_end_of_a_shortened_log_does_not_start_again(kbroker, topic):
    kbroker("produce", topic, input="a\n")
    with ClusterConnection(kbroker.address) as connection:
        consumer = Consumer(connection, topics.get(connection, topic), committed=True)
        with pytest.raises(ClientError, match="now ends at offset 1, before 5"):
            consumer.poll({0: 5})


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_produce_and_follow_lose_and_repeat_nothing_when_the_given_broker_goes(
    cluster, kbroker, topic, ending, tmp_path
):
    kbroker("topics", "create", topic, "-p", 3)
    doomed, shown, sent = cluster.node(partitions(kbroker, topic)[0]["leader"]), tmp_path / "shown", []

    def send(count):
        for _ in range(count):
            sent.append(str(len(sent)))
            print(json.dumps({"value": sent[-1], "partition": len(sent) % 3}), file=producer.stdin, flush=True)

    def have_arrived():
        assert (producer.poll(), follower.poll()) == (None, None)
        return shown.read_text().count("\n") >= len(sent)

    with (
        shown.open("w") as output,
        running("produce", topic, "--json", "-b", doomed.address, stdin=subprocess.PIPE) as producer,
        running("consume", topic, "--follow", "-b", doomed.address, stdout=output) as follower,
    ):
        send(30)
        wait_until(have_arrived, "the first records")
        send(3000)
        getattr(doomed, ending)()
        send(3000)
        wait_until(have_arrived, "the records around the failover")
        assert producer.communicate(timeout=PATIENCE_S)[1] == f"Wrote 6,030 records to '{topic}'.\n"
    for partition in range(3):
        assert [line for line in shown.read_text().split() if int(line) % 3 == partition] == sent[partition::3]


def test_a_coordinator_moves_and_a_partition_without_a_leader_is_named(cluster, commands_at, topic, group, monkeypatch):
    doomed = coordinator(cluster, group)
    kbroker = commands_at(next(node.address for node in cluster.nodes if node is not doomed))
    spread(kbroker, topic)
    [lost] = [each["partition"] for each in partitions(kbroker, topic) if each["leader"] == doomed.id]
    kept = (lost + 1) % 3
    with ClusterConnection(doomed.address) as connection:
        groups.commit(connection, group, {TopicPartition(topic, lost): 0, TopicPartition(topic, kept): 1})
        doomed.kill()
        groups.commit(connection, group, {TopicPartition(topic, kept): 0})
        assert group in [found.name for found in groups.find_all(connection)]

    described = kbroker.attempt("groups", "describe", group, "--json")
    assert {each["partition"]: each["lag"] for each in json.loads(described.stdout)["offsets"]} == {lost: None, kept: 1}
    assert f"no leader for partition {lost}" in described.stderr
    assert kbroker.rows("topics", "describe", topic)[5 + lost][:6] == [str(lost), "-", "-", "-", "-", str(doomed.id)]
    assert [topic, "3", "2"] in kbroker.rows("topics", "list")
    kbroker("produce", topic, "-p", kept, input="more\n")
    assert kbroker.values(topic, "-p", kept) == [str(kept), "more"]

    monkeypatch.setattr(remote, "connect", partial(remote.connect, timeout_s=3))
    for command in (["consume", topic], ["produce", topic, "-p", lost], ["topics", "purge", topic]):
        said = kbroker.error(*command, input="a\n")
        assert f"partition {lost} of topic '{topic}': it has no leader" in said
        assert f"(broker {doomed.id})" in said
        assert "perhaps" not in said


@pytest.mark.full
def test_a_leader_that_hangs_leaves_time_to_ask_its_successor(apache_kafka_cluster, commands_at, topic):
    cluster = apache_kafka_cluster.start()
    kbroker = commands_at(cluster.address)
    kbroker("produce", topic, input="a\n")
    leader = cluster.node(partitions(kbroker, topic)[0]["leader"])
    with ClusterConnection(leader.address, timeout_s=15) as connection:
        leader.process.send_signal(signal.SIGSTOP)
        try:
            [partition] = topics.get(connection, topic).partitions
        finally:
            leader.process.send_signal(signal.SIGCONT)
    assert (partition.end_offset, partition.leader != leader.id) == (1, True)


def test_copy_to_and_from_a_cluster(cluster, kbroker, kafka_broker, topic, group, request):
    def write(keys, *, committed=True):
        producer.begin_transaction()
        for partition, key in itertools.product(range(3), keys):
            producer.produce(topic, None if key == "t" else f"{key}{partition}", key, partition, headers={"h": key})
        producer.flush()
        (producer.commit_transaction if committed else producer.abort_transaction)(PATIENCE_S)

    def held(name):
        found = [(each["partition"], each["key"], each["value"], each["timestamp"]) for each in kbroker.records(name)]
        return sorted(found, key=lambda each: each[0])

    def copied(name):
        found = contents(kafka_broker, name)
        return [(number, key.decode(), value and value.decode(), time) for number, key, value, _, time in found]

    def is_compacted():
        write("z")  # only a segment that has been rolled is compacted
        return [key for partition, key, _, _ in held(topic) if partition == 0][:3] == ["b", "a", "t"]

    sent = f"{topic}-sent"
    kafka_broker.create_topic(sent, 3)
    for _ in range(2):
        for partition in range(3):
            kafka_broker.produce(sent, "v", "k", partition=partition, timestamp_ms=1000)
        Copier(kafka_broker.bootstrap_servers, kbroker.address)(sent)
        assert held(sent) == copied(sent)

    kept = {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"}
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.0", "min.insync.replicas": "2"}
    kbroker("topics", "create", topic, "-p", 3, *(f"--config={name}={value}" for name, value in (kept | eager).items()))
    settings = {"bootstrap.servers": kbroker.address, "transactional.id": topic, "compression.type": "zstd"}
    producer = confluent_kafka.Producer(settings)
    request.addfinalizer(producer.close)
    producer.init_transactions(PATIENCE_S)
    write("ab")
    write("xy", committed=False)
    write("at")
    wait_until(is_compacted, "compaction", interval_s=0.3)
    kbroker("topics", "alter", topic, "--config", "min.compaction.lag.ms=3600000")
    [tombstone] = [each for each in kbroker.records(topic, "-p", 0) if each["key"] == "t"]
    with ClusterConnection(kbroker.address) as connection:
        groups.commit(connection, group, {TopicPartition(topic, 0): tombstone["offset"]})

    copy = Copier(cluster.sasl_address, kafka_broker.bootstrap_servers, "--from-user", "alice:secret")
    assert "Left out min.insync.replicas=2" in copy(topic)
    assert kafka_broker.committed(group) == {(topic, 0): 2} != {(topic, 0): tombstone["offset"]}
    write("c")
    wait_until(lambda: sum(key == "c" for _, key, _, _ in held(topic)) == 3, "the transaction's markers")
    cluster.nodes[2].stop()
    assert "Copied 3 records" in copy(topic)
    # A compaction that was under way may have removed more of the filler since.
    assert [each for each in copied(topic) if each[1] != "z"] == [each for each in held(topic) if each[1] != "z"]
    assert all(each.headers == (("h", each.key),) for each in kafka_broker.records(topic))
    assert kept.items() <= settings_of(kafka_broker, topic).items()
