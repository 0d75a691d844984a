"""Three nodes of either broker, as a script sees them, and a transcript of their replies in the neutral form.

Kafka's nodes learn of a change one by one, so the script names the state that it expects and waits for it.
"""

import time

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.conformance.differential.dialect import Dialect
from tests.conformance.differential.peers import TOPIC_RESOURCE, error_codes
from tests.support.waiting import wait_until
from tests.support.wire import Wire

_BARRIER = "barrier"
_LOADING = {ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, ErrorCode.CONCURRENT_TRANSACTIONS, ErrorCode.OFFSET_NOT_AVAILABLE}


class _ClusterDialect(Dialect):
    def _field(self, struct, name, value):
        if name == "controller_id":  # Kafka names a broker at random
            return None
        if name in ("replica_nodes", "replicas"):  # their order decides elections
            return value
        return super()._field(struct, name, value)


class ClusterPeer:
    """`cluster` is an EmbeddedCluster or an ApacheKafkaCluster. `transcript` has each reply under a description."""

    def __init__(self, cluster):
        self.transcript = {}
        self.stage = ""
        self.wires = {node.id: Wire(node.address) for node in cluster.nodes}
        self._cluster = cluster
        self._dialect = _ClusterDialect("", time.time_ns() // 1_000_000 - 1000)
        self._ticks = 0
        self.any_wire.create_topic(_BARRIER)

    @property
    def any_wire(self):
        return self.wires[min(self.wires)]

    def close(self):
        for wire in self.wires.values():
            wire.close()

    def stop(self, node_id):
        self.wires.pop(node_id).close()
        self._cluster.node(node_id).stop()

    def kill(self, node_id):
        self.wires.pop(node_id).close()
        node = self._cluster.node(node_id)
        node.kill() if hasattr(node, "kill") else node.crash()

    def start(self, node_id):
        node = self._cluster.node(node_id)
        node.start()
        self.wires[node_id] = Wire(node.address)

    def call(self, node_id, request, version=None):
        """Asks again while the answer is "not yet", and leaves the transcript alone."""

        def final_reply():
            reply = self.wires[node_id].call(self._dialect.spoken(request), version)
            return None if _LOADING & error_codes(reply) else reply

        return wait_until(final_reply, f"node {node_id} to be ready for {request}")

    def ask(self, what, node_id, request, version):
        reply = self._dialect.neutral(self.call(node_id, request, version))
        key = f"{self.stage}: {what}: {type(request).__name__} v{version} to node {node_id}"
        assert key not in self.transcript, key
        self.transcript[key] = reply
        return reply

    def ask_all(self, what, request, version):
        for node_id in sorted(self.wires):
            self.ask(what, node_id, request, version)

    def expect(self, **states):
        """Waits until every running node acts on these states: by topic, its leader and its in-sync set."""
        wanted = sorted(self.wires), states
        request = MetadataRequest([MetadataRequestTopic(name=name) for name in states], allow_auto_topic_creation=False)

        def seen_by(wire):
            reply = wire.call(request, 12)
            found = {t.name: (p.leader_id, set(p.isr_nodes)) for t in reply.topics for p in t.partitions}
            return sorted(broker.node_id for broker in reply.brokers), found

        for wire in self.wires.values():
            wait_until(lambda: seen_by(wire) == wanted, lambda: f"{self.stage}: {wanted}, and saw {seen_by(wire)}")  # noqa: B023
        self.await_metadata()

    def expect_high_watermark(self, topic, offset, node_ids):
        """A follower hears of it in the reply to a later fetch."""

        def seen():
            return {self.wires[node_id].fetch(topic).high_watermark for node_id in node_ids}

        wait_until(lambda: seen() == {offset}, lambda: f"{self.stage}: {topic} to reach {offset}, and saw {seen()}")

    def await_metadata(self):
        """Kafka shows a change before it acts on it, but has acted on it by the time that it shows a later one."""
        self._tick()
        self._tick()

    def _tick(self):
        self._ticks += 1
        setting = AlterableConfig("retention.bytes", value=str(self._ticks))
        change = IncrementalAlterConfigsRequest([AlterConfigsResource(TOPIC_RESOURCE, _BARRIER, [setting])])
        assert error_codes(self.any_wire.call(change)) == {ErrorCode.NONE}
        request = DescribeConfigsRequest([DescribeConfigsResource(TOPIC_RESOURCE, _BARRIER, [setting.name])])

        def is_shown():
            shown = [[each.value for each in wire.call(request).results[0].configs] for wire in self.wires.values()]
            return all(values == [setting.value] for values in shown)

        wait_until(is_shown, "the metadata to reach every node")
