"""Several nodes of the real server on a thread of the test's process, for tests that speak the protocol to each."""

import pytest

from kbroker.control import brokers
from tests.support.embedded import BrokerThread
from tests.support.wire import Wire


class ClusterThread(BrokerThread):
    def __init__(self, data_dir, settings=None, filesystem=None, brokers=3):
        super().__init__(data_dir, {"cluster.brokers": brokers, **(settings or {})}, filesystem)

    def start(self, settings=None):
        super().start(settings)
        self.addresses = {node_id: each.addresses[0][1] for node_id, each in self.server.listeners.items()}

    def connect(self, node_id=None, client_id="wire", tls=None):
        """To that node, or to the controller."""
        address = self.addresses[self.server.cluster.links.controller_id if node_id is None else node_id]
        self._wires.append(Wire(address, client_id, tls))
        return self._wires[-1]

    def do(self, action, node_id):
        """One of `brokers.ACTIONS`, after which replication is left to catch up."""
        self.run(brokers.ACTIONS[action], self.server.cluster, node_id)
        self.settle()

    def settle(self):
        for node in self.server.cluster.links.running():
            Wire(self.addresses[node.id]).close()
        self.run(self.server.cluster.replicator.catch_up)

    def partition(self, topic, index=0):
        return self.server.cluster.topics.get(topic).partitions[index]


@pytest.fixture
def cluster(tmp_path, settings):
    with ClusterThread(tmp_path / "data", {"connections.max.idle.ms": -1, **settings}) as running:
        yield running
