"""Three nodes of kbroker and three of Apache Kafka go through the same failures, and give the same replies."""

from contextlib import closing

import pytest

from tests.conformance.differential.cluster_peer import ClusterPeer
from tests.conformance.differential.failovers import SETTINGS, Failovers
from tests.conformance.differential.search import differences
from tests.support.apache_kafka_cluster import QUICK_FAILOVER, ApacheKafkaCluster

# Kafka's default. With less, a busy machine could get a running broker fenced, which would change the epochs.
KAFKA_SETTINGS = QUICK_FAILOVER | SETTINGS | {"broker.session.timeout.ms": 9000}
# Each of these is on the compatibility page.
KNOWN_DIFFERENCES = {
    "assignments while a node is down: 7. to [1, 2]: ListPartitionReassignmentsRequest v0 to node 2": [
        "  reply.topics[0].partitions[0].removing_replicas: kbroker [], Kafka [2]"
    ]
}


def transcript_of(cluster):
    with closing(ClusterPeer(cluster)) as peer:
        return Failovers(peer).play()


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.kafka_config(SETTINGS)
def test_replies_are_the_same_as_kafkas_through_failovers(kafka_cluster, tmp_path):
    ours = transcript_of(kafka_cluster)
    with ApacheKafkaCluster(tmp_path, KAFKA_SETTINGS) as kafka:
        try:
            theirs = transcript_of(kafka)
        finally:
            for node in (kafka.controller, *kafka.nodes):
                print(f"Kafka's node {node.id}:\n{node.log[-3000:]}")

    assert list(ours) == list(theirs)
    found = {step: list(differences(ours[step], theirs[step], "reply")) for step in ours if ours[step] != theirs[step]}
    assert found == KNOWN_DIFFERENCES, "\n".join(line for step in found for line in (step, *found[step]))
