"""Kafka Streams with `exactly_once_v2`, which speaks transaction version 2."""

import random
from collections import Counter
from pathlib import Path

import pytest

from kbroker_protocol.messages.metadata import MetadataRequest
from tests.ecosystem.jvm import committed_records, jars_of, java_program, wait_for
from tests.support.batches import batch_of
from tests.support.processes import BrokerProcess
from tests.support.transactions import LATEST, last_stable_offset
from tests.support.wire import Wire

PARTITIONS = 2
VOCABULARY = [b"red", b"green", b"blue", b"cyan", b"black"]
SOURCE = Path(__file__).with_name("WordCount.java")


def feed_until_a_transaction_is_open(broker, application, chance, words):
    """Returns after a commit, at a moment when newer counts are written and not committed."""

    def is_in_the_middle():
        more = chance.choices(VOCABULARY, k=50)
        assert not wire.produce("words", batch_of(*more), chance.randrange(PARTITIONS)).error_code
        words.extend(more)
        return stable_before < last_stable_offset(wire, "counts") < wire.list_offset("counts", LATEST).offset

    with Wire(broker.address) as wire:
        stable_before = wire.list_offset("counts", LATEST).offset + 1
        wait_for(application, is_in_the_middle, "an open transaction", interval_s=0.03)


def assert_counts_are_exact(address, application, words):
    with committed_records(address, "counts") as counts:
        wait_for(application, lambda: len(counts()) >= len(words), "a count for each word")
        steps = sorted((record.key(), int(record.value())) for record in counts())
    assert steps == sorted((word, step + 1) for word, total in Counter(words).items() for step in range(total))


@pytest.mark.full
@pytest.mark.timeout(600)
def test_counts_are_exact_although_the_broker_and_the_application_are_killed(tmp_path):
    chance, words = random.Random(1), []
    with BrokerProcess(tmp_path / "data") as broker:
        with Wire(broker.address) as wire:
            wire.create_topic("words", PARTITIONS)
            wire.create_topic("counts")
        with java_program(jars_of("kafka-streams"), SOURCE, broker.address, tmp_path / "state") as application:
            # The last round kills nothing: its words come after whatever the last kill might have doubled.
            for victims in ([broker], [application], [application, broker], [broker], []):
                feed_until_a_transaction_is_open(broker, application, chance, words)
                for victim in victims:
                    victim.kill()
                if broker in victims:
                    broker.start()
                application.revive()
            assert_counts_are_exact(broker.address, application, words)
        with Wire(broker.address) as wire:
            topics = {topic.name for topic in wire.call(MetadataRequest(None)).topics}

    assert {"word-count-totals-repartition", "word-count-totals-changelog"} <= topics


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.kafka_config({"min.insync.replicas": 2, "auto.leader.rebalance.enable": False})
def test_counts_are_exact_while_each_node_of_a_cluster_crashes_in_turn(kafka_cluster, tmp_path):
    chance, words, address = random.Random(1), [], kafka_cluster.bootstrap_servers
    kafka_cluster.create_topic("words", PARTITIONS)
    kafka_cluster.create_topic("counts")

    def feed_through(node):
        for topic, partition in [("counts", 0), *(("words", index) for index in range(PARTITIONS))]:
            kafka_cluster.move_leader(topic, partition, node)
        feed_until_a_transaction_is_open(node, application, chance, words)

    with java_program(jars_of("kafka-streams"), SOURCE, address, tmp_path / "state") as application:
        nodes = kafka_cluster.nodes
        for victim, survivor in zip(nodes, nodes[1:] + nodes[:1], strict=True):
            feed_through(victim)
            victim.crash()
            feed_through(survivor)
            victim.start()
            kafka_cluster.wait_until_in_sync()
        assert_counts_are_exact(address, application, words)
