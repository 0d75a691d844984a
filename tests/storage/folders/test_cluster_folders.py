"""The data folders of a cluster: its nodes', and its metadata log's."""

import shutil

import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_protocol.records import Record, build_batch
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DataFolderError
from kbroker_storage.folders.log_manager import LogManager, LogSpec, TopicPartition
from kbroker_storage.log_config import LogConfig
from tests.storage.disks import NOW_MS, ORDERS, TOPIC_ID

SPEC = LogSpec(TOPIC_ID, LogConfig())


def open_node(root, filesystem):
    return LogManager([root], filesystem, max_open_files=4, replicated=True, with_metadata=False)


def folders_in(root):
    return sorted(path.name for path in root.iterdir() if path.is_dir())


@pytest.mark.parametrize(("replicated", "complaint"), [(False, "to a cluster"), (True, "to a single broker")])
def test_a_folder_of_the_other_kind_is_refused_untouched(new_disk, new_node, replicated, complaint):
    disk = new_disk() if replicated else new_node()
    disk.fill(1)
    disk.manager.close()
    before = {path: path.is_file() and path.read_bytes() for path in disk.root.rglob("*")}
    assert before[disk.root / "kbroker.format"] == (b"1\n" if replicated else b"2\n")
    with pytest.raises(DataFolderError, match=complaint):
        LogManager([disk.root], FileSystem(), max_open_files=4, replicated=replicated)
    assert {path: path.is_file() and path.read_bytes() for path in disk.root.rglob("*")} == before


@pytest.mark.parametrize("what_happened", ["nothing", "lost", "topic made again", "removal interrupted"])
def test_a_node_creates_the_partitions_that_it_lacks(new_node, what_happened):
    node = new_node()
    node.fill(3)
    if what_happened == "removal interrupted":
        node.manager.delete_log(node.log)
    node.manager.close()
    if what_happened == "lost":
        shutil.rmtree(node.folder)
    elif what_happened == "topic made again":
        node.spec = LogSpec(bytes(16), LogConfig())
    node.start()
    expected = (set(), 3) if what_happened == "nothing" else ({ORDERS}, 0)
    assert (node.manager.created_anew, node.log.log_end_offset) == expected
    assert folders_in(node.root) == ["orders-0"]


def test_a_node_removes_the_partitions_that_it_should_no_longer_have(new_node):
    node = new_node()
    node.fill(3)
    node.manager.close()
    node.manager = open_node(node.root, node.filesystem)
    assert node.manager.open_logs({}, NOW_MS) == {}
    assert folders_in(node.root) == []


def test_a_node_can_lose_a_partition_again_before_its_last_removal_has_run(new_node):
    node = new_node()
    node.fill(1)
    removals = [node.manager.delete_log(node.log)]
    removals.append(node.manager.delete_log(node.manager.create_log(ORDERS, SPEC, NOW_MS)))
    for remove in removals:
        remove()
    assert folders_in(node.root) == []


def test_a_topic_keeps_its_name_until_its_last_partition_goes(new_node):
    node = new_node()
    for folder in node.manager.folders:
        folder.ignores_case = True
    other = node.manager.create_log(TopicPartition("orders", 1), SPEC, NOW_MS)
    node.manager.delete_log(node.log)
    with pytest.raises(KafkaError, match="differ only in case"):
        node.manager.check_topic_name("Orders")
    node.manager.delete_log(other)
    node.manager.check_topic_name("Orders")


@pytest.mark.parametrize("stop", ["close", "abandon"])
def test_a_node_restarts_while_others_use_the_same_file_system(tmp_path, stop):
    filesystem = FileSystem(durable=False)
    metadata = LogManager([tmp_path / "metadata"], filesystem, max_open_files=4, replicated=True)
    nodes = [open_node(tmp_path / name, filesystem) for name in ("node1", "node10")]
    logs = [metadata.open_metadata_log(LogConfig(), NOW_MS), *(node.create_log(ORDERS, SPEC, NOW_MS) for node in nodes)]
    for _ in range(2):
        for log in logs:
            log.append_own(build_batch([Record()]), 0, NOW_MS)
        getattr(nodes[0], stop)()
        nodes[0] = open_node(tmp_path / "node1", filesystem)
        logs[1] = nodes[0].open_logs({ORDERS: SPEC}, NOW_MS)[ORDERS]
    for manager in (metadata, *nodes):
        manager.watch.check_all()
        assert manager.watch.find_loss() is None
    assert [len(list(log.batches(0))) for log in logs] == [2, 2, 2]
    for manager in (metadata, *nodes):
        manager.close()
