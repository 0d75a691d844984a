import pytest


def values(records):
    return [record.value for record in records]


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_a_failover_keeps_what_the_fixture_wrote(kafka_cluster, how):
    kafka_cluster.create_topic("orders", config={"min.insync.replicas": 2})
    leader, (heir, _) = kafka_cluster.leader("orders", 0), kafka_cluster.followers("orders", 0)
    kafka_cluster.produce("orders", "before")
    getattr(leader, how)()
    assert not leader.is_running
    assert kafka_cluster.leader("orders", 0) == heir
    kafka_cluster.produce("orders", "after")
    assert values(kafka_cluster.records("orders")) == [b"before", b"after"]
    assert (leader.offsets("orders").end_offset, leader.offsets("orders").is_in_sync) == (1, False)
    leader.start()
    kafka_cluster.wait_until_in_sync()
    assert [values(node.records("orders")) for node in kafka_cluster.nodes] == [[b"before", b"after"]] * 3
