"""Any topic can be stored on any system, however deep its data folder lies."""

import os

import pytest

from kbroker.server import StartupError
from kbroker.testing import EmbeddedBroker
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_topics import CreatableTopic, CreateTopicsRequest
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_storage.disk import system
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.disk.system import long_path
from tests.support.batches import batch_of, values_in
from tests.support.embedded import BrokerThread
from tests.support.waiting import wait_until

TOPICS = ["nul", "con.x", "COM1.log", "dot", "dot.", "...", "x" * 249]


def test_awkward_topics_outlast_a_crash_and_can_be_deleted(tmp_path):
    data_dir = tmp_path / "dätä 日本".ljust(240 - len(str(tmp_path)), "x")  # each segment is then past 260 characters
    with BrokerThread(data_dir) as broker:
        wire = broker.connect()
        for topic in TOPICS:
            wire.create_topic(topic)
            wire.produce(topic, batch_of(topic.encode()))
        wire = broker.restart(crash=True)
        assert [values_in(wire.fetch(topic)) for topic in TOPICS] == [[topic.encode()] for topic in TOPICS]
        assert {f"{topic}-0" for topic in TOPICS} <= set(os.listdir(long_path(data_dir)))
        wire.call(DeleteTopicsRequest(topic_names=TOPICS, timeout_ms=30_000), 5)
        wait_until(lambda: not any("-0" in name for name in os.listdir(long_path(data_dir))), "the folders to go")


def test_the_fixture_copies_them_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with EmbeddedBroker() as broker:
        for topic in TOPICS:
            broker.produce(topic, topic.encode())
        snapshot = broker.snapshot()
    with EmbeddedBroker(snapshot=snapshot) as copy:
        assert [copy.wait_for_records(topic)[0].value.decode() for topic in TOPICS] == TOPICS
    assert os.listdir(tmp_path) == []


class NoDisk(FileSystem):
    """As with a drive letter that is not in use."""

    def is_folder(self, path):
        return False


def test_a_data_folder_on_a_missing_disk_is_refused(tmp_path):
    with pytest.raises(StartupError, match="there is no disk at"), BrokerThread(tmp_path, {}, NoDisk()):
        pass


def test_what_windows_keeps_at_the_top_of_a_disk_leaves_a_folder_empty(tmp_path):
    for name in "System Volume Information", "$RECYCLE.BIN":
        (tmp_path / name).mkdir()
    with BrokerThread(tmp_path) as broker:
        wire = broker.connect()
        wire.create_topic("orders")
        wire.produce("orders", batch_of(b"a"))
        assert values_in(broker.restart().fetch("orders")) == [b"a"]


def test_a_path_is_followed_from_the_top_of_a_disk(tmp_path):
    top = system.open_file(tmp_path.anchor, system.TO_LIST, dir_fd=None)
    try:
        found = system.stat(tmp_path.relative_to(tmp_path.anchor).as_posix(), dir_fd=top)
    finally:
        system.close(top)
    assert os.path.samestat(found, system.stat(str(tmp_path)))


@pytest.fixture
def ignores_case(tmp_path):
    (tmp_path / "probe").touch()
    return (tmp_path / "PROBE").exists()


def test_topics_that_differ_in_case_never_share_a_folder(wire, ignores_case):
    wire.create_topic("orders")
    wire.produce("orders", batch_of(b"a"))
    [created] = wire.call(CreateTopicsRequest([CreatableTopic("Orders", 1, 1)])).topics
    assert created.error_code == (ErrorCode.INVALID_TOPIC_EXCEPTION if ignores_case else ErrorCode.NONE)
    wire.produce("Orders", batch_of(b"b"))
    assert values_in(wire.fetch("orders")) == [b"a"]
