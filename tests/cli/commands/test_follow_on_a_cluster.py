"""`consume --follow` while partitions lose their leaders, or their records."""

import pytest

from kbroker.cli.commands.records.reading import TopicReader, Wanted
from kbroker.client.admin import topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError
from kbroker.client.records.consumer import Consumer
from kbroker.client.records.positions import Edge
from kbroker.testing import EmbeddedCluster


@pytest.fixture
def cluster():
    with EmbeddedCluster() as cluster:
        yield cluster


@pytest.fixture
def connection(cluster):
    with ClusterConnection(cluster.bootstrap_servers) as connection:
        yield connection


def following(connection, start):
    return TopicReader(connection, "t", Wanted((), start, Edge.END, committed=True, follow=True))


def polled(reader):
    """A leader's return shows in the poll after it."""
    return [record.value for _ in range(2) for _, _, record in reader.poll(briefly=True)]


@pytest.mark.parametrize("lost_before_the_start", [False, True])
def test_a_partition_without_a_leader_holds_up_no_other(cluster, connection, capsys, lost_before_the_start):
    cluster.create_topic("t", 2, replication_factor=1)
    cluster.produce("t", "old", partition=0, timestamp_ms=1)
    doomed = cluster.leader("t", 0)
    reader = None if lost_before_the_start else following(connection, Edge.END)
    doomed.stop()
    reader = reader or following(connection, Edge.END)
    cluster.produce("t", "other", partition=1)
    assert polled(reader) == [b"other"]
    doomed.start()
    cluster.produce("t", "back", partition=0)
    assert polled(reader) == [b"back"]
    assert capsys.readouterr().err.count("Partition 0 of topic 't' has no leader") == 1


def replace_all_but_the_first_record(cluster, meanwhile):
    cluster.create_topic("t", 1, {"min.insync.replicas": 1}, replication_factor=2)
    cluster.produce("t", "kept")
    leader, [follower] = cluster.leader("t"), cluster.followers("t")
    follower.stop()
    cluster.produce("t", "lost")
    reader = meanwhile()
    leader.crash()
    follower.start()
    cluster.elect_unclean_leader("t")
    for value in "ab":
        cluster.produce("t", value)
    return reader


@pytest.mark.parametrize("start", Edge)
def test_records_that_replace_lost_ones_are_not_missed(cluster, connection, capsys, start):
    def read_to_the_end():
        reader = following(connection, start)
        list(reader.backlog())
        return reader

    assert polled(replace_all_but_the_first_record(cluster, read_to_the_end)) == [b"a", b"b"]
    assert "has lost its records from offset 1 to 1" in capsys.readouterr().err


def test_a_reader_that_does_not_follow_fails_when_its_records_are_replaced(cluster, connection):
    def read_to_the_end():
        consumer = Consumer(connection, topics.get(connection, "t"), committed=True)
        list(consumer.read({0: range(2)}))
        return consumer

    consumer = replace_all_but_the_first_record(cluster, read_to_the_end)
    with pytest.raises(ClientError, match="has lost its records from offset 1 to 1"):
        list(consumer.read({0: range(2, 3)}))
