"""A node that cannot start, and a follower whose disk refuses a truncation."""

import errno

import pytest

from kbroker.server import StartupError
from kbroker_storage.disk.filesystem import FileSystem
from tests.cluster.protocol.scene import SETTINGS, Scene
from tests.support.batches import values_in


def test_node_that_cannot_serve_tls_stays_down_and_can_be_started_later(tmp_path):
    tls = {"listeners": "PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0", "ssl.local.ca": True}
    with Scene(tmp_path / "data", SETTINGS | tls) as scene:
        scene.create("orders")
        scene.write(b"kept")
        scene.do("crash", 1)
        key = tmp_path / "data" / "tls-ca-key.pem"
        moved = key.rename(tmp_path / "moved")
        with pytest.raises(StartupError, match=key.name):
            scene.do("start", 1)
        assert scene.server.cluster.links.live == {2, 3}
        with pytest.raises(ConnectionRefusedError):
            scene.connect(1)

        moved.rename(key)
        scene.do("start", 1)
        scene.move_leader("orders", 1)
        assert values_in(scene.connect(1).fetch("orders")) == [b"kept"]


class UncuttableDisk(FileSystem):
    is_broken = False

    def truncate(self, descriptor, size_bytes):
        if self.is_broken:
            raise OSError(errno.EIO, "Input/output error")
        super().truncate(descriptor, size_bytes)


def test_failed_truncation_is_logged_once_and_a_restart_mends_it(tmp_path, caplog):
    disk = UncuttableDisk(durable=False)
    with Scene(tmp_path, SETTINGS, disk) as scene:
        scene.create("orders", replicas=[(1, 2)])
        scene.write(b"kept")
        scene.do("hold-replication", 2)
        scene.write(b"lost", acks=1)
        scene.do("stop", 1)
        disk.is_broken = True
        scene.do("start", 1)
        for _ in range(3):
            scene.settle()
        assert caplog.text.count("Cannot truncate") == 1

        disk.is_broken = False
        scene.do("crash", 1)
        scene.do("start", 1)
        scene.move_leader("orders", 1)
        assert values_in(scene.connect(1).fetch("orders")) == [b"kept"]
