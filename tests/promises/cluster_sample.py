"""What a sample of a cluster's folder holds. `test_cluster_folders.py` expects each piece.

Each partition is given its replicas and its leader, so that the sample does not depend on how they are placed.
"""

from kbroker.control.topics.partitions import coordinating_partition
from kbroker_protocol.messages.create_topics import CreatableReplicaAssignment, CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from tests.groups.offsets import commit_alone
from tests.promises.sample_state import begin
from tests.promises.samples import BROKER, IDEMPOTENT, one_record
from tests.support import admin_requests as admin

SETTINGS = {"node.id": 7, "offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}


def create(cluster, topic, *replicas):
    wanted = CreatableTopic(topic, -1, -1, [CreatableReplicaAssignment(0, list(replicas))])
    assert not cluster.connect().call(CreateTopicsRequest([wanted])).topics[0].error_code


def write(cluster, topic, value, acks=-1, **options):
    leader = cluster.connect(cluster.partition(topic).state.leader)
    assert not leader.produce(topic, one_record(value, **options), acks=acks).error_code


def lead(cluster, topic, node_id):
    cluster.settle()
    cluster.run(cluster.server.cluster.controller.move_leader, cluster.partition(topic), node_id)
    cluster.settle()


def diverge(cluster, topic, leader_id):
    """The leader crashes with a record that nobody else has, and broker 7 then stores another at that offset."""
    create(cluster, topic, leader_id, 7)
    write(cluster, topic, b"shared")
    cluster.do("hold-replication", 7)
    write(cluster, topic, b"only on the old leader", acks=1)
    cluster.do("crash", leader_id)
    cluster.do("release-replication", 7)
    write(cluster, topic, b"from the new leader")


def begin_a_truncation_that_the_kill_interrupts(cluster, disk):
    diverge(cluster, "half-cut", 8)
    disk.halt("half-cut", r"truncate .*\.log")
    cluster.do("start", 8)
    disk.wait_for("half-cut")


def write_state(cluster):
    """Leaves broker 9 crashed. Returns the ids that the cluster chose."""
    create(cluster, "events", 7, 8, 9)
    for sequence, leader_id in enumerate((7, 9, 8)):
        lead(cluster, "events", leader_id)
        write(cluster, "events", b"led by %d" % leader_id, base_sequence=sequence, **IDEMPOTENT)
    wire = cluster.connect(7)
    wire.call(admin.replace(BROKER, "", {"message.max.bytes": "500000"}))
    for node_id in 7, 8:
        cluster.connect(node_id).call(admin.replace(BROKER, str(node_id), {"message.max.bytes": f"{node_id}00000"}))
    _write_coordinators_state(cluster, wire)
    for topic, replicas in {"stranded": (9,), "moving": (7, 8), "left-behind": (7, 9)}.items():
        create(cluster, topic, *replicas)
        write(cluster, topic, b"kept")
    diverge(cluster, "diverged", 9)
    for topic, replicas in {"moving": (7, 9), "left-behind": (7, 8)}.items():
        cluster.run(cluster.server.cluster.controller.reassign, cluster.partition(topic), replicas)
    cluster.settle()
    found = wire.call(MetadataRequest(None))
    return {"cluster": found.cluster_id, "topics": {topic.name: topic.topic_id.hex() for topic in found.topics}}


def _write_coordinators_state(cluster, wire):
    for topic in "__consumer_offsets", "__transaction_state":
        cluster.run(coordinating_partition, cluster.server.cluster, topic, "any")
        lead(cluster, topic, 7)
    commit_alone(wire, "events", 2, "billing", 8)
    create(cluster, "payments", 7, 8, 9)
    for name, commits in ("committed", True), ("aborted", False), ("open", None):
        producer = begin(wire, name, "payments", name.encode())
        if commits is not None:
            assert not producer.end(commits)
            cluster.settle()
