"""Members of a classic group, driven one request at a time over their own connections."""

from kbroker_protocol.codec import encode
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment

GROUP = "billing"
# Long, because the clock also runs by itself while a test moves it.
SESSION_MS = 100_000
REBALANCE_MS = 250_000


class Member:
    def __init__(self, broker, name, *, static=False, protocols=("range",), version=9, group=GROUP):
        self.broker = broker
        self.name = name
        self.instance_id = name if static else None
        self.protocols = protocols
        self.version = version
        self.group = group
        self.subscription = name.encode()
        self.id = ""
        self.joined = None
        self.reconnect()

    def reconnect(self):
        self.wire = self.broker.connect(self.name)

    def join_request(self, **changes):
        fields = {
            "group_id": self.group,
            "session_timeout_ms": SESSION_MS,
            "rebalance_timeout_ms": REBALANCE_MS,
            "member_id": self.id,
            "group_instance_id": self.instance_id,
            "protocol_type": "consumer",
            "protocols": [JoinGroupRequestProtocol(name, self.subscription) for name in self.protocols],
        }
        return JoinGroupRequest(**fields | changes)

    def ask_for_id(self):
        response = self.wire.call(self.join_request(), self.version)
        assert response.error_code == ErrorCode.MEMBER_ID_REQUIRED
        self.id = response.member_id

    def begin_join(self, **changes):
        if not self.id and self.instance_id is None and self.version >= 4:
            self.ask_for_id()
        self.wire.send(self.join_request(**changes), self.version)
        self.broker.settle()

    def finish_join(self):
        response = self.wire.receive()
        if response.error_code == ErrorCode.NONE:
            self.id, self.joined = response.member_id, response
        return response

    def join(self, **changes):
        self.begin_join(**changes)
        return self.finish_join()

    def begin_sync(self, assignees=(), version=None, **changes):
        """Each assignee's share is its name."""
        fields = {
            "group_id": self.group,
            "generation_id": self.joined.generation_id,
            "member_id": self.id,
            "group_instance_id": self.instance_id,
            "protocol_type": "consumer",
            "protocol_name": self.joined.protocol_name,
            "assignments": [SyncGroupRequestAssignment(each.id, each.name.encode()) for each in assignees],
        }
        self.wire.send(SyncGroupRequest(**fields | changes), version)
        self.broker.settle()

    def sync(self, assignees=(), version=None, **changes):
        self.begin_sync(assignees, version, **changes)
        return self.wire.receive()

    def heartbeat(self, version=None):
        request = HeartbeatRequest(self.group, self.joined.generation_id, self.id, self.instance_id)
        return self.wire.call(request, version).error_code

    def leave(self, version=None, reason=None):
        request = LeaveGroupRequest(self.group, self.id, [MemberIdentity(self.id, self.instance_id, reason)])
        response = self.wire.call(request, version)
        return response.members[0].error_code if response.members else response.error_code

    def commit(self, topic, offset):
        topics = [OffsetCommitRequestTopic(topic, partitions=[OffsetCommitRequestPartition(0, offset)])]
        request = OffsetCommitRequest(self.group, self.joined.generation_id, self.id, self.instance_id, topics=topics)
        return self.wire.call(request).topics[0].partitions[0].error_code


def consumer_of(broker, *topics):
    """A member whose subscription the broker can read."""
    member = Member(broker, "consumer")
    member.subscription = (3).to_bytes(2) + encode(ConsumerProtocolSubscription(list(topics)), 3)
    return member


def join_together(leader, *others):
    """Takes new members to the point where the group waits for the leader's assignment."""
    leader.join()
    if others:
        for member in (*others, leader):
            member.begin_join()
        for member in (*others, leader):
            assert member.finish_join().error_code == ErrorCode.NONE
    return leader, *others


def form_group(*members):
    """The first member leads."""
    join_together(*members)
    for member in members:
        assert member.sync(members).assignment == member.name.encode()
    return members


def pass_time(broker, duration_ms, *alive):
    """Moves the clock, with heartbeats on the way from the members that are to stay alive."""
    for elapsed_ms in range(0, duration_ms, SESSION_MS // 2):
        for member in alive:
            assert member.heartbeat() in (ErrorCode.NONE, ErrorCode.REBALANCE_IN_PROGRESS)
        broker.advance(min(SESSION_MS // 2, duration_ms - elapsed_ms))
