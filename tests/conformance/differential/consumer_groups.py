"""A group of the consumer protocol: members join, resubscribe, let go, commit and leave, in and out of turn.

The brokers use `range`, since Kafka's `uniform` picks partitions in hash order. No expression that is valid is sent,
since Kafka matches it in the background.
"""

import msgspec

from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest, TopicPartitions
from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from tests.conformance.differential.epochs import MEMBER_IDS, Known, MembersWithEpochs
from tests.conformance.differential.scenario import LONG_MS, action


class ConsumerGroups(MembersWithEpochs):
    STEP_COUNT = 80
    SUBJECTS = (ApiKey.CONSUMER_GROUP_HEARTBEAT, ApiKey.CONSUMER_GROUP_DESCRIBE)

    def ending(self):
        yield from super().ending()
        yield ConsumerGroupDescribeRequest([self.group]), 1

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(request, LeaveGroupRequest):
            for left in reply.members:
                self.members.pop(None if left.error_code else left.member_id, None)
        if not isinstance(request, ConsumerGroupHeartbeatRequest) or reply.error_code:
            return
        known = self.follow(request, reply)
        if request.topic_partitions is not None:
            known.owned = request.topic_partitions
        if reply.assignment:
            known.assigned = [one for one in reply.assignment.topic_partitions if one.partitions]

    def _subscription(self, draw):
        return draw.mostly(self.topics, *([name] for name in self.topics), [], [self.prefix + "missing"], odds=0.4)

    @action(5)
    def join(self, draw):
        member_id = draw.choice(MEMBER_IDS)
        # A member id goes with one instance id: Kafka lets one member overwrite another otherwise.
        instance_id = dict(zip(MEMBER_IDS, [None, "static1", "static1", None], strict=True))[member_id]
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
            faults += [{"member_id": ""}, *({"subscribed_topic_regex": bad} for bad in ("(a", r"(a)\1", r"a\C"))]
        return msgspec.structs.replace(request, **draw.mostly({}, *faults, odds=0.2))

    @action(16)
    def heartbeat(self, draw):
        epoch, member_id, instance_id = self.sender(draw)
        known = self.members.get(member_id, Known())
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
    def add_partitions(self, draw):
        topic = CreatePartitionsTopic(draw.choice(self.topics), draw.randint(3, 7), None)
        return CreatePartitionsRequest([topic], LONG_MS)

    @action(4)
    def describe(self, draw):
        return ConsumerGroupDescribeRequest([*self.groups(draw), *draw.mostly([], [""])], draw.flip())
