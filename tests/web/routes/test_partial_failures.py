"""A request that fails after it has changed something says what it changed."""

import errno
import json
import shutil

import pytest

from kbroker_protocol.errors import NOT_SYNCED
from tests.storage.disks import WatchedFileSystem
from tests.support.embedded import BrokerThread
from tests.support.loop_holds import append_singles, commits, console_of
from tests.support.share import alter_share_offsets, share_offsets


@pytest.fixture
def broker(tmp_path):
    with BrokerThread(tmp_path, {"connections.max.idle.ms": -1}, WatchedFileSystem()) as running:
        yield running


@pytest.fixture
def console(broker):
    with console_of(broker) as opened:
        opened.post("/api/topics", name="orders", partitions=3)
        append_singles(broker, "orders", 2, broker.clock.wall_ms())
        yield opened


def failure(console, method, path):
    status, answer = console.send(method, path)
    assert status == 507
    return json.loads(answer)["error"]


def test_a_purge_goes_on_past_a_lost_partition_and_says_so(broker, console):
    shutil.rmtree(broker.data_dir / "orders-1")
    broker.advance(1000)
    broker.run(broker.server.cluster.housekeeping.run_all)
    said = failure(console, "DELETE", "/api/topics/orders/records")
    assert said.startswith("Cannot purge partition 1: ")
    assert said.endswith("Already done: purged 2 partitions.")
    assert console.get("/api/topics/orders")["message_count"] == 0


def test_a_purge_on_a_full_disk_says_that_the_records_are_gone(broker, console):
    broker.filesystem.free_bytes = 0
    assert failure(console, "DELETE", "/api/topics/orders/records") == NOT_SYNCED
    assert console.get("/api/topics/orders")["message_count"] == 0


def test_a_reset_that_fails_part_way_says_what_it_removed_and_can_be_repeated(broker, console):
    wire = broker.connect()
    for request in commits("orders", 2):
        wire.call(request, 8)
    alter_share_offsets(wire, "workers", "orders", {0: 1})
    console.post("/api/faults", api="Produce", error="REQUEST_TIMED_OUT")
    write = broker.filesystem.write
    metadata = broker.server.cluster.links.running()[0].logs.watch.metadata_log.segments[-1].file

    def fail_on_metadata(descriptor, position, data):
        if descriptor == metadata.descriptor:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(descriptor, position, data)

    broker.filesystem.write = fail_on_metadata
    said = failure(console, "POST", "/api/reset")
    assert "No space left on device" in said
    assert "Already done: removed 1 fault, 3 groups." in said
    assert console.get("/api/groups") == {"groups": []}
    broker.filesystem.write = write
    console.post("/api/reset")
    assert [topic for topic in console.get("/api/topics")["topics"] if not topic["is_internal"]] == []


@pytest.mark.parametrize(("fault", "said"), [({"can_sync": False}, NOT_SYNCED), ({"free_bytes": 0}, "Cannot finish")])
def test_a_reset_tells_a_failed_sync_from_a_failed_write(broker, console, fault, said):
    broker.connect().call(next(commits("orders", 1)), 8)
    vars(broker.filesystem).update(fault)
    error = failure(console, "POST", "/api/reset")
    assert error.startswith(said)
    assert "Already done" not in error


def test_a_reset_leaves_nothing_of_a_share_group_even_after_a_crash(broker, console):
    wire = broker.connect()
    alter_share_offsets(wire, "workers", "orders", {0: 1, 1: 0})
    console.post("/api/reset")
    wire = broker.restart(crash=True)
    wire.create_topic("orders", 3)
    alter_share_offsets(wire, "workers", "orders", {2: 0})
    assert list(share_offsets(wire, "workers")) == [("orders", 2)]
