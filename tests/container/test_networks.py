"""A broker with no settings, on a container network built from network namespaces.

    outside ---- engine (the bridge and gateway) ---- broker, sibling

`outside` is the host as macOS has it: with no route to the containers, and a published port on its loopback.
"""

import contextlib
import os
import subprocess
import sys
import uuid

import pytest

from tests.cli.running import KBROKER
from tests.container.engine import run
from tests.support.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.full

AS_ROOT = ["sudo", "--preserve-env"] if os.getuid() else []
BROKER, SIBLING, GATEWAY = "172.30.0.2", "172.30.0.3", "172.30.0.1"

ROUND_TRIP = """
import sys
from kafka import KafkaConsumer, KafkaProducer
from confluent_kafka.admin import AdminClient

address, topic = sys.argv[1:]
producer = KafkaProducer(bootstrap_servers=address)
producer.send(topic, b"hello").get(60)
consumer = KafkaConsumer(topic, bootstrap_servers=address, group_id=topic, auto_offset_reset="earliest")
[broker] = AdminClient({"bootstrap.servers": address}).list_topics(timeout=60).brokers.values()
print(next(consumer).value.decode(), broker.host, broker.port)
"""

# Whether or not it can reach the advertised address, it asks once and says no more.
IDLE_PRODUCER = """
import signal, sys
from kafka import KafkaProducer

producer = KafkaProducer(bootstrap_servers=sys.argv[1], enable_idempotence=False)
print("connected", flush=True)
signal.pause()
"""

# An engine's port forwarder: it listens in one namespace, and connects from another.
FORWARDER = """
import ctypes, select, socket, sys, threading

namespace, source, target, port = *sys.argv[1:4], int(sys.argv[4])
listener = socket.create_server(("127.0.0.1", port))
with open(f"/run/netns/{namespace}") as file:
    assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0
print("listening", flush=True)

def carry(client):
    with client, socket.create_connection((target, port), source_address=(source, 0)) as broker:
        while data := (end := select.select([client, broker], [], [])[0][0]).recv(65536):
            (broker if end is client else client).sendall(data)

while True:
    threading.Thread(target=carry, args=(listener.accept()[0],), daemon=True).start()
"""


class Network:
    def __init__(self, cleanup):
        self._prefix = f"kbroker-{uuid.uuid4().hex[:8]}"
        for host in ("outside", "engine", "broker", "sibling"):
            run(*AS_ROOT, "ip", "netns", "add", self.name(host))
            cleanup.callback(run, *AS_ROOT, "ip", "netns", "delete", self.name(host))
            self.ip(host, "link set lo up")
        self.ip("engine", "link add bridge0 up type bridge", f"address add {GATEWAY}/24 dev bridge0")
        for host, address in (("broker", BROKER), ("sibling", SIBLING)):
            self.ip("engine", f"link add to-{host} up master bridge0 type veth peer name eth0 netns {self.name(host)}")
            self.ip(host, f"address add {address}/24 dev eth0", "link set eth0 up", f"route add default via {GATEWAY}")

    def name(self, host):
        return f"{self._prefix}-{host}"

    def ip(self, host, *commands):
        run(*AS_ROOT, "ip", "-netns", self.name(host), "-batch", "-", input="\n".join(commands))

    @contextlib.contextmanager
    def running(self, host, *command, stderr=None):
        """The block begins when the command has printed a line."""
        with subprocess.Popen(self._on(host, *command), stdout=subprocess.PIPE, stderr=stderr) as process:
            try:
                assert process.stdout.readline()
                yield
            finally:
                process.terminate()

    def publishing(self, port, forwarder="engine", source=GATEWAY):
        arguments = (self.name(forwarder), source, BROKER, str(port))
        return self.running("outside", sys.executable, "-c", FORWARDER, *arguments)

    def idle_producer(self, host, address):
        return self.running(host, sys.executable, "-c", IDLE_PRODUCER, address)

    def round_trip(self, host, address):
        """What the client consumed, and the host and port that it was told."""
        command = self._on(host, sys.executable, "-c", ROUND_TRIP, address, uuid.uuid4().hex)
        return run(*command, timeout=PATIENCE_S).stdout.split()

    def _on(self, host, *command):
        return [*AS_ROOT, "ip", "netns", "exec", self.name(host), *command]


@pytest.fixture(scope="module")
def network():
    with contextlib.ExitStack() as cleanup:
        network = Network(cleanup)
        with network.running("broker", *KBROKER, "--kafka-env", "--temp"):
            yield network


@pytest.mark.parametrize(
    ("forwarder", "source"),
    [("engine", GATEWAY), ("engine", "192.168.65.1"), ("engine", "172.66.0.1"), ("broker", BROKER)],
    ids=["a bridge", "a desktop's machine", "a made-up public address", "a rootless engine"],
)
def test_the_host_and_a_sibling_both_work(network, forwarder, source):
    if source not in (GATEWAY, BROKER):
        network.ip("engine", f"address replace {source}/32 dev lo")
    with network.publishing(9092, forwarder, source):
        assert network.round_trip("outside", "localhost:9092") == ["hello", "localhost", "9092"]
        assert network.round_trip("sibling", f"{BROKER}:9092") == ["hello", BROKER, "9092"]


def test_a_client_in_the_same_container_stays_on_loopback(network):
    assert network.round_trip("broker", "127.0.0.1:9092") == ["hello", "127.0.0.1", "9092"]


def test_a_pod_on_another_subnet_is_told_the_address_that_it_reached(network):
    network.ip("engine", "address add 10.244.1.5/32 dev lo", f"route add {BROKER} dev bridge0 src 10.244.1.5")
    assert network.round_trip("engine", f"{BROKER}:9092") == ["hello", BROKER, "9092"]


def test_a_silent_client_draws_the_warning_only_where_its_address_cannot_work(network, tmp_path):
    settings = {
        "listeners": "HOST://:9001,INNER://:9002,WRONG_HOST://:9003,WRONG_INNER://:9004",
        "advertised.listeners": (
            "HOST://localhost:9001,INNER://kafka:9002,WRONG_HOST://kafka:9003,WRONG_INNER://localhost:9004"
        ),
        "listener.security.protocol.map": "HOST:PLAINTEXT,INNER:PLAINTEXT,WRONG_HOST:PLAINTEXT,WRONG_INNER:PLAINTEXT",
    }
    overrides = [f"--override={name}={value}" for name, value in settings.items()]
    log = tmp_path / "log"
    with contextlib.ExitStack() as running:
        errors = running.enter_context(log.open("w"))
        running.enter_context(network.running("broker", *KBROKER, "--kafka-env", "--temp", *overrides, stderr=errors))
        # The sound listeners come first, so that their time is up before the others warn.
        for host_port, inner_port in ((9001, 9002), (9003, 9004)):
            running.enter_context(network.publishing(host_port))
            running.enter_context(network.idle_producer("outside", f"127.0.0.1:{host_port}"))
            running.enter_context(network.idle_producer("sibling", f"{BROKER}:{inner_port}"))
        wait_until(lambda: "WRONG_INNER advertises" in log.read_text(), log.read_text)
    on_the_host, in_a_sibling = (line for line in log.read_text().splitlines() if "has not come back" in line)
    assert f"at {GATEWAY} fetched metadata and has not come back to kafka:9003" in on_the_host
    assert f"at {SIBLING} fetched metadata and has not come back to localhost:9004" in in_a_sibling
