"""Several brokers of the real Kafka and their controller, as child processes to stop, kill and start."""

from pathlib import Path

from kbroker_protocol.messages.metadata import MetadataRequest
from tests.support.processes import APACHE_KAFKA_SCRIPT, ServerProcess, answers, is_listening, lasting_ports
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

# Kafka takes 9 s to notice a killed broker, and makes 50 partitions for each internal topic. Not for timing.
QUICK_FAILOVER = {
    "broker.session.timeout.ms": 5000,
    "broker.heartbeat.interval.ms": 300,
    "replica.fetch.backoff.ms": 100,
    "offsets.topic.num.partitions": 6,
    "transaction.state.log.num.partitions": 6,
    "share.coordinator.state.topic.num.partitions": 6,
}
_CONTROLLER_ID = 0
# Four JVMs start at once, perhaps on two busy cores.
_START_PATIENCE_S = 4 * PATIENCE_S


class ApacheKafkaNode(ServerProcess):
    """`stop` hands its leaderships over first, and `kill` does not. `start` brings it back with its port and data."""

    def __init__(self, node_id, data_dir, settings, port, environment):
        super().__init__(data_dir, settings, port)
        self.id = node_id
        self._environment = environment | {"APACHE_KAFKA_DATA": str(data_dir)}

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def launch(self):
        # The script counts each broker's port up from the first one's.
        first_port = self.port - self.id + 1
        command = [APACHE_KAFKA_SCRIPT, "node", str(self.id), str(first_port), *self._assignments()]
        self._spawn(command, self._environment)

    def start(self):
        self.launch()
        self.wait_until_ready()
        return self

    def wait_until_ready(self):
        wait_until(
            lambda: self._is_ready(self._log_while_alive()),
            lambda: f"node {self.id}:\n{self.log}",
            _START_PATIENCE_S,
            interval_s=0.05,
        )

    def _is_ready(self, printed):
        return is_listening(self.port) if self.id == _CONTROLLER_ID else answers(self.port)


class ApacheKafkaCluster:
    """`nodes` has the brokers, with ids from 1. `settings` go to all of them and to the controller.

    Heaps are small and the JVMs are tuned for a quick start. With `timed`, they run as Kafka's own script runs them.
    """

    def __init__(self, data_dir, settings=None, *, brokers=3, version=None, timed=False):
        settings = {"initial.broker.registration.timeout.ms": _START_PATIENCE_S * 1000} | (settings or {})
        ports = lasting_ports(brokers + 1)
        environment = {
            "APACHE_KAFKA_CONTROLLER_PORT": str(ports[_CONTROLLER_ID]),
            "APACHE_KAFKA_TIMED": "1" if timed else "",
        }
        if version:
            environment["APACHE_KAFKA_VERSION"] = version
        self.controller, *self.nodes = (
            ApacheKafkaNode(node_id, Path(data_dir) / f"node-{node_id}", settings, port, environment)
            for node_id, port in enumerate(ports)
        )

    @property
    def address(self):
        """Of every broker, as `bootstrap.servers` takes them."""
        return ",".join(node.address for node in self.nodes)

    def node(self, node_id):
        return {node.id: node for node in self.nodes}[node_id]

    def start(self):
        """Starts, side by side, the nodes that are not running. Returns once every broker knows all the others."""
        down = [node for node in (self.controller, *self.nodes) if not node.is_running]
        try:
            for node in down:
                node.launch()
            for node in down:
                node.wait_until_ready()
            wait_until(
                lambda: all(len(_metadata(node).brokers) == len(self.nodes) for node in self.nodes),
                "the brokers to see each other",
            )
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        for node in (*self.nodes, self.controller):
            if node.is_running:
                node.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()


def _metadata(node):
    with Wire(node.address) as wire:
        return wire.call(MetadataRequest(topics=[]))
