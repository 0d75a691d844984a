import os
import shutil

import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_protocol.records import Record, build_batch
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DataFolderError
from kbroker_storage.folders.log_manager import Identity, LogManager, LogSpec, TopicPartition
from kbroker_storage.log_config import LogConfig
from tests.storage.disks import NOW_MS, ORDERS, TOPIC_ID, WatchedFileSystem
from tests.support.systems import needs_posix

SPEC = LogSpec(TOPIC_ID, LogConfig())
OTHER_SPEC = LogSpec(bytes(16), LogConfig())


@pytest.fixture
def start():
    managers = []

    def open_manager(*folders, filesystem=None):
        managers.append(LogManager(folders, filesystem or FileSystem(durable=False), max_open_files=8))
        return managers[-1]

    yield open_manager
    for manager in managers:
        manager.abandon()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_new_folder_is_made_ignored_by_git_and_keeps_its_identity(start, tmp_path):
    folder = tmp_path / "dätä" / "new"
    manager = start(folder, filesystem=FileSystem())
    assert manager.identity is None
    manager.set_identity(Identity("c-1_", 4))
    manager.close()
    assert (folder / ".gitignore").read_text() == "*\n"
    assert start(folder).identity == Identity("c-1_", 4)


def test_a_folder_serves_one_broker_at_a_time(start, tmp_path):
    first = start(tmp_path / "a")
    with pytest.raises(DataFolderError, match="in use by another broker"):
        start(tmp_path / "b", tmp_path / "a")
    first.abandon()
    start(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("kbroker.format", "3\n", "upgrade kbroker"),
        ("kbroker.format", "?", "should hold a format version"),
        ("meta.properties", "node.id=1", "Apache Kafka's data"),
        ("thesis.txt", "", "'thesis.txt'"),
    ],
)
def test_a_folder_that_is_not_ours_to_use_is_refused_untouched(start, tmp_path, name, text, complaint):
    (tmp_path / name).write_bytes(text.encode())
    with pytest.raises(DataFolderError, match=complaint):
        start(tmp_path)
    assert contents(tmp_path) == {tmp_path / name: text.encode()}


def test_what_systems_leave_in_an_empty_folder_is_no_obstacle(start, tmp_path):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / ".DS_Store").touch()
    manager = start(tmp_path)
    assert manager.open_logs({}, NOW_MS) == {}
    assert (tmp_path / "lost+found").is_dir()


def test_a_file_in_place_of_the_folder_is_refused(start, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DataFolderError, match="file is not a folder"):
        start(tmp_path / "file" / "data")


def test_folders_of_different_brokers_do_not_mix(start, tmp_path):
    for node_id, name in enumerate("ab"):
        manager = start(tmp_path / name)
        manager.set_identity(Identity("cluster", node_id))
        manager.close()
    with pytest.raises(DataFolderError, match="different brokers"):
        start(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("name", ["orders-0", "kbroker.metadata"])
def test_a_missing_folder_stops_start_up_with_its_path(new_disk, name):
    disk = new_disk()
    disk.manager.close()
    shutil.rmtree(disk.root / name)
    with pytest.raises(DataFolderError, match=f"{(disk.root / name).as_posix()} is missing"):
        disk.start()


def test_a_new_folder_that_a_power_loss_emptied_is_taken_up(new_disk):
    disk = new_disk()
    disk.manager.abandon()
    before = contents(disk.folder)
    for path in before:
        path.unlink()
    disk.start()
    assert contents(disk.folder) == before


def test_a_sync_of_the_metadata_log_first_makes_new_folders_durable(start, tmp_path):
    filesystem = WatchedFileSystem()
    manager = start(tmp_path / "a", tmp_path / "b", filesystem=filesystem)
    metadata = manager.open_metadata_log(LogConfig(), NOW_MS)
    for partition in range(2):
        manager.create_log(TopicPartition("orders", partition), SPEC, NOW_MS)
        metadata.append_own(build_batch([Record()]), 0, NOW_MS)
        filesystem.synced.clear()
        sync = metadata.begin_sync()
        sync.run()
        sync.finish(True)
        assert filesystem.synced[:2] == [tmp_path / "a", tmp_path / "b"]
        assert filesystem.synced[2].suffix == ".log"


def test_deletion_frees_the_name_at_once_and_spares_a_sync_under_way(new_disk):
    disk = new_disk()
    disk.fill(1)
    sync = disk.log.begin_sync()
    remove = disk.manager.delete_log(disk.log)
    sync.run()
    sync.finish(True)
    disk.manager.create_log(ORDERS, OTHER_SPEC, NOW_MS)
    with pytest.raises(KafkaError, match="closed"):
        disk.fill(1)
    remove()
    assert [path.name for path in disk.root.glob("orders*")] == ["orders-0"]


def test_a_deletion_whose_record_was_lost_is_undone_even_if_the_name_was_reused(new_disk):
    disk = new_disk()
    values = disk.fill(2)
    disk.manager.delete_log(disk.log)
    disk.log = disk.manager.create_log(ORDERS, OTHER_SPEC, NOW_MS)
    disk.fill(1)
    disk.manager.abandon()
    disk.start()
    assert disk.values() == values
    assert len(list(disk.root.glob("*-stray"))) == 1


def test_unexpected_folders_go_if_empty_or_deleted_and_otherwise_are_kept(new_disk, start, caplog):
    disk = new_disk()
    disk.fill(1)
    disk.manager.create_log(TopicPartition("empty", 0), SPEC, NOW_MS)
    deleted = disk.manager.create_log(TopicPartition("d" * 249, 10), SPEC, NOW_MS)
    deleted.append_own(build_batch([Record()]), 0, NOW_MS)
    disk.manager.delete_log(deleted)
    disk.manager.abandon()
    start(disk.root).open_logs({}, NOW_MS)
    assert {path.name for path in disk.root.iterdir() if path.is_dir()} == {"kbroker.metadata", "orders-0.1-stray"}
    assert "orders-0.1-stray" in caplog.text


def test_a_partition_that_cannot_be_created_leaves_nothing_and_harms_nothing(new_disk):
    disk = new_disk()
    before = contents(disk.root)
    disk.filesystem.free_bytes = 0
    for topic_partition in (ORDERS, TopicPartition("new", 0)):
        with pytest.raises(KafkaError, match="KAFKA_STORAGE_ERROR"):
            disk.manager.create_log(topic_partition, OTHER_SPEC, NOW_MS)
    assert contents(disk.root) == before


@needs_posix("/dev/fd")
def test_partitions_spread_over_folders_and_share_a_few_descriptors(start, tmp_path):
    descriptors = len(os.listdir("/dev/fd"))
    expected = {TopicPartition("wide", partition): SPEC for partition in range(100)}
    manager = start(tmp_path / "a", tmp_path / "b")
    for topic_partition in expected:
        manager.create_log(topic_partition, SPEC, NOW_MS).append(build_batch([Record()]), 0, NOW_MS)
    assert len(os.listdir("/dev/fd")) <= descriptors + 8 + 2
    manager.close()
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert len(list((tmp_path / "a").glob("wide-*"))) == 50
    logs = start(tmp_path / "b", tmp_path / "a").open_logs(expected, NOW_MS)
    assert [log.log_end_offset for log in logs.values()] == [1] * 100
