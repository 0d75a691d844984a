"""A streams group in the console's JSON and in the metrics."""

from tests.groups.streams import WireStreams, settle
from tests.support.batches import batch_of


def test_a_member_is_shown_with_the_partitions_of_its_active_tasks(console, wire):
    wire.create_topic("orders")
    wire.produce("orders", batch_of(*[b"order"] * 9))
    member = WireStreams(wire, "a", "g")
    member.join()
    settle(member)
    member.commit("orders", 0)
    group, metrics = console.get("/api/group", id="g"), console.send("GET", "/metrics")[1].decode()
    assert (group["kind"], group["state"], group["protocol"]) == ("streams", "Stable", "sticky")
    assert group["members"][0]["assignment"] == {"orders": [0], "repartition": [0]}
    assert 'kbroker_group_lag{group="g",partition="0",topic="orders"} 2.0' in metrics
