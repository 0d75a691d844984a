"""A command that fails after it has changed something says what it changed."""

import errno
import shutil

import pytest

from kbroker.client.admin import groups
from kbroker.client.admin import share_offsets as share_client
from kbroker.client.admin.topics import TopicPartition
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError
from tests.storage.disks import WatchedFileSystem
from tests.support.embedded import BrokerThread
from tests.support.share import alter_share_offsets, share_offsets

TOOK_EFFECT = "The change has taken effect, but the broker could not sync it to disk, so a restart may undo it."


@pytest.fixture
def broker(tmp_path):
    settings = {"log.flush.interval.messages": 1, "offsets.topic.num.partitions": 1}
    with BrokerThread(tmp_path, settings, WatchedFileSystem()) as running:
        yield running


@pytest.fixture
def kbroker(broker, commands_at):
    commands = commands_at(broker.address)
    commands("topics", "create", "orders", "payments", "-p", 2)
    for topic in ("orders", "payments"):
        commands.produce(topic, [{"value": "a", "partition": 0}, {"value": "b", "partition": 1}])
    return commands


def test_a_purge_on_a_full_disk_says_that_the_records_are_gone_and_can_be_repeated(broker, kbroker, commands_at):
    broker.filesystem.free_bytes = 0
    said = kbroker.error("topics", "purge", "orders", "--yes")
    assert TOOK_EFFECT in said
    assert "cannot purge" not in said
    assert kbroker.values("orders") == []
    broker.filesystem.free_bytes = None
    kbroker("topics", "purge", "orders", "--yes")
    broker.restart(crash=True)
    assert commands_at(broker.address).values("orders") == []


def test_a_purge_that_fails_in_part_says_which_part(broker, kbroker):
    shutil.rmtree(broker.data_dir / "payments-1")
    broker.advance(1000)
    said = kbroker.error("topics", "purge", "orders", "payments", "--yes", "--json")
    assert "cannot purge partition 1 of topic 'payments'" in said
    assert said.endswith("Already done: purged its other partitions, purged 'orders'.")


@pytest.mark.parametrize(
    "command",
    [
        "topics create refunds",
        "topics delete orders --yes",
        "topics alter orders -p 3",
        "topics alter orders --config retention.ms=1000000",
        "groups delete billing --yes",
    ],
)
def test_a_change_that_cannot_be_synced_is_not_said_to_be_refused(broker, kbroker, command):
    def state():
        return (
            kbroker("topics", "list"),
            kbroker("groups", "list"),
            kbroker.attempt("topics", "describe", "orders").output,
        )

    with ClusterConnection(broker.address) as connection:
        groups.commit(connection, "billing", {TopicPartition("orders", 0): 1})
    before = state()
    broker.filesystem.can_sync = False
    said = kbroker.error(*command.split())
    assert state() != before
    assert TOOK_EFFECT in said
    assert "cannot" not in said


@pytest.mark.parametrize(("fault", "said"), [({"can_sync": False}, TOOK_EFFECT), ({"free_bytes": 0}, "cannot reset")])
def test_a_reset_tells_a_failed_sync_from_a_failed_write(broker, kbroker, fault, said):
    place = TopicPartition("orders", 0)
    with ClusterConnection(broker.address) as connection:
        groups.commit(connection, "billing", {place: 1})
        vars(broker.filesystem).update(fault)
        connection.timeout_s = 0.5  # it retries for so long
        with pytest.raises(ClientError, match=said):
            groups.commit(connection, "billing", {place: 0})


@pytest.mark.parametrize(
    ("fault", "said", "start"), [({"can_sync": False}, TOOK_EFFECT, 0), ({"free_bytes": 0}, "cannot reset", 1)]
)
def test_a_share_groups_reset_tells_a_failed_sync_from_a_failed_write(broker, kbroker, fault, said, start):
    wire = broker.connect()
    alter_share_offsets(wire, "workers", "orders", {0: 1})
    with ClusterConnection(broker.address) as connection:
        vars(broker.filesystem).update(fault)
        connection.timeout_s = 0.5
        with pytest.raises(ClientError, match=said):
            share_client.alter(connection, "workers", {TopicPartition("orders", 0): 0})
    assert share_offsets(wire, "workers")["orders", 0][0] == start


def test_a_share_groups_reset_that_fails_in_part_says_which_part(broker, kbroker):
    alter_share_offsets(broker.connect(), "workers", "orders", {0: 1})
    wanted = {TopicPartition("orders", 0): 0, TopicPartition("gone", 0): 0}
    with ClusterConnection(broker.address) as connection:
        connection.timeout_s = 0.5
        with pytest.raises(ClientError) as failure:
            share_client.alter(connection, "workers", wanted)
    assert str(failure.value).endswith("Already done: reset it in 'orders'.")


def test_an_alteration_that_fails_half_way_says_what_it_did(broker, kbroker):
    def make_folder(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    broker.filesystem.make_folder = make_folder
    said = kbroker.error("topics", "alter", "orders", "-p", 3, "--config", "retention.ms=1000000")
    assert "cannot add partitions" in said
    assert said.endswith("Already done: retention.ms is '1000000'.")


def test_records_that_cannot_be_synced_are_counted_as_perhaps_written(broker, kbroker):
    broker.filesystem.can_sync = False
    assert "and perhaps 1 more" in kbroker.error("produce", "orders", input="a\n")
