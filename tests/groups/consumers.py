"""A member of a consumer group at the level of single requests."""

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.groups.members import GROUP

REBALANCE_MS = 20_000


class WireConsumer:
    """It takes on whatever it is told, and says so in its next heartbeat. Its calls return the error code."""

    def __init__(self, wire, member_id, group=GROUP, instance_id=None):
        self.wire, self.member_id, self.group, self.instance_id = wire, member_id, group, instance_id
        self.epoch = 0
        self.assigned = []
        self.reply = None

    @property
    def partitions(self):
        return sorted(index for topic in self.assigned for index in topic.partitions)

    def join(self, *topics, **fields):
        first = {"member_epoch": 0, "rebalance_timeout_ms": REBALANCE_MS, "topic_partitions": []}
        return self.beat(**first | {"subscribed_topic_names": list(topics)} | fields)

    def beat(self, **fields):
        self.wire.send(self.request(**fields))
        return self.receive()

    def request(self, **fields):
        identity = {"group_id": self.group, "member_id": self.member_id, "instance_id": self.instance_id}
        state = {"member_epoch": self.epoch, "topic_partitions": self.assigned}
        return ConsumerGroupHeartbeatRequest(**identity | state | fields)

    def receive(self):
        self.reply = self.wire.receive()
        if not self.reply.error_code:
            self.epoch = self.reply.member_epoch
            self.assigned = self.reply.assignment.topic_partitions if self.reply.assignment else self.assigned
        return ErrorCode(self.reply.error_code)

    def leave(self):
        return self.beat(member_epoch=-2 if self.instance_id else -1)

    def commit(self, topic, partition, epoch=None, version=9):
        topics = [OffsetCommitRequestTopic(topic, partitions=[OffsetCommitRequestPartition(partition, 7)])]
        request = OffsetCommitRequest(self.group, self.epoch if epoch is None else epoch, self.member_id, topics=topics)
        return ErrorCode(self.wire.call(request, version).topics[0].partitions[0].error_code)


def describe(wire, group=GROUP):
    [described] = wire.call(ConsumerGroupDescribeRequest([group])).groups
    return described


def settle(*consumers):
    """Enough rounds to be told, to let go, and to be given."""
    for _ in range(3):
        for consumer in consumers:
            assert consumer.beat() == ErrorCode.NONE
    assert describe(consumers[0].wire, consumers[0].group).group_state == "Stable"
    return [consumer.partitions for consumer in consumers]
