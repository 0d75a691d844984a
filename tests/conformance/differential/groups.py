"""A classic group and its offsets: members join, sync, beat, commit and leave, in and out of turn."""

from kbroker_protocol.codec import encode
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteRequestPartition,
    OffsetDeleteRequestTopic,
)
from kbroker_protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchRequestTopic,
    OffsetFetchRequestTopics,
)
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment
from tests.conformance.differential.scenario import LONG_MS, Scenario, action

_INSTANCE_IDS = ["static1", "static2"]


class Committing(Scenario):
    """The action that reads a group's offsets, and the means to commit them."""

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.group = prefix + "group"

    def ending(self):
        yield from super().ending()
        yield OffsetFetchRequest(self.group, None, require_stable=True), 7

    def groups(self, draw):
        return draw.some([self.group, *draw.mostly([], [self.prefix + "other"], odds=0.3)])

    def offsets(self, draw, topic_type, partition_type):
        def partition(index):
            metadata = draw.mostly("note", None, "", "é" * 4096, "x" * 4097, odds=0.3)
            return partition_type(index, draw.randint(-2, 20), draw.choice([-1, 3]), committed_metadata=metadata)

        return [
            topic_type(topic, self.id_of(topic), list(map(partition, indexes))) for topic, indexes in self.places(draw)
        ]

    @action(3)
    def offset_fetch(self, draw):
        places = self.places(draw)
        everything = draw.version_of(OffsetFetchRequest) >= 2 and draw.flip()
        topics = None if everything else [OffsetFetchRequestTopic(*place) for place in places]
        batched = None if everything else [OffsetFetchRequestTopics(name, self.id_of(name), at) for name, at in places]
        groups = [OffsetFetchRequestGroup(group, topics=batched) for group in self.groups(draw)]
        return OffsetFetchRequest(self.group, topics, groups, draw.flip())


class Administering(Committing):
    """The actions that are the same for groups of either protocol. `sender` gives a generation, and a member's ids."""

    def some_group(self, draw):
        return draw.mostly(self.group, "", self.prefix + "other", odds=0.04)

    @action(5)
    def offset_commit(self, draw):
        sender = draw.mostly(self.sender(draw), (-1, "", None), odds=0.25)
        topics = self.offsets(draw, OffsetCommitRequestTopic, OffsetCommitRequestPartition)
        return OffsetCommitRequest(self.group, *sender, draw.mostly(-1, LONG_MS), topics)

    @action(1)
    def offset_delete(self, draw):
        topics = [
            OffsetDeleteRequestTopic(topic, list(map(OffsetDeleteRequestPartition, indexes)))
            for topic, indexes in self.places(draw)
        ]
        return OffsetDeleteRequest(self.some_group(draw), topics)

    @action(2)
    def describe_groups(self, draw):
        return DescribeGroupsRequest(self.groups(draw), draw.flip())

    @action(1)
    def list_groups(self, draw):
        states = draw.some(["Stable", "empty", "PreparingRebalance", "COMPLETINGREBALANCE", "Reconciling", "other"])
        return ListGroupsRequest(draw.choice([[], states]), draw.choice([[], draw.some(["Classic", "consumer", "x"])]))

    @action(1)
    def delete_groups(self, draw):
        return DeleteGroupsRequest(self.groups(draw))


class Groups(Administering):
    STEP_COUNT = 80
    SUBJECTS = (
        ApiKey.JOIN_GROUP,
        ApiKey.SYNC_GROUP,
        ApiKey.HEARTBEAT,
        ApiKey.LEAVE_GROUP,
        ApiKey.OFFSET_COMMIT,
    )

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.members = {}  # the instance id, or None, by member id
        self.invited = set()  # members that have been given an id, and have not joined with it
        self.former_members = ["", "nobody"]
        self.joined = JoinGroupResponse()  # the last join that succeeded
        self.has_lost_members = False

    def ending(self):
        yield from super().ending()
        yield DescribeGroupsRequest([self.group]), 5

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(request, JoinGroupRequest) and reply.error_code in (ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED):
            instance_id = request.group_instance_id if version >= 5 else None
            self._forget(member for member, held in self.members.items() if held and held == instance_id)
            self.members[reply.member_id] = instance_id
            if reply.error_code:
                self.invited.add(reply.member_id)
            else:
                self.invited.discard(reply.member_id)
                self.joined = reply
        if isinstance(request, LeaveGroupRequest) and not reply.error_code:
            self.has_lost_members = True
            self._forget([left.member_id for left in reply.members if not left.error_code] or [request.member_id])

    def is_left_to_chance(self, exchange):
        """When the leader leaves, Kafka takes the next from a hash map."""
        replies = [exchange.ours, exchange.theirs]
        if not all(isinstance(reply, JoinGroupResponse) and not reply.error_code for reply in replies):
            return False
        leaders = {reply.leader for reply in replies}
        return self.has_lost_members and len(leaders) == 2 and self.joined.leader not in leaders

    def kafka_may_never_answer(self, exchange):
        """Kafka forgets the parked sync of a member that leaves."""
        is_sync = isinstance(exchange.request, SyncGroupRequest)
        return is_sync and getattr(exchange.ours, "error_code", None) == ErrorCode.UNKNOWN_MEMBER_ID

    def _forget(self, members):
        for member in [member for member in members if member in self.members]:
            del self.members[member]
            self.former_members.append(member)

    def _member(self, draw, not_in=None):
        """A member id and an instance id. Kafka never answers a parked request that its own retry overtakes."""
        busy = {request.member_id for request in self.parked if type(request) is not_in} - {""}
        current = [member for member in self.members if member not in busy]
        waiting_to_join = [member for member in current if member in self.invited]
        likely = waiting_to_join if not_in is JoinGroupRequest else [one for one in current if one not in self.invited]
        current = draw.mostly(likely, current) or current or [""]
        member = draw.mostly(draw.choice(current), *(member for member in self.former_members if member not in busy))
        return member, draw.mostly(self.members.get(member), None, *_INSTANCE_IDS, odds=0.08)

    def _generation(self, draw):
        current = self.joined.generation_id
        return draw.mostly(current, -1, 0, current - 1, current + 1)

    def sender(self, draw):
        return self._generation(draw), *self._member(draw)

    def _join(self, draw, member, instance_id):
        # All prefer the protocols in one order, as Kafka settles a tied vote by hash order. All subscribe alike, as
        # Kafka overlooks a static member's new topics until the next generation.
        names = draw.mostly(["range"], ["range", "sticky"], ["range", "sticky"], ["sticky"], [], odds=0.3)
        subscription = b"\0\1" + encode(ConsumerProtocolSubscription(self.topics[:1], draw.mostly(b"", b"new")), 1)
        protocols = [JoinGroupRequestProtocol(name, subscription) for name in names]
        session_ms = draw.mostly(LONG_MS, 1, 2_000_000, odds=0.04)
        protocol_type = draw.mostly("consumer", "connect", "", odds=0.06)
        return JoinGroupRequest(self.group, session_ms, LONG_MS, member, instance_id, protocol_type, protocols)

    @action(2)
    def join(self, draw):
        return self._join(draw, "", draw.mostly(None, *_INSTANCE_IDS, odds=0.6))

    @action(9)
    def rejoin(self, draw):
        member, instance_id = self._member(draw, not_in=JoinGroupRequest)
        return self._join(draw, member, instance_id) if member or not self.members else None

    @action(7)
    def sync(self, draw):
        if self.joined.generation_id < 0 and draw.mostly(True, False):
            return self.rejoin(draw)
        assignments = [SyncGroupRequestAssignment(member, draw.randbytes(2)) for member in self.members]
        return SyncGroupRequest(
            self.some_group(draw),
            self._generation(draw),
            *self._member(draw, not_in=SyncGroupRequest),
            draw.mostly("consumer", "connect", None),
            draw.mostly(self.joined.protocol_name, "other", None),
            draw.mostly(assignments, assignments[1:]),
        )

    @action(3)
    def heartbeat(self, draw):
        return HeartbeatRequest(self.some_group(draw), self._generation(draw), *self._member(draw))

    @action(3)
    def leave(self, draw):
        members = [self._member(draw) for _ in range(draw.mostly(1, 0, 2))]
        identities = [MemberIdentity(draw.mostly(member, ""), instance_id) for member, instance_id in members]
        return LeaveGroupRequest(self.some_group(draw), members[0][0] if members else "", identities)

    @action(1)
    def find_coordinator(self, draw):
        return FindCoordinatorRequest(self.some_group(draw), draw.mostly(draw.randrange(2), 7), self.groups(draw))
