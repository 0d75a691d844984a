"""A share group in the console's JSON and in the metrics."""

from tests.support.batches import batch_of
from tests.support.share import ACCEPT, ShareMember, configure_group


def test_a_share_groups_lag_leaves_out_what_it_finished_out_of_turn(console, wire):
    console.send("GET", "/metrics")
    wire.create_topic("jobs")
    wire.produce("jobs", batch := batch_of(*[b"job"] * 5))
    configure_group(wire, "g", {"share.auto.offset.reset": "earliest"})
    with ShareMember(console.broker.address, "g", "jobs") as member:
        member.join().acquire(max_records=4, share_acquire_mode=1)
        member.acknowledge((0, 0, ACCEPT), (2, 2, ACCEPT))
        group, metrics = console.get("/api/group", id="g"), console.send("GET", "/metrics")[1].decode()
    [partition] = group["partitions"]
    assert (group["kind"], group["members"][0]["assignment"]) == ("share", {"jobs": [0]})
    assert (partition["committed_offset"], partition["lag"]) == (1, 3)
    assert 'kbroker_group_lag{group="g",partition="0",topic="jobs"} 3.0' in metrics
    assert 'kbroker_group_acquired_records{group="g",partition="0",topic="jobs"} 2.0' in metrics
    assert f'kbroker_fetched_bytes_total{{topic="jobs"}} {len(batch)}.0' in metrics
