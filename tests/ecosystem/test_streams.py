"""Kafka Streams with `exactly_once_v2`, which speaks transaction version 2, in a classic or a streams group."""

import random
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from kbroker_protocol.messages.metadata import MetadataRequest
from tests.ecosystem.jvm import committed_records, jars_of, java_program, wait_for
from tests.groups.streams import describe, names
from tests.support.batches import batch_of
from tests.support.processes import BrokerProcess
from tests.support.transactions import LATEST, last_stable_offset
from tests.support.wire import Wire

PARTITIONS = 2
VOCABULARY = [b"red", b"green", b"blue", b"cyan", b"black"]
SOURCE = Path(__file__).with_name("WordCount.java")
STREAMS_GROUP = {"group.streams.num.standby.replicas": 1, "group.streams.session.timeout.ms": 5000}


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


def feed_through(cluster, node, application, chance, words):
    for topic, partition in [("counts", 0), *(("words", index) for index in range(PARTITIONS))]:
        cluster.move_leader(topic, partition, node)
    feed_until_a_transaction_is_open(node, application, chance, words)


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

    with java_program(jars_of("kafka-streams"), SOURCE, address, tmp_path / "state") as application:
        nodes = kafka_cluster.nodes
        for victim, survivor in zip(nodes, nodes[1:] + nodes[:1], strict=True):
            feed_through(kafka_cluster, victim, application, chance, words)
            victim.crash()
            feed_through(kafka_cluster, survivor, application, chance, words)
            victim.start()
            kafka_cluster.wait_until_in_sync()
        assert_counts_are_exact(address, application, words)


class Instances:
    """The instances of one application in a streams group. They share a JVM, which runs those that a file names."""

    def __init__(self, program, folder):
        self.program, self._folder = program, folder

    def run(self, *wanted):
        (self._folder / "next").write_text(" ".join(wanted))
        (self._folder / "next").replace(self._folder / "wanted")

    def await_tasks(self, coordinator, *wanted):
        """Until just these are in the group, each with its part of the active tasks."""

        def has_settled():
            with Wire(coordinator.address) as wire:
                group = describe(wire, "word-count")
            shares = {one.user_endpoint.host: len(names(one.assignment.active_tasks)) for one in group.members}
            is_whole = len(group.members) == len(wanted) and shares == dict.fromkeys(
                wanted, 2 * PARTITIONS // len(wanted)
            )
            return group.group_state == "Stable" and is_whole

        wait_for(self.program, has_settled, f"the tasks to be with {wanted}")

    def await_answers(self, words):
        """Each word is looked up on the instance that the first one names, and has a standby on another."""
        expected = sorted(f"{word.decode()} {total} with 1 standby" for word, total in Counter(words).items())
        answers = self._folder / "answers"
        wait_for(self.program, lambda: sorted(answers.read_text().splitlines()) == expected, f"the answers {expected}")


@contextmanager
def instances_of_word_count(address, folder):
    for name in ("wanted", "answers"):
        (folder / name).touch()
    arguments = [address, folder, *(word.decode() for word in VOCABULARY)]
    with java_program(jars_of("kafka-streams"), SOURCE.with_name("WordCountInstances.java"), *arguments) as program:
        yield Instances(program, folder)


@pytest.mark.full
@pytest.mark.timeout(600)
def test_a_streams_group_keeps_exact_counts_while_instances_come_and_go_and_the_broker_is_killed(tmp_path):
    chance, words = random.Random(1), []
    with (
        BrokerProcess(tmp_path / "data", STREAMS_GROUP) as broker,
        instances_of_word_count(broker.address, tmp_path) as app,
    ):
        with Wire(broker.address) as wire:
            wire.create_topic("words", PARTITIONS)
            wire.create_topic("counts")
        app.run("a")
        for wanted, victim in [("ab", broker), ("b", app.program), ("bc", broker)]:
            feed_until_a_transaction_is_open(broker, app.program, chance, words)
            app.run(*wanted)
            victim.kill()
            if victim is broker:
                broker.start()
            app.program.revive()
            app.await_tasks(broker, *wanted)
        feed_until_a_transaction_is_open(broker, app.program, chance, words)
        assert_counts_are_exact(broker.address, app.program, words)
        app.await_answers(words)


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.kafka_config(STREAMS_GROUP | {"min.insync.replicas": 2, "auto.leader.rebalance.enable": False})
def test_a_streams_group_keeps_exact_counts_while_instances_come_and_go_and_its_coordinator_crashes(
    kafka_cluster, tmp_path
):
    chance, words, address = random.Random(1), [], kafka_cluster.bootstrap_servers
    kafka_cluster.create_topic("words", PARTITIONS)
    kafka_cluster.create_topic("counts")
    with instances_of_word_count(address, tmp_path) as app:
        app.run("a")
        feed_through(kafka_cluster, kafka_cluster.nodes[0], app.program, chance, words)
        for wanted in ("ab", "bc"):
            victim = kafka_cluster.coordinator("word-count")
            feed_through(kafka_cluster, victim, app.program, chance, words)
            app.run(*wanted)
            victim.crash()
            app.await_tasks(kafka_cluster.coordinator("word-count"), *wanted)
            victim.start()
            kafka_cluster.wait_until_in_sync()
        feed_through(kafka_cluster, victim, app.program, chance, words)
        assert_counts_are_exact(address, app.program, words)
        app.await_answers(words)
