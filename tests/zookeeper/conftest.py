import json
import shutil
import socket
import uuid
from contextlib import contextmanager

import pytest
from kazoo.client import KazooClient

from tests.support.processes import ServerProcess, free_ports
from tests.support.waiting import PATIENCE_S, wait_until

DEBIAN_JAR = "/usr/share/java/zookeeper.jar"


class ZooKeeper(ServerProcess):
    """A real server, from Debian's `zookeeper` package."""

    def __init__(self, folder):
        super().__init__(folder / "data", {}, *free_ports(1))
        self._config = folder / "zoo.cfg"
        self._config.write_text(
            f"dataDir={self.data_dir}\nclientPort={self.port}\nclientPortAddress=127.0.0.1\ntickTime=200\n"
            "maxSessionTimeout=60000\nadmin.enableServer=false\nforceSync=no\n"
        )

    def launch(self):
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        self._spawn(["java", "-XX:TieredStopAtLevel=1", "-cp", DEBIAN_JAR, main, self._config])

    def _is_ready(self, printed):
        try:
            with socket.create_connection(("127.0.0.1", self.port), 1) as connection:
                connection.sendall(b"srvr")
                return b"Mode: standalone" in connection.makefile("rb").read()
        except OSError:
            return False

    def wipe(self):
        shutil.rmtree(self.data_dir)

    @contextmanager
    def client(self):
        client = Observer(self.address, timeout=PATIENCE_S)
        client.start(PATIENCE_S)
        try:
            yield client
        finally:
            client.stop()
            client.close()


class Observer(KazooClient):
    def json(self, path):
        """Waits for the node."""
        wait_until(lambda: self.exists(path), path)
        return json.loads(self.get(path)[0])

    def tree(self, path="/"):
        """Every node's content, and the transaction that last changed it."""
        content, status = self.get(path)
        nodes = {path: (content, status.mzxid)}
        for child in self.get_children(path):
            nodes |= self.tree(f"{path.rstrip('/')}/{child}")
        return nodes


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    with ZooKeeper(tmp_path_factory.mktemp("zookeeper")) as server:
        yield server


@pytest.fixture
def own_zookeeper(tmp_path):
    """Not yet started, and the test's to stop."""
    server = ZooKeeper(tmp_path)
    yield server
    if server.process:
        server.kill()


@pytest.fixture
def chroot():
    return f"/nested/{uuid.uuid4().hex}"


@pytest.fixture
def settings(zookeeper, chroot):
    return {"zookeeper.connect": zookeeper.address + chroot}


@pytest.fixture
def nodes(zookeeper, chroot):
    """Sees what is under the chroot."""
    with zookeeper.client() as client:
        client.ensure_path(chroot)
        client.chroot = chroot
        yield client
