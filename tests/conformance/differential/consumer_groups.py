"""A group of the consumer protocol: members join, resubscribe, let go, commit and leave, in and out of turn.

The brokers use `range`, since Kafka's `uniform` picks partitions in hash order. No expression that is valid is sent,
since Kafka matches it in the background.
"""

import msgspec

from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest, TopicPartitions
from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestGroup
from kbroker_protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)
from tests.conformance.differential.groups import Administering
from tests.conformance.differential.scenario import LONG_MS, action

_MEMBER_IDS = ["m1", "m2", "m3", "m4"]
_INSTANCE_IDS = ["static1", "static2"]


class _Known(msgspec.Struct):
    """What a member has been told."""

    instance_id: str | None = None
    epoch: int = 0
    previous_epoch: int = 0
    assigned: list = []
    owned: list = []


class ConsumerGroups(Administering):
    STEP_COUNT = 80
    SUBJECTS = (ApiKey.CONSUMER_GROUP_HEARTBEAT, ApiKey.CONSUMER_GROUP_DESCRIBE)

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.members = {}
        self.producer = None

    def opening(self):
        yield from super().opening()
        yield InitProducerIdRequest(self.prefix + "producer", LONG_MS), 4

    def ending(self):
        yield from super().ending()
        yield ConsumerGroupDescribeRequest([self.group]), 1

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(request, InitProducerIdRequest | EndTxnRequest) and not reply.error_code:
            self.producer = reply.producer_id, reply.producer_epoch
        if isinstance(request, LeaveGroupRequest):
            for left in reply.members:
                self.members.pop(None if left.error_code else left.member_id, None)
        if not isinstance(request, ConsumerGroupHeartbeatRequest) or reply.error_code:
            return
        if reply.member_epoch < 0:
            self.members.pop(reply.member_id, None)
            return
        known = self.members.setdefault(reply.member_id, _Known())
        known.instance_id = request.instance_id or known.instance_id
        if reply.member_epoch != known.epoch:
            known.previous_epoch, known.epoch = known.epoch, reply.member_epoch
        if request.topic_partitions is not None:
            known.owned = request.topic_partitions
        if reply.assignment:
            known.assigned = [one for one in reply.assignment.topic_partitions if one.partitions]

    def sender(self, draw):
        member_id = draw.mostly(draw.choice(list(self.members) or _MEMBER_IDS), "", *_MEMBER_IDS, odds=0.06)
        known = self.members.get(member_id, _Known(epoch=1))
        epoch = draw.mostly(
            known.epoch, known.previous_epoch or 1, known.previous_epoch or 1, known.epoch + 1, odds=0.2
        )
        return epoch, member_id, draw.mostly(known.instance_id, None, *_INSTANCE_IDS, odds=0.06)

    def _subscription(self, draw):
        return draw.mostly(self.topics, *([name] for name in self.topics), [], [self.prefix + "missing"], odds=0.4)

    @action(5)
    def join(self, draw):
        member_id = draw.choice(_MEMBER_IDS)
        # A member id goes with one instance id: Kafka lets one member overwrite another otherwise.
        instance_id = dict(zip(_MEMBER_IDS, [None, "static1", "static1", None], strict=True))[member_id]
        request = ConsumerGroupHeartbeatRequest(
            self.group, member_id, 0, instance_id, draw.mostly(None, "rack"), LONG_MS
        )
        # Kafka may give a partition to a newcomer that subscribes to nothing.
        request.subscribed_topic_names, request.topic_partitions = self._subscription(draw) or self.topics, []
        request.server_assignor = draw.choice([None, "range"])
        faults = [
            {"group_id": " "},
            {"instance_id": ""},
            {"rack_id": ""},
            {"member_epoch": -3},
            {"rebalance_timeout_ms": -1},
            {"subscribed_topic_names": None},
            {"server_assignor": "sticky"},
            {"topic_partitions": None},
            {"topic_partitions": [TopicPartitions(self.id_of(self.topics[0]), [0])]},
        ]
        if draw.version_of(ConsumerGroupHeartbeatRequest) >= 1:
            faults += [{"member_id": ""}, {"subscribed_topic_regex": "(a"}, {"subscribed_topic_regex": r"(a)\1"}]
        return msgspec.structs.replace(request, **draw.mostly({}, *faults, odds=0.2))

    @action(16)
    def heartbeat(self, draw):
        epoch, member_id, instance_id = self.sender(draw)
        known = self.members.get(member_id, _Known())
        return ConsumerGroupHeartbeatRequest(
            self.some_group(draw),
            member_id,
            epoch,
            instance_id,
            rebalance_timeout_ms=draw.mostly(-1, LONG_MS, odds=0.3),
            subscribed_topic_names=draw.mostly(None, self._subscription(draw), odds=0.2),
            topic_partitions=draw.mostly(known.assigned, known.owned, None, odds=0.45),
        )

    @action(2)
    def leave(self, draw):
        _, member_id, instance_id = self.sender(draw)
        epoch = draw.mostly(-2, -1, odds=0.3) if instance_id else draw.mostly(-1, -2)
        return ConsumerGroupHeartbeatRequest(self.some_group(draw), member_id, epoch, instance_id)

    @action(1)
    def remove_member(self, draw):
        draw.version_of(LeaveGroupRequest, lambda version: version >= 3)
        _, member_id, instance_id = self.sender(draw)
        return LeaveGroupRequest(self.group, "", [MemberIdentity(draw.mostly(member_id, ""), instance_id)])

    @action(1)
    def speak_the_classic_protocol(self, draw):
        epoch, member_id, instance_id = self.sender(draw)
        protocols = [JoinGroupRequestProtocol("range", b"\0" * 10)]
        join = JoinGroupRequest(self.group, LONG_MS, LONG_MS, "", None, "consumer", protocols)
        has_members = any(known.instance_id is None for known in self.members.values())
        return join if has_members and draw.flip() else HeartbeatRequest(self.group, epoch, member_id, instance_id)

    @action(1)
    def add_partitions(self, draw):
        topic = CreatePartitionsTopic(draw.choice(self.topics), draw.randint(3, 7), None)
        return CreatePartitionsRequest([topic], LONG_MS)

    @action(2)
    def offset_fetch_as_member(self, draw):
        draw.version_of(OffsetFetchRequest, lambda version: version >= 9)
        epoch, member_id, _ = self.sender(draw)
        return OffsetFetchRequest(groups=[OffsetFetchRequestGroup(self.group, member_id, epoch, None)])

    @action(4)
    def txn_offset_commit(self, draw):
        draw.version_of(TxnOffsetCommitRequest, lambda version: version >= 5)
        sender = draw.mostly(self.sender(draw), (-1, "", None))
        topics = self.offsets(draw, TxnOffsetCommitRequestTopic, TxnOffsetCommitRequestPartition)
        return TxnOffsetCommitRequest(self.prefix + "producer", self.group, *self.producer, *sender, topics)

    @action(2)
    def end_txn(self, draw):
        draw.version_of(EndTxnRequest, lambda version: version >= 5)
        return EndTxnRequest(self.prefix + "producer", *self.producer, draw.flip())

    @action(4)
    def describe(self, draw):
        return ConsumerGroupDescribeRequest([*self.groups(draw), *draw.mostly([], [""])], draw.flip())
