"""A cluster's folder, as a release left it, opens whole. Never change a sample, or what is expected of it."""

import asyncio

import pytest

from kbroker.config import BrokerConfig
from kbroker.server import Server, StartupError
from kbroker_protocol.batch import split_batches
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.records import read_records
from tests.groups.offsets import committed
from tests.promises.samples import (
    BROKER,
    IDEMPOTENT,
    MADE_AT_MS,
    cluster_on,
    cluster_samples,
    one_record,
    unpack,
    values,
)
from tests.support import admin_requests as admin
from tests.support.transactions import WireProducer
from tests.support.waiting import wait_until

LATER_MS = MADE_AT_MS + 300_000


@pytest.fixture(scope="module", params=cluster_samples(), ids=lambda path: path.stem)
def sample(request):
    return request.param


@pytest.fixture(scope="module", params=["first start", "second start"])
def cluster(request, sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    ids = unpack(sample, folder)
    with cluster_on(folder, LATER_MS) as running:
        running.ids, running.folder = ids, folder
        if request.param == "second start":
            running.restart()
        running.settle()
        yield running


def leader(cluster, topic):
    return cluster.connect(cluster.partition(topic).state.leader)


def on_disk(folder, topic):
    """Each broker's records, as their leader epochs and values."""
    return {
        int(path.parents[1].name.removeprefix("node")): [
            (header.leader_epoch, record.value)
            for header, batch in split_batches(path.read_bytes())
            for record in read_records(batch)
        ]
        for path in folder.glob(f"*/node*/{topic}-0/*.log")
    }


def test_partitions_have_their_states_before_any_replica_catches_up(sample, tmp_path):
    async def states():
        unstarted = cluster_on(tmp_path, LATER_MS)
        server = Server(BrokerConfig.from_mapping(unstarted.settings), durable=False, clock=unstarted.clock)
        found = {topic.name: topic.partitions[0].state for topic in server.open().topics}
        await server.stop()
        return found

    unpack(sample, tmp_path)
    found = asyncio.run(states())
    # Each start raises every leader epoch by one.
    for topic, expected in {
        "events": ((7, 8, 9), {7, 8}, 8, 3),
        "diverged": ((9, 7), {7}, 7, 2),
        "stranded": ((9,), {9}, 9, 2),
        "left-behind": ((7, 8), {7, 8}, 7, 2),
        "moving": ((7, 9, 8), {7, 8}, 7, 1),
    }.items():
        state = found[topic]
        assert (state.replicas, set(state.in_sync), state.leader, state.leader_epoch) == expected, topic
    assert (found["moving"].adding, found["moving"].removing) == ((9,), (8,))


def test_the_cluster_its_brokers_and_its_topics_keep_their_ids(cluster):
    found = cluster.connect().call(MetadataRequest(None))
    assert (found.cluster_id, sorted(each.node_id for each in found.brokers)) == (cluster.ids["cluster"], [7, 8, 9])
    assert {topic.name: topic.topic_id.hex() for topic in found.topics} == cluster.ids["topics"]
    for topic in found.topics:
        assert sorted(topic.partitions[0].isr_nodes) == sorted(topic.partitions[0].replica_nodes), topic.name


def test_every_replica_keeps_its_records_and_leader_epochs(cluster):
    written = [(0, b"led by 7"), (1, b"led by 9"), (2, b"led by 8")]
    assert on_disk(cluster.folder, "events") == dict.fromkeys((7, 8, 9), written)
    for node in cluster.server.cluster.links.running():
        epochs = node.replicas.by_topic["events"][0].log.epochs
        assert [epochs.epoch_at(offset) for offset in range(3)] == [0, 1, 2]
    assert values(leader(cluster, "events"), "events") == {0: b"led by 7", 1: b"led by 9", 2: b"led by 8"}
    assert values(leader(cluster, "stranded"), "stranded") == {0: b"kept"}


def test_a_batch_that_an_earlier_leader_stored_is_still_a_duplicate(cluster):
    assert leader(cluster, "events").produce("events", one_record(b"", base_sequence=1, **IDEMPOTENT)).base_offset == 1


def test_a_crashed_leader_drops_what_only_it_had(cluster, sample):
    agreed = [(0, b"shared"), (1, b"from the new leader")]
    assert on_disk(cluster.folder, "diverged") == {7: agreed, 9: agreed}
    if "killed" in sample.name:
        assert on_disk(cluster.folder, "half-cut") == {7: agreed, 8: agreed}
    assert not list(cluster.folder.rglob("kbroker.cutting"))


@pytest.mark.parametrize(("topic", "replicas"), [("moving", (7, 9)), ("left-behind", (7, 8))])
def test_reassignments_end_with_the_records_on_the_new_replicas_alone(cluster, topic, replicas):
    assert cluster.partition(topic).state.replicas == replicas
    assert on_disk(cluster.folder, topic) == {node_id: [(0, b"kept")] for node_id in replicas}


def test_each_broker_keeps_its_own_settings(cluster):
    for node_id, expected in {7: "700000", 8: "800000", 9: "500000"}.items():
        [found] = cluster.connect(node_id).call(admin.describe(BROKER, str(node_id), "message.max.bytes")).results
        assert found.configs[0].value == expected


def test_offsets_and_transactions_are_kept(cluster):
    assert committed(leader(cluster, "__consumer_offsets"), "billing") == {"events": 2}
    payments = leader(cluster, "payments")
    assert values(payments, "payments") == {0: b"committed"}
    producer = WireProducer(leader(cluster, "__transaction_state"), "open")
    producer.id, producer.epoch = producer.describe().producer_id, producer.describe().producer_epoch
    assert producer.commit() == ErrorCode.NONE
    wait_until(lambda: list(values(payments, "payments").values()) == [b"committed", b"open"], "the commit")


@pytest.mark.parametrize("count", [1, 2, 4])
def test_another_number_of_brokers_is_refused_with_the_folder_untouched(sample, tmp_path, count):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    unpack(sample, tmp_path)
    before = contents()
    with pytest.raises(StartupError, match="--brokers"):
        cluster_on(tmp_path, LATER_MS, {"cluster.brokers": count}).__enter__()
    assert contents() == before
