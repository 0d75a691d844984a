"""A member of a streams group at the level of single requests."""

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.streams_group_describe import StreamsGroupDescribeRequest
from kbroker_protocol.messages.streams_group_heartbeat import (
    KeyValue,
    StreamsGroupHeartbeatRequest,
    Subtopology,
    TopicInfo,
    Topology,
)
from tests.groups.consumers import REBALANCE_MS, WireConsumer
from tests.groups.members import GROUP

NO_TASKS = {"active_tasks": [], "standby_tasks": [], "warmup_tasks": []}


def counting(source="orders", prefix="", **changelog):
    """Subtopology 0 repartitions the source, and subtopology 1 keeps state."""
    repartition = prefix + "repartition"
    store = TopicInfo(prefix + "changelog", **{"topic_configs": [KeyValue("cleanup.policy", "compact")]} | changelog)
    reading = Subtopology("0", [source], repartition_sink_topics=[repartition])
    keeping = Subtopology("1", repartition_source_topics=[TopicInfo(repartition)], state_changelog_topics=[store])
    return Topology(0, [reading, keeping])


def names(listed):
    return sorted(f"{ids.subtopology_id}_{index}" for ids in listed for index in ids.partitions)


class WireStreams(WireConsumer):
    """It is a process of its own unless it names another."""

    def __init__(self, wire, member_id, group=GROUP, instance_id=None, process_id=None):
        super().__init__(wire, member_id, group, instance_id)
        self.process_id = process_id or member_id
        self.tasks = NO_TASKS
        self.endpoints_epoch = 0

    @property
    def active(self):
        return names(self.tasks["active_tasks"])

    @property
    def standby(self):
        return names(self.tasks["standby_tasks"])

    @property
    def statuses(self):
        return {status.status_code: status.status_detail for status in self.reply.status}

    def join(self, topology=None, **fields):
        first = {"member_epoch": 0, "rebalance_timeout_ms": REBALANCE_MS, "process_id": self.process_id}
        return self.beat(**first | NO_TASKS | {"topology": topology or counting()} | fields)

    def request(self, **fields):
        identity = {"group_id": self.group, "member_id": self.member_id, "instance_id": self.instance_id}
        state = {"member_epoch": self.epoch, "endpoint_information_epoch": self.endpoints_epoch}
        return StreamsGroupHeartbeatRequest(**identity | state | self.tasks | fields)

    def receive(self):
        reply = self.reply = self.wire.receive()
        if not reply.error_code:
            self.epoch, self.endpoints_epoch = reply.member_epoch, reply.endpoint_information_epoch
            if reply.active_tasks is not None:
                self.tasks = {name: getattr(reply, name) for name in NO_TASKS}
        return ErrorCode(reply.error_code)


def describe(wire, group=GROUP):
    [described] = wire.call(StreamsGroupDescribeRequest([group])).groups
    return described


def settle(*members):
    """Enough rounds to find the internal topics, to be told, to let go, and to be given."""
    for _ in range(4):
        for member in members:
            assert member.beat() == ErrorCode.NONE
    assert describe(members[0].wire, members[0].group).group_state == "Stable"
    return [member.active for member in members]
