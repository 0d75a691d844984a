"""Three nodes of either broker as a contender. Topics have three replicas, of which two must be in sync."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from scripts.benchmark.contenders import LATEST_TIMESTAMP, PROMPT_DELETION, Contender
from tests.support.apache_kafka_cluster import ApacheKafkaCluster
from tests.support.console import Console
from tests.support.waiting import wait_until
from tests.support.wire import Wire

NODE_COUNT = 3
REPLICATION = {"default.replication.factor": NODE_COUNT, "min.insync.replicas": 2}


class KafkaNodes(ApacheKafkaCluster):
    """Formatted already, so that a start is only a start."""

    def __init__(self, data_dir: Path) -> None:
        super().__init__(data_dir, PROMPT_DELETION | REPLICATION, brokers=NODE_COUNT, timed=True)
        self.data_dir = data_dir
        # The script formats the controller's folder, and then turns into Kafka.
        self.controller.launch()
        try:
            script = psutil.Process(self.controller.process.pid)
            wait_until(lambda: "kafka.Kafka" in script.cmdline(), lambda: f"the format:\n{self.controller.log}")
        finally:
            self.controller.kill()

    def stop(self) -> None:
        self.kill()


class Cluster(Contender):
    def __init__(self, single: Contender) -> None:
        def build_kbroker(folder: Path) -> object:
            server = single.build(folder)
            server.settings |= REPLICATION
            server.flags += ["--brokers", str(NODE_COUNT), "--test-controls"]
            return server

        super().__init__(single.name, build_kbroker if single.install else KafkaNodes, single.install)

    def process_ids(self) -> list[int]:
        if self.install:
            return super().process_ids()
        return [node.process.pid for node in (self.server.controller, *self.server.nodes)]

    def connect(self) -> Wire:
        return Wire(self.server.address.split(",")[0])

    def addresses(self) -> dict[int, str]:
        with self.connect() as wire:
            return {node.node_id: f"127.0.0.1:{node.port}" for node in wire.call(MetadataRequest(topics=[])).brokers}

    def prepare_crash(self, node_id: int) -> partial[object]:
        """Returns what crashes the node."""
        if not self.install:
            return partial(self.server.node(node_id).process.kill)
        console = Console(self.server)
        console.get("/api/brokers")  # the first request loads the HTTP server's code
        return partial(console.post, f"/api/brokers/{node_id}/crash")

    def open_topic(self, topic: str, partition_count: int) -> Wire:
        assert partition_count == 1, "one connection reaches one leader"
        with self.connect() as wire:
            assert wire.create_topic(topic).replication_factor == NODE_COUNT
            leader_id = wait_until(lambda: leader_of(wire, topic, in_sync=NODE_COUNT), "a leader", interval_s=0.001)
        with ExitStack() as stack:
            leader = stack.enter_context(Wire(self.addresses()[leader_id]))
            wait_until(lambda: leader.list_offset(topic, LATEST_TIMESTAMP).error_code == ErrorCode.NONE, "its log")
            stack.pop_all()
        return leader


def leader_of(wire: Wire, topic: str, in_sync: int) -> int | None:
    """Of the first partition, if exactly so many replicas are in sync. Node ids begin at 1."""
    [found] = wire.call(MetadataRequest([MetadataRequestTopic(name=topic)], False), 12).topics
    leaders = [each.leader_id for each in found.partitions if each.leader_id > 0 and len(each.isr_nodes) == in_sync]
    return leaders[0] if leaders else None
