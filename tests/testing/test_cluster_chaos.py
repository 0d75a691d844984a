"""On a cluster, chaos brings real outages: they catch a write at acks=1, and spare correct code."""

import pytest

from kbroker.control.chaos.outages import Outages
from tests.testing.applications import VALUES, careless_producer, counting_consumer, retrying_producer, send_all

CRASHING_SEED, RESTARTING_SEED = 11, 16
"""With these, that outage follows the first Produce. With the first, no fault meets that request."""


def outages_after_one_write(cluster, seed, **topic):
    """Without chaos's other faults."""
    cluster.create_topic("orders", **topic)
    outages = []
    cluster._host.outages = Outages(seed, outages.append)
    send_all(cluster.bootstrap_servers, "orders", VALUES[:1], {"acks": 1})
    return outages


def test_a_crash_takes_the_write_that_was_just_acknowledged_at_acks_1(kafka_cluster):
    assert outages_after_one_write(kafka_cluster, CRASHING_SEED) == ["a crash of broker 1 after Produce"]
    assert kafka_cluster.leader("orders").id == 2
    kafka_cluster.wait_until_in_sync(timeout=0)
    assert [node.records("orders") for node in kafka_cluster.nodes] == [[]] * 3


def test_a_rolling_restart_restarts_each_node_and_loses_nothing(kafka_cluster):
    assert outages_after_one_write(kafka_cluster, RESTARTING_SEED) == ["a rolling restart after Produce"]
    assert [len(node.records("orders")) for node in kafka_cluster.nodes] == [1] * 3
    events = [line.partition("s  ")[2] for line in kafka_cluster._host.diary.timeline.lines()]
    expected = [f"broker {node_id} {what}" for node_id in (1, 2, 3) for what in ("stopped", "started")]
    assert [event for event in events if event in expected] == expected


@pytest.mark.parametrize("topic", [{"replication_factor": 1}, {"config": {"min.insync.replicas": 3}}])
def test_a_node_that_a_partition_needs_is_spared(kafka_cluster, topic):
    assert outages_after_one_write(kafka_cluster, CRASHING_SEED, **topic) == []


def test_what_the_test_has_broken_is_left_alone(kafka_cluster):
    kafka_cluster.node(3).hold_replication()
    assert outages_after_one_write(kafka_cluster, CRASHING_SEED) == []


def test_a_cluster_can_stop_in_the_middle_of_an_outage(kafka_cluster):
    assert outages_after_one_write(kafka_cluster, RESTARTING_SEED)
    kafka_cluster.crash()
    kafka_cluster.start()
    assert len(kafka_cluster.records("orders")) == 1


@pytest.mark.full
def test_the_marker_brings_outages_and_the_report_lists_them(run_pytest):
    source = """
        import pytest
        from confluent_kafka import Producer

        @pytest.mark.kafka_chaos(runs=10)
        def test_it(kafka_cluster):
            kafka_cluster.create_topic("orders")
            producer = Producer({"bootstrap.servers": kafka_cluster.bootstrap_servers, "acks": 1})
            producer.produce("orders", b"5")
            producer.flush()
            assert kafka_cluster.records("orders")
    """
    output = run_pytest(source, f"--kafka-seed={CRASHING_SEED}").stdout
    assert "\n  a crash of broker 1 after Produce\n" in output
    assert "only acks=all keeps a write through a failover" in output


@pytest.mark.full
@pytest.mark.kafka_chaos(runs=10)
@pytest.mark.parametrize("scenario", [retrying_producer, careless_producer, counting_consumer])
def test_correct_code_passes(kafka_cluster, scenario):
    scenario(kafka_cluster, is_corrected=True)
