"""The Dockerfile, built and run. The tests are one, so that only one test worker builds the image.

What the image's scripts do is in `test_setups.py`. Here is what only the image has: its files, owners and variables.
"""

import json
import re
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.container.engine import IMAGE, podman_with_image
from tests.support.clients import Client, Driver, Record
from tests.support.libraries import CONFLUENT_KAFKA
from tests.support.processes import free_ports, lasting_ports
from tests.support.waiting import PATIENCE_S, wait_until

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

# What the modules for other languages write and edit, and the entry point that runs their edits.
MODULES = """
    touch /opt/kafka/testcontainers_start.sh /opt/bitnami/kafka/config/kafka_jaas.conf zookeeper.properties
    source /etc/confluent/docker/bash-config
    sed -i '/KAFKA_ZOOKEEPER_CONNECT/d' /etc/confluent/docker/configure
    echo 'kafka-storage format -t formatted -c /etc/kafka/kafka.properties' >> /etc/confluent/docker/configure
    echo '' > /etc/confluent/docker/ensure
    exec /etc/confluent/docker/run
"""


@pytest.fixture
def podman():
    with podman_with_image() as podman:
        yield podman


@pytest.fixture
def librdkafka():
    driver = Driver(CONFLUENT_KAFKA)
    yield driver
    driver.kill()


def test_the_image(podman, librdkafka, subtests, monkeypatch):
    with subtests.test("it serves, stops cleanly and keeps its data"):
        check_life_cycle(podman, librdkafka)
    with subtests.test("the usual health checks and init commands are there"):
        check_tools(podman)
    with subtests.test("it runs as any user on a read-only root, with its data on bitnami's volume"):
        check_locked_down(podman)
    with subtests.test("a module's script starts a cluster with the registry, and says when it is ready"):
        check_module_with_cluster(podman, librdkafka)
    with podman.docker_api() as docker_host:
        monkeypatch.setenv("DOCKER_HOST", docker_host)
        monkeypatch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
        monkeypatch.setenv("TESTCONTAINERS_CONNECTION_MODE", "docker_host")
        for kraft in (False, True):
            with subtests.test("Testcontainers starts it", kraft=kraft):
                check_testcontainers(librdkafka, kraft)


def start(podman, name, *options, command=(), port=None):
    """Returns the address of a healthy broker."""
    port = port or free_ports(1)[0]
    listeners = f"--env=KAFKA_LISTENERS=PLAINTEXT://127.0.0.1:{port}"
    podman("run", "--detach", "--pull=never", f"--name={name}", listeners, *options, IMAGE, *command)
    wait_until(lambda: is_healthy(podman, name), lambda: f"health:\n{logs(podman, name)}", interval_s=0.2)
    return f"127.0.0.1:{port}"


def is_healthy(podman, name):
    return podman("healthcheck", "run", name, check=False).returncode == 0


def logs(podman, name):
    finished = podman("logs", name)
    return finished.stdout + finished.stderr


def stop(podman, name):
    """Returns the exit status."""
    podman("stop", f"--time={PATIENCE_S}", name)
    return json.loads(podman("inspect", name).stdout)[0]["State"]["ExitCode"]


def check_life_cycle(podman, librdkafka):
    volume = "--volume=data:/var/lib/kafka/data"
    with Client(librdkafka, start(podman, "first", volume, "--env=KAFKA_CREATE_TOPICS=orders:2:1")) as client:
        assert client.produce("orders", [Record("kept", partition=1)]) == [0]
    # 127.0.0.2 reaches only a port that is bound to every interface.
    port = wait_until(lambda: re.search(r"Console at http://localhost:(\d+)", logs(podman, "first")), "the console")[1]
    with closing(HTTPConnection("127.0.0.2", int(port), timeout=PATIENCE_S)) as console:
        console.request("GET", "/")
        assert console.getresponse().status == 200
    assert podman("exec", "first", "id", "-u").stdout == "1000\n"
    # Start-up compiles nothing: the image has bytecode for all that it imports.
    imports = podman(
        "exec", "first", "python", "-v", "-c", "import kbroker.cli.serve.command, kbroker.cli.serve.foreground"
    ).stderr
    sources = [line for line in imports.splitlines() if line.startswith("# code object from")]
    assert sources
    assert [line for line in sources if ".pyc" not in line] == []
    assert stop(podman, "first") == 0
    assert "Data is in /var/lib/kafka/data" in logs(podman, "first")

    with Client(librdkafka, start(podman, "second", volume)) as client:
        assert [record.value for record in client.consume("orders", 1, partitions=[1])] == ["kept"]
    assert podman("logs", "second").stderr == ""  # or it had something to recover
    podman("kill", "--signal=STOP", "second")
    assert podman("exec", "second", "/opt/kbroker/container/healthcheck", check=False).returncode == 1


def check_tools(podman):
    # The advertised address does not work from inside the container, as is usual.
    variables = ["--env=CLUSTER_ID=MkU3OEVBNTcwNTJENDM2Qk", "--env=KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://127.0.0.1:1"]
    address = start(podman, "tools", *variables)
    server = f"--bootstrap-server {address}"

    script = f"""
        kafka-topics {server} --create --topic t --replication-factor 3
        /opt/bitnami/kafka/bin/kafka-topics.sh --list --zookeeper zookeeper:2181
        kafka-cluster.sh cluster-id {server}
        nc -z {address.replace(":", " ")} && echo > /dev/tcp/{address.replace(":", "/")}
    """
    printed = podman("exec", "--user=appuser", "tools", "bash", "-ec", script).stdout
    assert printed == "Created topic t.\nt\nCluster ID: MkU3OEVBNTcwNTJENDM2Qk\n"


def check_locked_down(podman):
    options = ["--user=1001", "--read-only", "--volume=bitnami:/bitnami"]
    start(podman, "locked", *options)
    assert stop(podman, "locked") == 0
    assert "Data is in /bitnami/kafka/data" in logs(podman, "locked")


def check_module_with_cluster(podman, librdkafka):
    port, *_, registry_port = lasting_ports(4)
    variables = ["--env=KBROKER_BROKERS=3", f"--env=KBROKER_REGISTRY_PORT={registry_port}"]
    address = start(podman, "module", *variables, command=["bash", "-ec", MODULES], port=port)
    wait_until(lambda: "RECOVERY to RUNNING" in logs(podman, "module"), "the line that modules wait for")
    script = f"""
        cub kafka-ready -b {address} 3 30
        kafka-cluster cluster-id -b {address}
        echo 'syntax = "proto3"; message Order {{ string id = 1; }}' > order.proto
        kbroker schemas register orders-value order.proto -b {address} >&2
    """
    assert podman("exec", "module", "bash", "-ec", script).stdout == "Cluster ID: formatted\n"
    with closing(HTTPConnection("127.0.0.1", registry_port, timeout=PATIENCE_S)) as registry:
        registry.request("GET", "/subjects")
        assert json.load(registry.getresponse()) == ["orders-value"]
    with Client(librdkafka, address) as client:
        assert client.produce("orders", [Record("replicated")]) == [0]
    assert stop(podman, "module") == 0
    refused = podman("run", "--rm", "--env=KAFKA_LISTENERS=SSL://:0", IMAGE, "/etc/kafka/docker/run", check=False)
    assert refused.returncode == 2
    assert "RUNNING" not in refused.stdout


def check_testcontainers(librdkafka, kraft):
    from testcontainers.community.kafka import KafkaContainer

    class OnHostNetwork(KafkaContainer):
        """No port can be published here, so it listens on free ports of the host."""

        def get_exposed_port(self, port):
            return port

    port, inner_port = free_ports(2)
    container = OnHostNetwork(IMAGE, port=port, network_mode="host")
    container.ports.clear()
    container.listeners = container.listeners.replace(":9092", f":{inner_port}").replace("0.0.0.0", "127.0.0.1")
    container.with_env("KAFKA_LISTENERS", container.listeners)
    if kraft:
        container.with_kraft()
    try:
        container.start(timeout=PATIENCE_S)
        with Client(librdkafka, container.get_bootstrap_server()) as client:
            client.produce("orders", [Record("first")])
            assert [record.value for record in client.consume("orders", 1)] == ["first"]
        assert container.get_logs()[1] == b""
    finally:
        container.stop()
