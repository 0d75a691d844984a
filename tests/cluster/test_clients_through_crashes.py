"""Real clients write and read while each node of a cluster crashes in turn."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.support.clients import Client, Record
from tests.support.waiting import PATIENCE_S, wait_until

PARTITIONS = 3
ROUND_RECORDS = 30


@pytest.mark.full
@pytest.mark.timeout(300)
@pytest.mark.needs("idempotence")
# A follower that is held back must stay in the in-sync set, however slow the client is.
@pytest.mark.kafka_config({"replica.lag.time.max.ms": 600_000})
def test_nothing_is_lost_or_repeated_while_each_node_crashes_with_writes_in_flight(driver, kafka_cluster):
    kafka_cluster.create_topic("orders", PARTITIONS, {"min.insync.replicas": 2})
    numbers, sent, received = count(), [], []

    def next_records():
        records = [Record(str(next(numbers)), partition=index % PARTITIONS) for index in range(ROUND_RECORDS)]
        sent.extend(records)
        return records

    def read_and_commit():
        received.extend(consumer.take(len(sent) - len(received)))
        consumer.commit()

    with ThreadPoolExecutor(1) as background, Client(driver, kafka_cluster.bootstrap_servers) as client:
        producer = client.producer({"enable.idempotence": True, "acks": "all"})
        consumer = client.consumer("orders", {"group.id": "billing", "enable.auto.commit": False})
        consumer.subscribe()
        offsets = producer.send("orders", next_records())
        read_and_commit()
        for partition, victim in enumerate(kafka_cluster.nodes):
            # A write that waits for the held follower blocks its connection, so each node leads only one partition.
            for index, node in enumerate(kafka_cluster.nodes):
                kafka_cluster.move_leader("orders", index, node)
            heir, other = kafka_cluster.followers("orders", partition)
            # The heir either has the unacknowledged write, and must not store its retry, or lacks it, and must.
            held = heir if partition % 2 else other
            stored = len(victim.records("orders", partition))
            held.hold_replication()
            sending = background.submit(producer.send, "orders", next_records())
            wait_until(lambda: len(victim.records("orders", partition)) > stored, "a write in flight")  # noqa: B023
            victim.crash()
            held.release_replication()
            offsets += sending.result(PATIENCE_S)
            read_and_commit()
            victim.start()
            kafka_cluster.wait_until_in_sync()

    assert offsets == [index // PARTITIONS for index in range(len(sent))]
    assert kafka_cluster.committed("billing") == {
        ("orders", partition): len(sent) // PARTITIONS for partition in range(PARTITIONS)
    }
    for partition in range(PARTITIONS):
        expected = [record.value for record in sent if record.partition == partition]
        assert [record.value for record in received if record.partition == partition] == expected
        for node in kafka_cluster.nodes:
            assert [record.value.decode() for record in node.records("orders", partition)] == expected
