"""Apache Kafka's tools for topics, elections and reassignment against three nodes, with what they print checked."""

import json
import re
import shlex

import pytest

from tests.support.java import run_kafka_tool

pytestmark = [
    pytest.mark.full,
    pytest.mark.timeout(600),
    # However slowly the tools start, nothing changes between two of them.
    pytest.mark.kafka_config({"auto.leader.rebalance.enable": False, "replica.lag.time.max.ms": 600_000}),
]


@pytest.fixture
def tool(kafka_cluster):
    def run(command_line, **options):
        name, *arguments = shlex.split(command_line)
        finished = run_kafka_tool(name, "--bootstrap-server", kafka_cluster.bootstrap_servers, *arguments, **options)
        return finished.stdout + finished.stderr

    return run


def leaders_replicas_and_in_sync(printed):
    return re.findall(r"Leader: (\S+)\tReplicas: (\S+)\tIsr: (\S*)", printed)


def test_the_topic_tool_shows_a_failover_and_the_election_tool_undoes_it(tool, kafka_cluster):
    tool("TopicCommand --create --topic orders --replica-assignment 1:2:3")
    kafka_cluster.node(1).crash()
    printed = tool("TopicCommand --describe --under-replicated-partitions")
    assert leaders_replicas_and_in_sync(printed) == [("2", "1,2,3", "2,3")]
    kafka_cluster.node(1).start()
    kafka_cluster.wait_until_in_sync()
    printed = tool("LeaderElectionCommand --election-type preferred --all-topic-partitions")
    assert "Successfully completed leader election (PREFERRED) for partitions orders-0\n" in printed
    assert kafka_cluster.leader("orders").id == 1


def test_the_election_tool_elects_a_replica_that_is_out_of_sync(tool, kafka_cluster):
    kafka_cluster.create_topic("orders", replication_factor=2)
    leader, [follower] = kafka_cluster.leader("orders"), kafka_cluster.followers("orders")
    follower.stop()
    leader.crash()
    follower.start()
    printed = tool("TopicCommand --describe --unavailable-partitions")
    assert leaders_replicas_and_in_sync(printed) == [("none", f"{leader.id},{follower.id}", "")]
    tool("LeaderElectionCommand --election-type unclean --topic orders --partition 0")
    assert kafka_cluster.leader("orders") == follower


def test_the_reassignment_tool_executes_lists_cancels_and_verifies(tool, kafka_cluster, tmp_path):
    tool("TopicCommand --create --topic orders --replica-assignment 1:2")
    kafka_cluster.produce("orders", b"kept")
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "partitions": [{"topic": "orders", "partition": 0, "replicas": [3, 2]}]}))
    reassign = f"ReassignPartitionsCommand --reassignment-json-file {plan}"

    kafka_cluster.node(3).hold_replication()
    assert "Successfully started partition reassignment for orders-0" in tool(f"{reassign} --execute --throttle 100000")
    assert "orders-0: replicas: 3,2,1. adding: 3. removing: 1." in tool("ReassignPartitionsCommand --list")
    assert "Successfully cancelled partition reassignment for: orders-0" in tool(f"{reassign} --cancel")
    assert {node.id for node in (kafka_cluster.leader("orders"), *kafka_cluster.followers("orders"))} == {1, 2}

    kafka_cluster.node(3).release_replication()
    tool(f"{reassign} --execute")
    kafka_cluster.wait_until_in_sync()
    assert "Reassignment of partition orders-0 is completed." in tool(f"{reassign} --verify")
    assert [node.id for node in (kafka_cluster.leader("orders"), *kafka_cluster.followers("orders"))] == [3, 2]
    assert [record.value for record in kafka_cluster.node(3).records("orders")] == [b"kept"]
