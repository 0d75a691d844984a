"""Three brokers, with topics and coordinators that broker 1 leads."""

import select

from kbroker_protocol.errors import ErrorCode
from tests.support.batches import batch_of
from tests.support.cluster import ClusterThread

SETTINGS = {
    "connections.max.idle.ms": -1,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.num.partitions": 1,
}


class Scene(ClusterThread):
    def create(self, name, configs=None, replicas=((1, 2, 3),)):
        topics = self.server.cluster.topics
        self.run(lambda: topics.create(name, len(replicas), configs or {}, reason="a test", replicas=replicas))

    def coordinate(self, internal_topic, replicas=(1, 2, 3)):
        """The first of the replicas becomes the coordinator."""
        self.run(self.server.cluster.internal_topics[internal_topic].ensure)
        self.reassign(internal_topic, replicas)
        self.move_leader(internal_topic, replicas[0])

    def reassign(self, topic, replicas):
        self.run(self.server.cluster.controller.reassign, self.partition(topic), replicas)
        self.settle()

    def move_leader(self, topic, node_id):
        self.run(self.server.cluster.controller.move_leader, self.partition(topic), node_id)
        self.settle()

    def jump(self, duration_ms):
        self.run(self.server.cluster.time_jumps.advance, duration_ms)
        self.settle()

    def write(self, *values, topic="orders", acks=-1):
        """Each in a batch of its own, to the leader."""
        wire = self.connect(self.partition(topic).state.leader)
        for value in values:
            batch = batch_of(value, timestamp_ms=self.clock.wall_ms())
            assert wire.produce(topic, batch, acks=acks).error_code == ErrorCode.NONE
        self.settle()

    def park(self, node_id, request, version=None, wire=None):
        """Sends a request that must get no answer yet. Returns its connection."""
        wire = wire or self.connect(node_id)
        wire.send(request, version)
        self.settle()
        assert not is_answered(wire)
        return wire


def is_answered(wire):
    return bool(select.select([wire.socket], [], [], 0)[0])


def produced(wire):
    """The first partition's part of the reply to a parked write."""
    return wire.receive().responses[0].partition_responses[0]
