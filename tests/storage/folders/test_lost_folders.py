"""A data folder, a partition's folder or a segment is deleted, moved or replaced under a running broker."""

import os
import shutil

import pytest

from kbroker.testing import EmbeddedBroker
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_storage.disk import system
from kbroker_storage.folders.log_manager import TopicPartition
from tests.storage.disks import NOW_MS, Disk
from tests.support.batches import batch_of, values_in
from tests.support.console import Console
from tests.support.processes import BrokerProcess
from tests.support.systems import needs_posix
from tests.support.waiting import PATIENCE_S

pytestmark = needs_posix("way to move or delete a folder that is in use")

FIRST_SEGMENT = f"{0:020d}.log"
STORAGE_ERROR = ErrorCode.KAFKA_STORAGE_ERROR


def delete(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def move(path):
    return path.rename(path.with_name("elsewhere"))


def replace_with_a_copy(path):
    (shutil.copytree if path.is_dir() else shutil.copy)(move(path), path)


def empty(path):
    if path.is_dir():
        for inside in list(path.iterdir()):
            delete(inside)
    else:
        path.write_bytes(b"")


MISHAPS = pytest.mark.parametrize("mishap", [delete, move, replace_with_a_copy, empty])


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def look_round(broker):
    broker.advance(1000)
    broker.settle()


def run_round(disk):
    """Returns how many things it looked at."""
    return len(list(disk.manager.watch.round()))


def test_the_process_says_why_and_exits_with_1(tmp_path):
    with BrokerProcess(tmp_path / "data") as broker:
        move(broker.data_dir)
        assert broker.process.wait(PATIENCE_S) == 1
        assert f"{broker.data_dir} was deleted or moved while the broker ran, so the broker has stopped" in broker.log
    assert not broker.data_dir.exists()


def test_health_is_never_ok_once_the_folder_is_gone(tmp_path):
    with BrokerProcess(tmp_path / "data") as broker:
        console = Console(broker)
        assert console.send("GET", "/health")[0] == 200
        move(broker.data_dir)
        try:
            status, body = console.send("GET", "/health")
        except ConnectionError:  # it noticed first
            assert broker.process.wait(PATIENCE_S) == 1
        else:
            assert (status, b"was deleted or moved" in body) == (503, True)


@MISHAPS
@pytest.mark.parametrize("name", ["", "kbroker.metadata"])
def test_nothing_is_acknowledged_or_written_after_the_loss_of_the_data(broker, wire, mishap, name):
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"a"))
    mishap(broker.data_dir / name)
    left = contents(broker.data_dir.parent)
    look_round(broker)
    assert wire.produce("orders", batch_of(b"b")).error_code == STORAGE_ERROR
    broker.stop()
    assert contents(broker.data_dir.parent) == left


@pytest.mark.parametrize("mishap", [delete, move])
def test_a_broker_that_has_not_noticed_yet_leaves_its_successors_folder_alone(new_disk, mishap):
    old = new_disk(segment_bytes=200)
    old.fill(1)
    mishap(old.root)
    new = Disk(old.root)
    values = new.fill(3)
    left = contents(new.root)
    old.log.segments[-1].close()  # as when its descriptor is wanted for another file
    for attempt in (
        lambda: old.append(b"x"),
        lambda: old.log.roll(NOW_MS),
        old.sync,
        lambda: old.manager.delete_log(old.log)(),
        lambda: old.manager.create_log(TopicPartition("other", 0), old.spec, NOW_MS),
        old.manager.write_checkpoints,
        old.manager.close,
    ):
        try:
            attempt()
        except (KafkaError, OSError):
            assert mishap is delete or old.manager.watch.find_loss()
        assert contents(new.root) == left
    assert new.values() == values
    new.manager.abandon()


def test_a_stop_does_not_remove_an_empty_folder_that_took_the_name(new_disk):
    disk = new_disk()
    delete(disk.root)
    disk.root.mkdir()
    disk.manager.close()
    assert list(disk.root.iterdir()) == []


def test_a_moved_folder_opens_whole_where_it_is(broker, wire):
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"a"))
    moved = move(broker.data_dir)
    assert values_in(broker.restart({"log.dirs": str(moved)}).fetch("orders")) == [b"a"]


@pytest.mark.parametrize("mishap", [delete, replace_with_a_copy])
def test_an_embedded_broker_fails_its_test_however_soon_that_ends(tmp_path, mishap):
    broker = EmbeddedBroker({"log.dirs": str(tmp_path / "data")})
    with pytest.raises(AssertionError, match=f"kbroker lost its data: {tmp_path}/data was"), broker:
        mishap(tmp_path / "data")


@MISHAPS
@pytest.mark.parametrize("name", ["orders-0", f"orders-0/{FIRST_SEGMENT}"])
def test_a_partition_that_loses_a_file_fails_alone(broker, wire, caplog, mishap, name):
    wire.create_topic("orders", 2)
    wire.produce("orders", batch_of(b"a"))
    mishap(broker.data_dir / name)
    left = contents(broker.data_dir / "orders-0")
    look_round(broker)
    purge = DeleteRecordsRequest([DeleteRecordsTopic("orders", [DeleteRecordsPartition(0, 1)])])
    assert wire.produce("orders", batch_of(b"b")).error_code == STORAGE_ERROR
    assert wire.fetch("orders").error_code == STORAGE_ERROR
    assert wire.call(purge).topics[0].partitions[0].error_code == STORAGE_ERROR
    assert wire.produce("orders", batch_of(b"b"), partition=1).error_code == ErrorCode.NONE
    broker.run(broker.server.cluster.housekeeping.run_all)
    broker.stop()
    [said] = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert said.startswith(str(broker.data_dir / "orders-0"))
    assert contents(broker.data_dir / "orders-0") == left
    assert b"orders-0" not in (broker.data_dir / "kbroker.clean-stop").read_bytes()


@MISHAPS
def test_a_topic_with_a_lost_partition_can_be_deleted_and_made_again(broker, wire, mishap):
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"a"))
    mishap(broker.data_dir / "orders-0")
    look_round(broker)
    assert wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5).responses[0].error_code == ErrorCode.NONE
    wire.create_topic("orders")
    look_round(broker)
    assert wire.produce("orders", batch_of(b"b")).base_offset == 0
    assert len(list(broker.data_dir.glob("*-stray"))) == (mishap is replace_with_a_copy)


@pytest.mark.parametrize("name", ["", FIRST_SEGMENT])
def test_what_replaced_a_partitions_files_is_not_written_to_before_that_is_noticed(new_disk, name):
    disk = new_disk()
    disk.fill(1)
    replace_with_a_copy(disk.folder / name)
    left = contents(disk.folder)
    disk.log.segments[-1].close()
    with pytest.raises(KafkaError, match="was replaced"):
        disk.fill(1)
    if not name:
        with pytest.raises(KafkaError, match="was replaced"):
            disk.log.roll(NOW_MS)
        disk.manager.delete_log(disk.log)()
    assert contents(disk.folder) == left


def test_the_loss_of_an_older_segment_is_noticed_and_fails_syncs(new_disk):
    disk = new_disk(segment_bytes=200)
    disk.fill(3)
    run_round(disk)
    delete(disk.files(".log")[1])
    os.utime(disk.folder, (0, 0))  # the clock of some disks is coarse
    run_round(disk)
    with pytest.raises(KafkaError, match=r"01\.log was deleted or moved"):
        disk.fill(1)
    with pytest.raises(OSError, match="was deleted or moved"):
        disk.sync()


def test_an_idle_round_looks_at_few_of_many_partitions_and_a_written_one_at_once(new_disk):
    disk = new_disk()
    logs = [disk.manager.create_log(TopicPartition("idle", index), disk.spec, NOW_MS) for index in range(400)]
    run_round(disk)
    assert run_round(disk) < 150
    disk.fill(1)
    delete(disk.folder / FIRST_SEGMENT)
    delete(disk.root / "idle-399")
    delete(disk.root / "idle-398" / FIRST_SEGMENT)
    os.utime(disk.root, (0, 0))
    run_round(disk)
    assert [bool(log.files.loss) for log in (disk.log, logs[399], logs[398])] == [True, True, False]
    for _ in range(4):
        run_round(disk)
    assert [log for log in logs if log.files.loss] == logs[398:]


def test_a_produce_looks_at_no_file(new_disk, monkeypatch):
    disk = new_disk()
    disk.fill(1)
    with monkeypatch.context() as patch:
        for name in ("stat", "fstat", "open_file"):
            patch.delattr(system, name)
        disk.fill(20)
    assert len(disk.values()) == 21
