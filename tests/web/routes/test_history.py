"""What the console makes of its clients' fetches, departures and errors."""

import pytest
from msgspec.structs import replace

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.groups.consumers import WireConsumer
from tests.support.batches import batch_of
from tests.support.waiting import wait_until
from tests.support.wire import Wire, fetch_request


def test_a_fetch_is_credited_to_a_group_only_where_there_is_no_doubt(console, wire):
    def fetch_offsets():
        return [console.get("/api/group", id=group)["partitions"][0]["fetch_offset"] for group in groups]

    wire.create_topic("t")
    wire.produce("t", batch_of(b"a", b"b"))
    groups = ["one"]
    WireConsumer(wire, "a", "one").join("t")
    assert fetch_offsets() == [None]
    session_id = wire.call(opening := fetch_request("t", 2, session_epoch=0), 12).session_id
    wire.call(replace(opening, topics=[], session_id=session_id, session_epoch=1), 12)
    assert fetch_offsets() == [2]
    groups.append("two")
    WireConsumer(wire, "b", "two").join("t")  # with the same client id
    assert fetch_offsets() == [None, None]
    with Wire(console.broker.address) as other:
        for offset, found in (1, None), (2, 2):
            other.fetch("t", offset)
            assert fetch_offsets() == [found, found]
    wait_until(lambda: fetch_offsets() == [None, None], "the closed connection to be forgotten")


@pytest.mark.parametrize(
    ("reason", "warning_count"),
    [("consumer poll timeout has expired.", 1), ("the consumer is being closed", 0), (None, 0)],
)
def test_a_member_that_leaves_for_good_is_blamed_only_by_its_own_words(console, reason, warning_count):
    protocols = [JoinGroupRequestProtocol("range", b"")]
    for _ in range(4):
        with Wire(console.broker.address) as wire:
            joined = wire.call(JoinGroupRequest("g", 60_000, 60_000, protocol_type="consumer", protocols=protocols), 3)
            wire.call(LeaveGroupRequest("g", members=[MemberIdentity(joined.member_id, reason=reason)]))
    group = console.get("/api/group", id="g")
    assert (group["events"][0]["client_reason"], len(group["warnings"])) == (reason, warning_count)
    console.post("/api/advance-time", duration_ms=30 * 60_000)
    assert console.send("GET", "/api/group?id=g")[1].count(b"max.poll.interval.ms") == 0


def test_a_static_members_restarts_are_listed_though_they_cause_no_rebalance(console, wire):
    wire.create_topic("t")
    for number in range(4):
        member = WireConsumer(wire, f"run-{number}", "g", instance_id="one")
        assert member.join("t") == member.leave() == ErrorCode.NONE
    group = console.get("/api/group", id="g")
    assert [(each["client_id"], each["generation"]) for each in group["events"][:3]] == [("wire", None)] * 3
    assert len(group["rebalances"]) == 1
    assert "Static member 'one' has restarted 3 times" in group["warnings"][0]


def test_a_rolling_restart_of_static_members_with_one_client_id_is_no_crash_loop(console, wire):
    wire.create_topic("t")
    for number in range(6):
        member = WireConsumer(wire, f"run-{number}", "g", instance_id=f"pod-{number % 3}")
        assert member.join("t") == member.leave() == ErrorCode.NONE
    assert console.get("/api/group", id="g")["warnings"] == []


def test_a_crash_loop_is_noticed_though_each_start_has_a_new_client_id(console):
    protocols = [JoinGroupRequestProtocol("range", b"")]
    for number in range(3):
        assert number == 0 or console.get("/api/group", id="g")["warnings"] == []
        with Wire(console.broker.address, f"pod-{number}") as wire:
            wire.call(JoinGroupRequest("g", 100, 60_000, protocol_type="consumer", protocols=protocols), 3)
        console.get("/api/wait/group", group="g", members=0)
    [warning] = console.get("/api/group", id="g")["warnings"]
    assert warning.startswith("Members with different client ids have stopped without leaving the group 3 times")


def test_fetches_are_kept_only_once_somebody_looks_at_the_console(console, wire):
    def offset_after_a_fetch_from(offset):
        wire.fetch("t", offset)
        return console.get("/api/group", id="g")["partitions"][0]["fetch_offset"]

    wire.create_topic("t")
    wire.produce("t", batch_of(b"a", b"b"))
    WireConsumer(wire, "a", "g").join("t")
    assert [offset_after_a_fetch_from(offset) for offset in (0, 1)] == [None, 1]


def test_closed_connections_are_folded_only_on_request(console):
    def closed(**query):
        rows = [each for each in console.get("/api/connections", **query)["connections"] if each["closed_ms"]]
        return [(each["count"], each["errors"][0]["count"]) for each in rows]

    for _ in range(3):
        with Wire(console.broker.address, "retrying") as wire:
            assert wire.fetch("missing").error_code
    wait_until(lambda: closed(fold="true") == [(3, 3)], "one row for all three")
    assert closed() == [(1, 1)] * 3


def test_a_hint_that_is_old_or_dismissed_is_still_among_the_hints(console, wire):
    for name, typo in ("orders", "odrers"), ("invoices", "invoice"):
        console.post(f"/api/topics/{name}/records", value="v")
        wire.call(MetadataRequest([MetadataRequestTopic(name=typo)], allow_auto_topic_creation=False), 9)
    first, second = console.get("/api/broker")["hints"]
    console.call("DELETE", "/api/hints", {"text": first})
    assert console.get("/api/broker")["fresh_hints"] == [second]
    console.post("/api/advance-time", duration_ms=600_000)
    broker = console.get("/api/broker")
    assert (broker["hints"], broker["fresh_hints"]) == ([first, second], [])


def test_clients_that_fail_alike_under_ever_new_ids_push_out_only_each_other(console):
    console.post("/api/topics", name="t")
    for client_id, topic in [("lone", "t"), *((f"retry-{n}", "missing") for n in range(60))]:
        with Wire(console.broker.address, client_id) as wire:
            assert wire.fetch(topic, 99).error_code
    wait_until(lambda: all(each["closed_ms"] for each in console.get("/api/connections")["connections"]), "closing")
    kept = [each["client_id"] for each in console.get("/api/connections", fold="true")["connections"]]
    assert (len(kept), "lone" in kept) == (50, True)
