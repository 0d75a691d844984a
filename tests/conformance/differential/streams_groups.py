"""A streams group: members join with topologies, let tasks go, commit and leave, while topics and settings change.

Kafka breaks the assignor's ties in hash order. So the group is described after every step, and a sequence ends if the
brokers have dealt different tasks to several members.
"""

from msgspec.structs import replace

from kbroker.groups.streams.layout import StatusCode
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.streams_group_describe import StreamsGroupDescribeRequest, StreamsGroupDescribeResponse
from kbroker_protocol.messages.streams_group_heartbeat import (
    CopartitionGroup,
    Endpoint,
    KeyValue,
    StreamsGroupHeartbeatRequest,
    StreamsGroupHeartbeatResponse,
    Subtopology,
    TaskIds,
    TaskOffset,
    TopicInfo,
    Topology,
)
from tests.conformance.differential.epochs import MEMBER_IDS, Known, MembersWithEpochs
from tests.conformance.differential.scenario import LONG_MS, Step, action
from tests.groups.streams import NO_TASKS, counting
from tests.support import admin_requests as admin

_INSTANCE_OF = dict(zip(MEMBER_IDS, [None, "static1", "static1", None], strict=True))
_NO_ENDPOINTS_YET = -1
_FIRST_JOIN_EPOCH = 2
_UNFIT = {
    StatusCode.MISSING_SOURCE_TOPICS,
    StatusCode.INCORRECTLY_PARTITIONED_TOPICS,
    StatusCode.MISSING_INTERNAL_TOPICS,
}


class StreamsGroups(MembersWithEpochs):
    STEP_COUNT = 60
    SUBJECTS = (ApiKey.STREAMS_GROUP_HEARTBEAT, ApiKey.STREAMS_GROUP_DESCRIBE)

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.topics += [prefix + "repartition", prefix + "changelog"]
        self.topology = None
        self.described = None
        self.beats_since_topics_changed = 0

    @classmethod
    def steps(cls, seed):
        return [one for step in super().steps(seed) for one in (step, Step(cls.look, step.seed))]

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(reply, StreamsGroupDescribeResponse) and request.group_ids == [self.group]:
            self.described = None if reply.groups[0].error_code else reply.groups[0]
        if request.API_KEY == ApiKey.METADATA or not self.described:
            self.beats_since_topics_changed = 0
        if isinstance(request, StreamsGroupHeartbeatRequest) and not reply.error_code:
            known = self.follow(request, reply)
            self.topology = self.topology or request.topology
            self.beats_since_topics_changed += bool(self.described) and reply.member_epoch > _FIRST_JOIN_EPOCH
            if request.active_tasks is not None:
                known.owned = [getattr(request, name) for name in NO_TASKS]
            if reply.active_tasks is not None:
                known.assigned = [getattr(reply, name) for name in NO_TASKS]

    def comparable(self, reply):
        if isinstance(reply, StreamsGroupHeartbeatResponse):
            reply = replace(reply, endpoint_information_epoch=0)
            # kbroker repeats the tasks to a member that reports others.
            if [getattr(reply, name) for name in NO_TASKS] == self.members.get(reply.member_id, Known()).assigned:
                reply = replace(reply, **dict.fromkeys(NO_TASKS))
        # Kafka counts the internal topics' partitions only at a heartbeat, and forgets what it found at the first.
        if isinstance(reply, StreamsGroupDescribeResponse) and not self.beats_since_topics_changed:
            reply = replace(reply, groups=[replace(group, topology=None) for group in reply.groups])
        return reply

    def topics_created_by(self, reply):
        codes = [status.status_code for status in getattr(reply, "status", None) or ()]
        return self.topics[2:] if StatusCode.MISSING_INTERNAL_TOPICS in codes else ()

    def is_left_to_chance(self, exchange):
        ours, theirs = map(self.comparable, (exchange.ours, exchange.theirs))
        if isinstance(ours, StreamsGroupHeartbeatResponse) and theirs.error_code == ErrorCode.UNKNOWN_SERVER_ERROR:
            # Kafka cannot list the endpoints while topics are missing or do not fit the topology.
            return bool(ours.partitions_by_user_endpoint and _UNFIT & {status.status_code for status in ours.status})
        if ours == theirs or not (before := self.described):
            return False
        if isinstance(ours, StreamsGroupHeartbeatResponse) and not (ours.error_code or theirs.error_code):
            is_shared = len({ours.member_id, *(member.member_id for member in before.members)}) > 1
            is_assigned = before.group_epoch > before.assignment_epoch or ours.member_epoch > before.assignment_epoch
            return is_shared and is_assigned and ours.status == theirs.status
        if isinstance(ours, StreamsGroupDescribeResponse) and len(ours.groups) == 1:
            [ours], [theirs] = ours.groups, theirs.groups
            is_assigned = ours.assignment_epoch == theirs.assignment_epoch > before.assignment_epoch
            return is_assigned and _targets(ours) != _targets(theirs) and _dealt(ours) == _dealt(theirs)
        return False

    def _new_topology(self, draw):
        """One that repartitions `a`, and may join the result with `b`."""
        a, b, repartition, _ = self.topics
        topology = counting(a, self.prefix, replication_factor=draw.choice([0, 1]))
        reading, keeping = topology.subtopologies
        keeping.repartition_source_topics = [TopicInfo(repartition, draw.choice([0, 0, 2, 3]))]
        draw.choice([reading, keeping, Subtopology()]).source_topics.append(b)
        for each in topology.subtopologies:
            if draw.flip():
                repartitions = [0] if each.repartition_source_topics else []
                each.copartition_groups = [CopartitionGroup(list(range(len(each.source_topics))), [], repartitions)]
        return replace(topology, epoch=1)

    def _faulty_topologies(self):
        a, _, repartition, changelog = self.topics
        subtopologies = [
            Subtopology("0", ["__consumer_offsets"]),
            Subtopology("0", ["not a name"]),
            Subtopology("0", source_topic_regex=["a.*"]),
            Subtopology("0", [a], state_changelog_topics=[TopicInfo(changelog, 2)]),
        ]
        if not self.described and a in self.topic_ids:  # Kafka finds these only when it counts partitions
            subtopologies += [Subtopology("0"), Subtopology("0", repartition_source_topics=[TopicInfo(repartition)])]
        return [Topology(1, [each]) for each in subtopologies]

    @action(5)
    def join(self, draw):
        member_id, topology = draw.choice(MEMBER_IDS), self.topology or self._new_topology(draw)
        request = StreamsGroupHeartbeatRequest(self.group, member_id, 0, _NO_ENDPOINTS_YET, _INSTANCE_OF[member_id])
        request = replace(request, **NO_TASKS, rebalance_timeout_ms=LONG_MS, topology=topology)
        request.process_id = draw.mostly(member_id, "m1", odds=0.2)
        request.user_endpoint = draw.mostly(Endpoint("localhost", 1), None, odds=0.4)
        request.client_tags = draw.mostly(None, [KeyValue("zone", "a")], odds=0.4)
        oddities = [
            {"group_id": " "},
            {"member_id": ""},
            {"rack_id": ""},
            {"rack_id": "rack"},
            {"rebalance_timeout_ms": -1},
            {"topology": None},
            {"standby_tasks": None},
            {"active_tasks": [TaskIds("0", [0])]},
            *({"topology": faulty} for faulty in self._faulty_topologies()),
        ]
        if self.described:
            oddities += [{"topology": replace(self._new_topology(draw), epoch=epoch)} for epoch in (0, 0, 1, 2)]
        return replace(request, **draw.mostly({}, *oddities, odds=0.3))

    @action(30)
    def heartbeat(self, draw):
        if not self.members and draw.mostly(True, False):
            return self.join(draw)
        epoch, member_id, instance_id = self.sender(draw)
        known = self.members.get(member_id, Known())
        tasks = draw.mostly(known.assigned, known.owned, [None] * 3, odds=0.3) or [[]] * 3
        request = StreamsGroupHeartbeatRequest(self.some_group(draw), member_id, epoch, _NO_ENDPOINTS_YET, instance_id)
        offset = TaskOffset("1", draw.randrange(2), draw.randrange(100))
        oddities = [
            {"topology": self._new_topology(draw)},
            {"warmup_tasks": None},
            NO_TASKS | {"standby_tasks": [TaskIds("1", [9])]},
            NO_TASKS | {"active_tasks": [TaskIds("9", [0])]},
            {"task_offsets": [offset]},
            {"task_end_offsets": [offset]},
            {"user_endpoint": Endpoint("localhost", 2)},
            {"process_id": "m1"},
            {"rebalance_timeout_ms": LONG_MS + 1},
            {"shutdown_application": True},
        ]
        return replace(request, **dict(zip(NO_TASKS, tasks, strict=True)) | draw.mostly({}, *oddities))

    @action(2)
    def leave(self, draw):
        _, member_id, instance_id = self.sender(draw)
        epoch = draw.mostly(-2, -1, odds=0.3) if instance_id else draw.mostly(-1, -2)
        return StreamsGroupHeartbeatRequest(self.some_group(draw), member_id, epoch, instance_id=instance_id)

    @action(1)
    def change_topics(self, draw):
        name = draw.choice(self.topics)
        if name not in self.topic_ids:
            return self.create({name: {}})[0]
        growing = CreatePartitionsRequest([CreatePartitionsTopic(name, 3, None)], LONG_MS)
        draw.version_of(DeleteTopicsRequest, lambda version: version < 4)
        return draw.choice([growing, DeleteTopicsRequest(topic_names=[name], timeout_ms=LONG_MS)])

    @action(2)
    def configure(self, draw):
        standbys = [("streams.num.standby.replicas", count) for count in "011123"]
        name, value = draw.choice([*standbys, ("streams.rack.aware.assignment.tags", "zone")])
        return admin.edit(admin.GROUP, self.group, (name, admin.SET, value))

    @action(1)
    def list_streams_groups(self, draw):
        return ListGroupsRequest(draw.some(["not_ready", "Assigning", "stable"]), draw.some(["Streams", "classic"]))

    @action(1)
    def describe(self, draw):
        return StreamsGroupDescribeRequest([*self.groups(draw), *draw.mostly([], [""])], draw.flip(), draw.flip())

    def look(self, draw):
        return StreamsGroupDescribeRequest([self.group])


def _targets(group):
    return {member.member_id: member.target_assignment for member in group.members}


def _dealt(group):
    """The tasks of all targets, whoever has them."""
    return sorted(
        (role, ids.subtopology_id, index)
        for target in _targets(group).values()
        for role in NO_TASKS
        for ids in getattr(target, role)
        for index in ids.partitions
    )
