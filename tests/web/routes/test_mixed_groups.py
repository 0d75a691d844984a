"""A group with classic and consumer members in the console's JSON."""

from tests.groups.classic_consumers import mix
from tests.groups.members import GROUP


def test_each_member_has_its_protocol_and_a_downgrade_has_its_reason(console, wire):
    wire.create_topic("orders", 4)
    classic, consumer = mix(wire)
    [summary], group = console.get("/api/groups")["groups"], console.get("/api/group", id=GROUP)
    assert (summary["kind"], summary["member_count"], summary["classic_member_count"]) == ("consumer", 2, 1)
    shares = [(member["protocol"], member["assignment"]) for member in group["members"]]
    assert shares == [("classic", {"orders": [0, 1]}), ("consumer", {"orders": [2, 3]})]

    consumer.leave()
    classic.settle()
    group = console.get("/api/group", id=GROUP)
    assert (group["kind"], group["state"]) == ("classic", "Stable")
    assert group["rebalances"][0]["reason"] == "no member uses group.protocol=consumer any more"
