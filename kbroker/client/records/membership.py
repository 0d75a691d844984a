"""One member of a classic consumer group. Its owner calls `keep_up` every few seconds, which is its heartbeat."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from kbroker.client.admin import groups, topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import Refused, check
from kbroker_protocol.codec import decode, encode
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import consumer_protocol
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponseMember
from kbroker_protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment
from kbroker_protocol.topic_partition import TopicPartition

_PROTOCOL, _ASSIGNOR = "consumer", "range"
_VERSION_0 = b"\0\0"
_SESSION_MS = 20_000
_MUST_JOIN_AGAIN = (ErrorCode.REBALANCE_IN_PROGRESS, ErrorCode.ILLEGAL_GENERATION, ErrorCode.UNKNOWN_MEMBER_ID)


class Membership:
    def __init__(self, connection: ClusterConnection, group: str) -> None:
        self.assigned: set[TopicPartition] = set()
        self._connection = connection
        self._group = group
        self._member_id, self._generation = "", -1
        self._subscribed: dict[str, int] | None = None

    def keep_up(self, wanted: Sequence[topics.Topic]) -> bool:
        """Joins if the group is rebalancing, or these topics have changed. Returns whether it did."""
        counts = {topic.name: len(topic.partitions) for topic in wanted}
        if counts == self._subscribed and self._connection.retrying(self._is_current):
            return False
        while not self._connection.retrying(lambda: self._join(list(counts))):
            pass
        self._subscribed = counts
        return True

    def committed(self) -> dict[TopicPartition, int]:
        return self._connection.retrying(lambda: groups.committed_offsets(self._connection, self._group))

    def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        """If the group has moved on, the records since the last commit are read again."""
        try:
            groups.commit(self._connection, self._group, offsets, (self._generation, self._member_id))
        except Refused as error:
            if error.code not in _MUST_JOIN_AGAIN:
                raise

    def leave(self) -> None:
        if self._member_id:
            request = LeaveGroupRequest(self._group, self._member_id, [MemberIdentity(self._member_id)])
            self._connection.coordinator(self._group).call(request)

    def _is_current(self) -> bool:
        request = HeartbeatRequest(self._group, self._generation, self._member_id)
        return self._goes_on(self._connection.coordinator(self._group).call(request).error_code)

    def _join(self, names: list[str]) -> bool:
        # This is what makes a new Apache Kafka create its offsets topic.
        self._goes_on(self._connection.ask(FindCoordinatorRequest(key=self._group)).error_code)
        coordinator = self._connection.coordinator(self._group)
        subscription = _VERSION_0 + encode(consumer_protocol.ConsumerProtocolSubscription(names), 0)
        protocols = [JoinGroupRequestProtocol(_ASSIGNOR, subscription)]
        joined = coordinator.call(
            JoinGroupRequest(self._group, _SESSION_MS, _SESSION_MS, self._member_id, None, _PROTOCOL, protocols)
        )
        self._member_id, self._generation = joined.member_id, joined.generation_id
        if joined.error_code == ErrorCode.MEMBER_ID_REQUIRED or not self._goes_on(joined.error_code):
            return False
        assignments = self._share_out(joined.members)
        synced = coordinator.call(
            SyncGroupRequest(self._group, self._generation, self._member_id, None, _PROTOCOL, _ASSIGNOR, assignments)
        )
        owned = groups.read_assignment(synced.assignment)
        self.assigned = {TopicPartition(topic, partition) for topic in owned for partition in owned[topic]}
        return self._goes_on(synced.error_code)

    def _goes_on(self, code: int) -> bool:
        if code == ErrorCode.UNKNOWN_MEMBER_ID:
            self._member_id = ""
        if code not in _MUST_JOIN_AGAIN:
            check(code, f"join group '{self._group}'")
        return not code

    def _share_out(self, members: Sequence[JoinGroupResponseMember]) -> list[SyncGroupRequestAssignment]:
        """Only the leader is told the members. Each topic is cut into one run of partitions for each subscriber."""
        subscribers = defaultdict(list)
        for member in sorted(members, key=lambda member: member.member_id):
            data = member.metadata[len(_VERSION_0) :]
            for name in decode(consumer_protocol.ConsumerProtocolSubscription, data, 0).topics:
                subscribers[name].append(member.member_id)
        shares = {member.member_id: consumer_protocol.ConsumerProtocolAssignment() for member in members}
        for topic in self._connection.look_up(subscribers).topics:
            name, count = topic.name or "", len(topic.partitions)
            for rank, member_id in enumerate(readers := subscribers[name]):
                run = range(rank * count // len(readers), (rank + 1) * count // len(readers))
                shares[member_id].assigned_partitions.append(consumer_protocol.TopicPartition(name, list(run)))
        return [SyncGroupRequestAssignment(member_id, _VERSION_0 + encode(it, 0)) for member_id, it in shares.items()]
