"""No look into a large broker keeps the loop from its clients. Work is counted in function calls, and not timed."""

import asyncio
import gc
import json
import os
import sys
from contextlib import closing, contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.records import Record, build_batch
from kbroker_storage.producers.state import Producer
from tests.support.embedded import BrokerThread
from tests.support.loop_holds import append_singles, commits, console_of, turns_of
from tests.support.share import ShareMember, alter_share_offsets, configure_group
from tests.support.waiting import wait_until

BATCHES = 20_000
GROUPS = 2000
MAX_CALLS_IN_A_TURN = 25_000


@contextmanager
def giving_way(broker):
    calls = 0

    def count(_frame, event, _argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    broker.run(sys.setprofile, count)
    try:
        with turns_of(broker, lambda: calls) as most:
            yield
    finally:
        broker.run(sys.setprofile, None)
    assert 0 < most[0] < MAX_CALLS_IN_A_TURN


def fill(broker):
    """All the batches but the last have one timestamp, which is returned."""
    now_ms = broker.clock.wall_ms()
    broker.connect().create_topic("orders")
    append_singles(broker, "orders", BATCHES - 1, now_ms)
    append_singles(broker, "orders", 1, now_ms + 10)
    return now_ms


def add_groups(broker, count):
    wire = broker.connect()
    for request in commits("orders", count):
        wire.call(request, 8)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    with BrokerThread(tmp_path_factory.mktemp("large")) as broker, console_of(broker) as console:
        now_ms = fill(broker)
        add_groups(broker, GROUPS)
        yield broker, console, now_ms


def test_a_wait_for_records_gives_way_while_it_counts_them(large):
    broker, console, _ = large
    with giving_way(broker):
        found = console.get("/api/wait/records", topic="orders", count=1500, timeout_ms=0)
    assert found["count"] == BATCHES
    assert [record["offset"] for record in found["records"]] == list(range(1000))


def test_a_wait_that_times_out_gives_way_while_it_says_why(large):
    broker, console, _ = large
    with giving_way(broker):
        _, answer = console.send("GET", "/api/wait/caught-up?group=group-0&timeout_ms=1")
    assert f"behind by {BATCHES} in orders-0" in json.loads(answer)["error"]


def test_metrics_of_many_groups_give_way_and_name_each_metric_once(large):
    broker, console, _ = large
    with giving_way(broker):
        text = console.send("GET", "/metrics")[1].decode()
    [lags] = [family for family in text_string_to_metric_families(text) if family.name == "kbroker_group_lag"]
    assert [sample.value for sample in lags.samples] == [BATCHES] * GROUPS
    assert text.count("# TYPE kbroker_group_lag ") == 1


def test_listing_and_sampling_many_groups_give_way(large):
    broker, console, _ = large
    with giving_way(broker):
        listed = console.get("/api/groups")["groups"]
        [position] = console.get("/api/group", id="group-7")["partitions"]
    assert [group["id"] for group in listed] == sorted(f"group-{number}" for number in range(GROUPS))
    assert position["lag_history"][0] == BATCHES


def test_a_search_by_time_skips_batches_that_share_a_timestamp(large):
    broker, _, now_ms = large
    wire = broker.connect()
    with giving_way(broker):
        assert wire.list_offset("orders", now_ms + 5).offset == BATCHES - 1


def test_a_search_by_time_skips_deleted_records(broker, wire):
    fill(broker)
    broker.run(
        lambda: [broker.server.cluster.topics.get("orders").partitions[0].leader.delete_records_before(BATCHES - 5)]
    )
    with giving_way(broker):
        assert wire.list_offset("orders", 0).offset == BATCHES - 5


def test_a_reset_gives_way(broker):
    with console_of(broker) as console:
        broker.connect().create_topic("orders")
        add_groups(broker, 300)
        with giving_way(broker):
            console.post("/api/reset")
        assert console.get("/api/groups") == {"groups": []}


def test_making_and_purging_many_partitions_give_way(broker):
    with console_of(broker) as console, giving_way(broker):
        assert console.post("/api/topics", name="wide", partitions=500)["partition_count"] == 500
        assert console.call("DELETE", "/api/topics/wide/records") == {"start_offsets": [0] * 500}


@pytest.mark.parametrize(("method", "path"), [("DELETE", "/api/topics/wide"), ("POST", "/api/reset")])
def test_deleting_a_wide_topic_gives_way(broker, method, path):
    with console_of(broker) as console:
        console.post("/api/topics", name="wide", partitions=500)
        with giving_way(broker):
            console.call(method, path)
    assert not list(broker.data_dir.glob("wide-*[0-9]"))


@pytest.mark.parametrize("kind", ["classic", "share"])
def test_looks_at_one_group_of_many_partitions_give_way(broker, kind):
    count = 1500
    with console_of(broker) as console:
        wire = broker.connect()
        wire.create_topic("wide", count)
        if kind == "share":
            alter_share_offsets(wire, "readers", "wide", dict.fromkeys(range(count), 0))
        else:
            partitions = [OffsetCommitRequestPartition(index, 0) for index in range(count)]
            wire.call(
                OffsetCommitRequest("readers", topics=[OffsetCommitRequestTopic("wide", partitions=partitions)]), 8
            )
        with giving_way(broker):
            assert len(console.get("/api/group", id="readers")["partitions"]) == count
            assert console.get("/api/groups")["groups"][0]["topics"] == ["wide"]
            assert console.send("GET", "/metrics")[1].count(b"kbroker_group_lag{") == count
            console.get("/api/wait/caught-up", group="readers")


def test_an_idle_group_and_its_samples_add_one_object_to_a_garbage_collection(broker):
    def tracked():
        gc.collect()
        gc.collect()  # nested tuples leave the collector's care one level at a time
        return len(gc.get_objects())

    with console_of(broker) as console:
        broker.connect().create_topic("orders")
        add_groups(broker, 1)
        console.get("/api/group", id="group-0")
        console.post("/api/reset")
        broker.connect().create_topic("orders")
        before = tracked()
        add_groups(broker, 1000)
        console.get("/api/group", id="group-0")
        assert tracked() - before < 1500


def test_a_name_is_taken_until_its_deletion_ends_and_an_abandoned_deletion_is_finished(broker, wire):
    wire.create_topic("wide", 3)
    topics = broker.server.cluster.topics
    steps = topics.delete_in_steps(topics.get("wide"))
    broker.run(next, steps)
    with pytest.raises(KafkaError, match="deleting"):
        broker.run(lambda: topics.create("wide", 3, {}, reason="a test"))
    broker.run(steps.close)
    assert not list(broker.data_dir.glob("wide-*[0-9]"))
    wire.create_topic("wide", 3)


def test_checkpoints_give_way_and_leave_out_what_is_deleted_meanwhile(broker, wire):
    wire.create_topic("wide", 300)
    wire.create_topic("doomed")
    cluster = broker.server.cluster
    steps = cluster.links.running()[0].logs.write_checkpoints_in_steps()
    broker.run(next, steps)
    broker.run(lambda: cluster.topics.delete(cluster.topics.get("doomed")))
    broker.run(list, steps)
    lines = (broker.data_dir / "replication-offset-checkpoint").read_text().splitlines()
    assert lines == ["0", "300", *(f"wide {index} 0" for index in range(300))]


def test_the_cleaner_gives_way_among_partitions_that_it_does_not_compact(broker, wire):
    wire.create_topic("wide", 450)

    async def count_turns():
        looking, turns = asyncio.create_task(broker.server.cluster.links.nodes[1]._cleanup._compact_topics()), 0
        while not looking.done():
            await asyncio.sleep(0)
            turns += 1
        return turns

    assert broker.run(count_turns) > 2


def test_expiring_many_producers_of_one_partition_gives_way(broker, wire):
    wire.create_topic("orders")
    producers = broker.server.cluster.topics.get("orders").partitions[0].log.producers.by_id
    broker.run(producers.update, {number: Producer(0, [], 0, 0) for number in range(10_000)})
    with giving_way(broker):
        broker.run(broker.server.cluster.housekeeping.run_all)
    assert not producers


def test_retention_gives_way_while_it_reads_the_times_of_many_segments(broker, wire):
    wire.create_topic("orders")
    replica = broker.server.cluster.topics.get("orders").partitions[0].leader
    batch = build_batch([Record(value=b"old", timestamp_ms=broker.clock.wall_ms())])
    broker.run(lambda: [(replica.append_own(batch), replica.roll()) for _ in range(250)])
    wire = broker.restart()
    broker.clock.ahead_ms += 8 * 24 * 3_600_000
    with giving_way(broker):
        broker.run(broker.server.cluster.housekeeping.run_all)
    assert wire.list_offset("orders", -2).offset == 250


def test_finding_one_record_of_a_large_compressed_batch_gives_way(broker):
    records = [Record(value=b"%030d" % number, timestamp_ms=broker.clock.wall_ms()) for number in range(BATCHES)]
    with console_of(broker) as console:
        wire = broker.connect()
        wire.create_topic("orders")
        wire.produce("orders", bytes(build_batch(records, compression=Compression.GZIP)))
        with giving_way(broker):
            assert console.send("GET", f"/api/topics/orders/records/0/{BATCHES - 1}/value")[1] == records[-1].value


@pytest.fixture(params=[os.remove, lambda path: os.truncate(path, 0)], ids=["deleted", "emptied"])
def unindexed(request, broker):
    """A connection to a broker whose large segment has lost its offset index, and the segment's first timestamp."""
    now_ms = fill(broker)
    broker.stop()
    request.param(next(broker.data_dir.glob("orders-0/*.index")))
    broker.start()
    return broker.connect(), now_ms


def test_a_fetch_meets_no_error_while_an_index_is_rebuilt(broker, unindexed):
    wire, _ = unindexed

    def fetch():
        answer = wire.fetch("orders", BATCHES - 1)
        assert (answer.error_code, answer.high_watermark) == (ErrorCode.NONE, BATCHES)
        return answer.records

    with giving_way(broker):
        assert int.from_bytes(wait_until(fetch, "the last record")[:8]) == BATCHES - 1


@pytest.mark.parametrize(("reset", "min_bytes"), [("by_duration:PT1H", 1), (None, 1), (None, 50)])
def test_a_share_fetch_waits_for_a_rebuild(broker, reset, min_bytes):
    fill(broker)
    wire = broker.connect()
    if reset:
        configure_group(wire, "workers", {"share.auto.offset.reset": reset})
    else:
        alter_share_offsets(wire, "workers", "orders", {0: BATCHES - 2})
    broker.stop()
    os.remove(next(broker.data_dir.glob("orders-0/*.index")))
    broker.start()
    with closing(ShareMember(broker.address, "workers", "orders").join()) as member:
        [(first_offset, _, _), *_] = member.acquire(max_wait_ms=20_000, min_bytes=min_bytes)
    assert first_offset == (0 if reset else BATCHES - 2)


def test_appends_go_on_during_a_rebuild_and_a_search_waits_for_it(broker, unindexed):
    wire, now_ms = unindexed
    batch = bytes(build_batch([Record(value=b"late", timestamp_ms=now_ms + 20)]))
    wire.list_offset("orders", -1)
    with giving_way(broker):
        assert wire.produce("orders", batch).base_offset == BATCHES
        assert wire.list_offset("orders", now_ms + 15).offset == BATCHES


def test_retention_gives_way_while_it_rebuilds_an_index(broker, unindexed):
    broker.clock.ahead_ms += 8 * 24 * 3_600_000
    with giving_way(broker):
        broker.run(broker.server.cluster.housekeeping.run_all)
    assert broker.connect().list_offset("orders", -2).offset == BATCHES
