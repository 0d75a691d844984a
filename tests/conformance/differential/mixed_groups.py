"""Classic and consumer members in one group, which is upgraded and downgraded as they come and go.

The sequences keep away from the conversions in which Kafka gives a partition two owners, or none. `range` orders
members by their ids, so no dynamic member goes by an id that a consumer group has drawn at random.
"""

from msgspec.structs import replace

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest, DescribeGroupsResponse
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse
from kbroker_protocol.messages.leave_group import LeaveGroupRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from tests.conformance.differential.epochs import Known, MembersWithEpochs
from tests.conformance.differential.scenario import LONG_MS, action
from tests.groups.classic_consumers import ClassicConsumer, assignment_bytes, partitions_in

_INSTANCE_IDS = {"m1": None, "m2": "pod"}
_JOIN_HAS_INSTANCE_SINCE, _OTHERS_HAVE_INSTANCE_SINCE = 5, 3


def _in_order(assignment):
    """Kafka writes topics and partitions in hash order. The version and the length must agree too."""
    return assignment and assignment_bytes(partitions_in(assignment), assignment[:2] + bytes(len(assignment)))


class MixedGroups(MembersWithEpochs):
    STEP_COUNT = 150
    SUBJECTS = (ApiKey.JOIN_GROUP, ApiKey.SYNC_GROUP, ApiKey.HEARTBEAT)

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.classic = {"c1": self._classic(), "c2": self._classic(), "c3": self._classic("pod")}
        self.consumers = set()  # with those that are away
        self.asked = {}  # the classic member's name, by the identity of each request that has no reply yet
        self.is_downgrading = False

    def opening(self):
        yield from super().opening()
        yield from self._turns("c1", 3)

    def ending(self):
        yield from super().ending()
        yield ConsumerGroupDescribeRequest([self.group]), 1
        yield DescribeGroupsRequest([self.group]), 5

    def comparable(self, reply):
        if isinstance(reply, SyncGroupResponse):
            reply.assignment = _in_order(reply.assignment)
        for group in reply.groups if isinstance(reply, DescribeGroupsResponse) else ():
            for member in group.members:
                member.member_assignment = b"" if self.is_downgrading else _in_order(member.member_assignment)
            group.members.sort(key=repr)
        return reply

    def is_left_to_chance(self, exchange):
        """Kafka takes a new leader from a hash map."""
        replies = [exchange.ours, exchange.theirs]
        return len({reply.leader for reply in replies if isinstance(reply, JoinGroupResponse) and reply.leader}) == 2

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        had_consumers = bool(self.consumers)
        if name := self.asked.pop(id(request), None):
            self._follow_classic(name, request, reply)
        elif isinstance(request, ConsumerGroupHeartbeatRequest) and not reply.error_code:
            known = self.follow(request, reply)
            known.assigned = reply.assignment.topic_partitions if reply.assignment else known.assigned
            (self.consumers.discard if reply.member_epoch == -1 else self.consumers.add)(reply.member_id)
        if had_consumers and not self.consumers:
            self.is_downgrading = any(member.member_id for member in self.classic.values())

    def _follow_classic(self, name, request, reply):
        member = self.classic[name]
        if isinstance(request, LeaveGroupRequest):
            self.classic[name] = self._classic(member.instance_id)
            return
        member.follow(reply)
        if reply.error_code == ErrorCode.MEMBER_ID_REQUIRED and self.consumers:
            member.member_id = name
        if isinstance(reply, JoinGroupResponse) and not reply.error_code and member.instance_id:
            self.consumers.discard("m2")
            self.members.pop("m2", None)
        if isinstance(reply, SyncGroupResponse) and not reply.error_code:
            self.is_downgrading = False

    def _classic(self, instance_id=None):
        return ClassicConsumer(self.group, self.topics, LONG_MS, instance_id)

    def _next_request(self, name):
        member = self.classic[name]
        member.is_cooperative = name == "c2" and bool(self.consumers)
        return self._from(name, member.request(dict.fromkeys(self.topics, 2)))

    def _from(self, name, request):
        self.asked[id(request)] = name
        return request

    def _turns(self, name, count):
        for _ in range(count):
            request = self._next_request(name)
            yield request, request.VERSIONS[-1]

    def _join(self, member_id):
        request = ConsumerGroupHeartbeatRequest(self.group, member_id, 0, _INSTANCE_IDS[member_id], None, LONG_MS)
        return replace(request, subscribed_topic_names=self.topics, topic_partitions=[])

    def _heartbeat(self, member_id, epoch=None):
        known = self.members.get(member_id, Known(epoch=1))
        request = ConsumerGroupHeartbeatRequest(self.group, member_id, epoch or known.epoch, _INSTANCE_IDS[member_id])
        return replace(request, topic_partitions=known.assigned)

    def _idle_name(self, draw):
        return draw.choice([name for name in self.classic if name not in self.asked.values()] or [None])

    def sender(self, draw):
        known = [(one.epoch, name, one.instance_id) for name, one in self.members.items()]
        epoch, *ids = draw.choice([*known, *(member.identity for member in self.classic.values())])
        return draw.mostly(epoch, max(epoch - 1, 1), epoch + 1, odds=0.3), *ids

    @action(50)
    def classic_turn(self, draw):
        if not (name := self._idle_name(draw)):
            return None
        member = self.classic[name]
        if member.instance_id and not member.member_id and self.consumers == {"m2"}:
            return None  # see RollingRestart
        if member.instance_id:
            since = _JOIN_HAS_INSTANCE_SINCE if member.next is JoinGroupRequest else _OTHERS_HAVE_INSTANCE_SINCE
            draw.version_of(member.next, lambda version: version >= since)
        elif member.next is JoinGroupRequest and not member.member_id:
            draw.version_of(JoinGroupRequest, lambda version: version >= 4)
        elif member.next is JoinGroupRequest:  # version 0 has no rebalance timeout, and Kafka then allows no time
            draw.version_of(JoinGroupRequest, lambda version: version >= 1 or not self.consumers)
        return self._next_request(name)

    @action(2)
    def classic_resubscribe(self, draw):
        member = self.classic["c1"]
        if self.consumers and "c1" not in self.asked.values():
            member.topics, member.next = draw.choice([self.topics, self.topics[:1]]), JoinGroupRequest

    @action(2)
    def classic_leave(self, draw):
        draw.version_of(LeaveGroupRequest, lambda version: version >= _OTHERS_HAVE_INSTANCE_SINCE)
        name = self._idle_name(draw)
        return self._from(name, self.classic[name].leave_request()) if name and self.classic[name].member_id else None

    @action(4)
    def speak_the_classic_protocol(self, draw):
        """Out of turn."""
        if not self.consumers:
            return None
        protocols = draw.choice([[], [JoinGroupRequestProtocol("range", b"\0")], [JoinGroupRequestProtocol("x", b"")]])
        protocol = draw.choice([("connect", "range"), ("consumer", "roundrobin")])
        return draw.choice(
            [
                HeartbeatRequest(self.group, *self.sender(draw)),
                SyncGroupRequest(self.group, *self.sender(draw), *protocol),
                JoinGroupRequest(self.group, LONG_MS, LONG_MS, "nobody", None, protocol[0], protocols),
            ]
        )

    @action(5)
    def consumer_join(self, draw):
        if self.is_downgrading:
            return None
        return self._join(draw.choice(list(_INSTANCE_IDS)) if self.consumers else "m1")

    @action(14)
    def consumer_heartbeat(self, draw):
        return self._heartbeat(draw.choice(list(self.members) or ["m1"]))

    @action(3)
    def consumer_leave(self, draw):
        member_id = draw.choice(list(_INSTANCE_IDS))
        return self._heartbeat(member_id, draw.choice([-1, -2]) if _INSTANCE_IDS[member_id] else -1)

    @action(5)
    def describe(self, draw):
        return ConsumerGroupDescribeRequest([self.group])


class RollingRestart(MixedGroups):
    """A static member restarts with the consumer protocol, and then with the classic one, and nobody rebalances."""

    STEP_COUNT = 0
    SUBJECTS = ()

    def opening(self):
        yield from super().opening()
        for name, count in [("c3", 1), ("c1", 3), ("c3", 1)]:
            yield from self._turns(name, count)
        for is_away in (True, False):
            yield self._join("m2"), 1
            yield from self._turns("c1", 1)
            yield from self._turns("c3", 1)
            yield from self.ending()
            yield self._heartbeat("m2", -2 if is_away else None), 1
            yield from self._turns("c3", 3)
            yield from self._turns("c1", 1)
            yield from self.ending()
