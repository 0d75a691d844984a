"""A classic consumer that makes its requests and follows their replies, whoever carries them."""

from kbroker_protocol.codec import decode, encode
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    ConsumerProtocolSubscriptionTopicPartition,
    TopicPartition,
)
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment, SyncGroupResponse
from kbroker_protocol.topic_partition import by_topic
from tests.groups.consumers import WireConsumer
from tests.groups.members import GROUP, SESSION_MS


def assignment_bytes(partitions, user_data=None):
    topics = [TopicPartition(*topic) for topic in by_topic(partitions)]
    return b"\0\3" + encode(ConsumerProtocolAssignment(topics, user_data), 3)


def partitions_in(assignment):
    topics = decode(ConsumerProtocolAssignment, assignment[2:], 0).assigned_partitions if assignment else ()
    return {(topic.topic, index) for topic in topics for index in topic.partitions}


class ClassicConsumer:
    """`owned` is what it may be reading. A cooperative one lets nothing go until just before its next join."""

    def __init__(self, group, topics, timeout_ms, instance_id=None, is_cooperative=False):
        self.group, self.topics, self.timeout_ms = group, topics, timeout_ms
        self.instance_id, self.is_cooperative = instance_id, is_cooperative
        self.member_id, self.joined, self.next = "", JoinGroupResponse(), JoinGroupRequest
        self.owned = self.assigned = set()
        self.user_data = None

    @property
    def identity(self):
        return self.joined.generation_id, self.member_id, self.instance_id

    def request(self, partition_counts):
        """The counts are for when it leads."""
        if self.next is HeartbeatRequest:
            return HeartbeatRequest(self.group, *self.identity)
        if self.next is SyncGroupRequest:
            shares = self._assign(partition_counts)
            return SyncGroupRequest(self.group, *self.identity, "consumer", self.joined.protocol_name, shares)
        self.owned = self.owned & self.assigned if self.is_cooperative else set()
        owned = [ConsumerProtocolSubscriptionTopicPartition(*topic) for topic in by_topic(self.owned)]
        subscription = b"\0\3" + encode(ConsumerProtocolSubscription(self.topics, None, owned, rack_id="rack"), 3)
        protocols = [JoinGroupRequestProtocol(name, subscription) for name in ("range", "roundrobin")]
        timeouts = self.timeout_ms, self.timeout_ms
        return JoinGroupRequest(self.group, *timeouts, self.member_id, self.instance_id, "consumer", protocols)

    def leave_request(self):
        return LeaveGroupRequest(self.group, self.member_id, [MemberIdentity(self.member_id, self.instance_id)])

    def follow(self, reply):
        code = reply.error_code
        if code == ErrorCode.MEMBER_ID_REQUIRED:
            self.member_id = reply.member_id
        elif code in (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_INSTANCE_ID):
            self.member_id, self.owned, self.next = "", set(), JoinGroupRequest
        elif code == ErrorCode.ILLEGAL_GENERATION:
            self.owned, self.next = set(), JoinGroupRequest
        elif code == ErrorCode.NOT_COORDINATOR and self.next is HeartbeatRequest:
            pass
        elif code:
            self.next = JoinGroupRequest
        elif isinstance(reply, JoinGroupResponse):
            self.member_id, self.joined, self.next = reply.member_id, reply, SyncGroupRequest
        elif isinstance(reply, SyncGroupResponse):
            self.assigned = partitions_in(reply.assignment)
            self.next = JoinGroupRequest if self.owned - self.assigned else HeartbeatRequest
            self.owned = self.owned | self.assigned

    def _assign(self, partition_counts):
        """In turn, except that a partition goes to nobody while another member says that it has it."""
        listed = sorted(self.joined.members, key=lambda one: one.group_instance_id or one.member_id)
        members = {one.member_id: decode(ConsumerProtocolSubscription, one.metadata[2:], 3) for one in listed}
        owners = {
            (topic.topic, index): name
            for name in members
            for topic in members[name].owned_partitions
            for index in topic.partitions
        }
        shares = {name: [] for name in members}
        for topic, count in partition_counts.items():
            readers = [name for name in members if topic in members[name].topics]
            for index in range(count if readers else 0):
                reader = readers[index % len(readers)]
                if owners.get((topic, index), reader) == reader:
                    shares[reader].append((topic, index))
        return [SyncGroupRequestAssignment(name, assignment_bytes(shares[name], self.user_data)) for name in members]


class WireClassicConsumer(ClassicConsumer):
    """It reads `orders`, which has four partitions. No request of its may be parked."""

    def __init__(self, wire, is_cooperative=False):
        super().__init__(GROUP, ["orders"], SESSION_MS, is_cooperative=is_cooperative)
        self.wire = wire

    def turn(self, partition_count=4):
        reply = self.wire.call(self.request({"orders": partition_count}))
        self.follow(reply)
        return ErrorCode(reply.error_code)

    def rejoin(self, partition_count):
        self.next = JoinGroupRequest
        assert [self.turn(partition_count) for _ in range(2)] == [ErrorCode.NONE] * 2

    def settle(self):
        """Enough turns to be told, to let go, and to be given."""
        codes = [self.turn() for _ in range(6)]
        assert codes[-1] == ErrorCode.NONE
        return self.owned


def mix(wire):
    """A stable group in which a classic and a consumer member have two partitions each."""
    classic, consumer = WireClassicConsumer(wire), WireConsumer(wire, "new")
    classic.settle()
    consumer.join("orders")
    assert (len(classic.settle()), consumer.beat(), len(consumer.partitions)) == (2, ErrorCode.NONE, 2)
    return classic, consumer
