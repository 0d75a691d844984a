"""Several data folders, some of them not there; and disks that ignore case."""

import os
import re
import shutil

import pytest

from kbroker.server import StartupError
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_storage.disk.filesystem import FileSystem
from tests.support.batches import batch_of, values_in
from tests.support.embedded import BrokerThread
from tests.support.systems import needs_posix


@pytest.fixture
def settings(tmp_path):
    return {"log.dirs": f"{tmp_path}/a,{tmp_path}/b"}


@pytest.mark.parametrize("is_mount_point", [False, True])
@pytest.mark.parametrize(("name", "partitions"), [("a", 1), ("a", 2), ("b", 2)])
def test_a_missing_data_folder_stops_start_up_until_it_is_back(
    broker, wire, tmp_path, name, partitions, is_mount_point
):
    wire.create_topic("orders", partitions)
    wire.produce("orders", batch_of(b"kept"), partitions - 1)
    broker.stop()
    (tmp_path / name).rename(tmp_path / "away")
    if is_mount_point:
        (tmp_path / name).mkdir()
    with pytest.raises(StartupError, match=re.escape(f"the data folder {tmp_path / name} is missing or empty")):
        broker.start()
    assert os.listdir(tmp_path / name) == [] if is_mount_point else not (tmp_path / name).exists()
    if is_mount_point:
        (tmp_path / name).rmdir()
    (tmp_path / "away").rename(tmp_path / name)
    assert values_in(broker.restart().fetch("orders", partition=partitions - 1)) == [b"kept"]


@pytest.mark.parametrize(("kept", "partitions"), [("b", 1), ("a", 2)])
def test_a_used_folder_cannot_be_left_out_of_log_dirs(broker, wire, tmp_path, kept, partitions):
    wire.create_topic("orders", partitions)
    with pytest.raises(StartupError, match=f"{(tmp_path / kept).as_posix()}/.* is missing"):
        broker.restart({"log.dirs": str(tmp_path / kept)})


@needs_posix("links that any user may make")
def test_a_link_to_a_folder_that_is_not_there_stops_start_up(broker, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "unmounted" / "data")
    with pytest.raises(StartupError, match=f"links to {tmp_path.as_posix()}/unmounted/data"):
        broker.restart({"log.dirs": str(tmp_path / "link")})
    assert not (tmp_path / "unmounted").exists()


@pytest.mark.parametrize("name", ["b", "b/orders-1"])
def test_an_unreadable_folder_stops_start_up_with_its_path(broker, wire, tmp_path, name):
    class Forbidding(FileSystem):
        """Permissions do not bind root, as whom tests often run."""

        def list_folder(self, path):
            if path == (tmp_path / name).as_posix():
                raise PermissionError(13, "Permission denied", path)
            return super().list_folder(path)

    wire.create_topic("orders", 2)
    broker.filesystem = Forbidding(durable=False)
    with pytest.raises(StartupError, match=f"Permission denied: '{(tmp_path / name).as_posix()}'"):
        broker.restart()


def test_an_added_folder_takes_new_partitions_until_it_has_caught_up(broker, wire, tmp_path):
    wire.create_topic("old", 4)
    broker.restart({"log.dirs": f"{tmp_path}/c,{tmp_path}/a,{tmp_path}/b"}).create_topic("new", 2)
    assert sorted(path.name for path in tmp_path.glob("c/*-?")) == ["new-0", "new-1"]
    assert (tmp_path / "c/meta.properties").read_text() == (tmp_path / "a/meta.properties").read_text()


def test_a_copy_of_a_partition_in_a_second_folder_stops_start_up(broker, wire, tmp_path):
    wire.create_topic("orders")
    shutil.copytree(tmp_path / "a/orders-0", tmp_path / "b/orders-0")
    with pytest.raises(StartupError, match="are the same partition"):
        broker.restart()


class IgnoringCase(FileSystem):
    def read_file(self, path):
        folder, name = os.path.split(path)
        return super().read_file(f"{folder}/{name.lower()}")


@pytest.mark.parametrize("validate_only", [False, True])
def test_a_name_that_differs_only_in_case_is_refused_where_the_disk_ignores_case(tmp_path, validate_only):
    request = CreateTopicsRequest([CreatableTopic("ORDERS", 1, -1)], validate_only=validate_only)
    with BrokerThread(tmp_path, filesystem=IgnoringCase(durable=False)) as broker:
        broker.connect().create_topic("Orders", 2)
        wire = broker.restart()
        [refusal] = wire.call(request).topics
        assert refusal.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
        assert "'Orders': they differ only in case" in refusal.error_message
        wire.call(DeleteTopicsRequest(topic_names=["Orders"]), 5)
        assert wire.call(request).topics[0].error_code == ErrorCode.NONE


def test_case_tells_topics_apart_if_it_tells_folders_apart(wire, tmp_path):
    wire.create_topic("Orders")
    [result] = wire.call(CreateTopicsRequest([CreatableTopic("ORDERS", 1, -1)])).topics
    assert result.error_code == (ErrorCode.INVALID_TOPIC_EXCEPTION if (tmp_path / "A").exists() else ErrorCode.NONE)
