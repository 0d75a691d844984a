"""The routes behind the console's actions. The browser's tests follow their main paths."""

import json

from kbroker_protocol.records import Record, build_batch
from tests.support.batches import batch_of
from tests.support.share import ShareMember, configure_group
from tests.web.scenes import commit

TOPIC = "/api/topics/t"
CHANGES = [
    ("DELETE", "", {}),
    ("DELETE", "/records", {"force": True}),
    ("PATCH", "/settings", {"settings": {"retention.ms": 1}}),
    ("POST", "/partitions", {"partitions": 2}),
    ("POST", "/records", {"value": "v"}),
    ("POST", "/records/0/0/copies", {"to": "t"}),
]


def refusal(console, method, path, **body):
    status, data = console.send(method, path, body)
    return status, json.loads(data)["error"]


def test_no_change_reaches_a_later_topic_of_the_same_name_or_an_internal_one(console, wire):
    old_id = console.post("/api/topics", name="t")["id"]
    console.call("DELETE", TOPIC, {"topic_id": old_id})
    console.post(f"{TOPIC}/records", value="v")
    commit(wire, "g", "t", 0)
    for method, path, body in CHANGES:
        assert refusal(console, method, TOPIC + path, **body, topic_id=old_id)[0] == 409, path
    assert refusal(console, "POST", f"{TOPIC}/records/0/0/copies", to="t", to_topic_id=old_id)[0] == 409
    assert refusal(console, "POST", f"{TOPIC}/records/0/0/copies", to="missing")[0] == 404
    for method, path, body in CHANGES[:4]:
        assert refusal(console, method, f"/api/topics/__consumer_offsets{path}", **body)[0] == 403, path
    assert console.get(TOPIC)["message_count"] == 1


def test_a_compacted_topic_is_purged_only_by_force(console, wire):
    wire.create_topic("t", configs={"cleanup.policy": "compact"})
    wire.produce("t", batch_of(b"a"))
    assert refusal(console, "DELETE", f"{TOPIC}/records")[0] == 400
    assert console.call("DELETE", f"{TOPIC}/records", {"force": True}) == {"start_offsets": [1]}
    console.post("/api/advance-time", duration_ms=600_000)
    assert console.get(TOPIC)["size_bytes"] == 0


def test_the_topic_of_a_running_registry_is_not_purged_under_it(registry_console):
    registry_console.post("/api/topics", name="_schemas", settings={"cleanup.policy": "compact"})
    status, cause = refusal(registry_console, "DELETE", "/api/topics/_schemas/records", force=True)
    assert (status, "Schema Registry" in cause) == (403, True)


def test_settings_change_all_together_or_not_at_all(console, wire):
    wire.create_topic("t", configs={"segment.ms": 60_000, "retention.bytes": 5})
    for name, value in ("retnetion.ms", None), ("retention.ms", "soon"):
        status, cause = refusal(console, "PATCH", f"{TOPIC}/settings", settings={"segment.ms": None, name: value})
        assert (status, name in cause) == (400, True)
    rows = console.call("PATCH", f"{TOPIC}/settings", {"settings": {"retention.bytes": None, "retention.ms": 7}})
    overridden = {each["name"]: each["value"] for each in rows["settings"] if each["is_overridden"]}
    assert overridden == {"retention.ms": "7", "segment.ms": "60000"}


def test_added_partitions_have_the_topics_replicas_and_none_can_be_taken_away(cluster_console):
    cluster_console.post("/api/topics", name="t", replication_factor=2)
    assert cluster_console.post(f"{TOPIC}/partitions", partitions=3)["partition_count"] == 3
    assert [len(each["replicas"]) for each in cluster_console.get(f"{TOPIC}/partitions")["partitions"]] == [2, 2, 2]
    assert refusal(cluster_console, "POST", f"{TOPIC}/partitions", partitions=2)[0] == 400


def test_a_copy_in_its_own_topic_keeps_its_partition_and_is_read_whole(console, wire):
    wire.create_topic("t", 3)
    for index in range(3):
        wire.produce("t", build_batch([Record(b"k", b"v" * 20_000, [("h", b"")] * 60)]), index)
        assert console.post(f"{TOPIC}/records/{index}/0/copies", to="t")["partition"] == index
    copy = console.get(f"{TOPIC}/records/2/1")
    assert (copy["value"], len(copy["headers"])) == ({"size_bytes": 20_000, "text": "v" * 20_000}, 60)


def test_a_rewind_keeps_to_the_log_and_to_the_partitions_that_it_names(console, wire):
    wire.create_topic("t", 2)
    wire.produce("t", batch_of(b"a", b"b"))
    commit(wire, "g", "t", 1)
    moved = console.post("/api/group/rewind", id="g", to="offset", offset=99, topic="t", partition=0)["partitions"]
    assert moved == [{"topic": "t", "partition": 0, "committed_offset": 1, "offset": 2, "lag": 0}]
    assert [each["committed_offset"] for each in console.get("/api/group", id="g")["partitions"]] == [2, None]
    for wrong, status in [
        ({"to": "time"}, 400),
        ({"offset": 1}, 400),
        ({"partition": 0}, 400),
        ({"topic": "t", "partition": 2}, 404),
        ({"topic": "missing"}, 404),
        ({"id": "missing"}, 404),
    ]:
        assert refusal(console, "POST", "/api/group/rewind", **{"id": "g", "to": "start"} | wrong)[0] == status, wrong


def test_a_share_group_is_rewound_and_deleted(console, wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"a", b"b"))
    configure_group(wire, "g", {"share.auto.offset.reset": "earliest"})
    with ShareMember(console.broker.address, "g", "t") as member:
        member.join().acquire()
        member.leave()
    console.post("/api/group/rewind", id="g", to="offset", offset=1)
    assert console.get("/api/group", id="g")["behind"] == 1
    console.call("DELETE", "/api/group", {"id": "g"})
    assert console.get("/api/groups")["groups"] == []
