"""Looking at groups of any protocol, and changing those that have no members."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from msgspec import Struct

from kbroker.client.admin import share_offsets
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import Connection
from kbroker.client.errors import NotFound, NotSynced, Refused, check
from kbroker_protocol.codec import decode
from kbroker_protocol.errors import ErrorCode, MalformedRequest
from kbroker_protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker_protocol.messages.consumer_protocol import ConsumerProtocolAssignment
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.list_groups import ListedGroup, ListGroupsRequest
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
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker_protocol.messages.share_group_describe import ShareGroupDescribeRequest
from kbroker_protocol.messages.streams_group_describe import StreamsGroupDescribeRequest, TaskIds
from kbroker_protocol.topic_partition import TopicPartition

_ASSIGNMENT_VERSION_BYTES = 2
_CLASSIC_MEMBER_TYPE = 0
_OFFSETS_TOPIC = "__consumer_offsets"


class Member(Struct, omit_defaults=True):
    member_id: str
    instance_id: str | None
    client_id: str
    host: str
    assignment: dict[str, list[int]]
    protocol: str
    """That of its group, except for a classic member of a consumer group."""
    active_tasks: list[str] | None = None
    """Only a member of a streams group has these two."""
    standby_tasks: list[str] | None = None


class Group(Struct):
    name: str
    protocol: str
    """`classic` or `consumer`, as in a consumer's group.protocol, or `share` or `streams`."""
    state: str
    assignor: str
    members: list[Member]
    offsets: dict[TopicPartition, int]
    """Those that are committed, or a share group's start offsets."""
    lags: dict[TopicPartition, int] = {}
    """A share group's, which leave out the records that it has finished out of turn."""


def find_all(connection: ClusterConnection, wanted: Container[str] | None = None) -> list[Group]:
    """Those of the wanted groups that exist, or all."""
    listed = sorted(list_all(connection).items())
    return [_describe(connection, group) for name, group in listed if wanted is None or name in wanted]


def are_all_listed(connection: ClusterConnection) -> bool:
    """No broker lists the groups whose partition of the offsets topic has no leader."""
    found = connection.look_up([_OFFSETS_TOPIC]).topics
    return all(partition.leader_id >= 0 for topic in found for partition in topic.partitions)


def find(connection: ClusterConnection, name: str) -> Group | None:
    def attempt() -> Group | None:
        coordinator = connection.coordinator(name)
        listed = _list_on(coordinator).get(name)
        if not listed and connection.has_several_brokers:
            # A broker that is not the coordinator just now lists nothing, and gives no error. This request does.
            [probe] = coordinator.call(DescribeGroupsRequest([name])).groups
            check(probe.error_code, f"describe group '{name}'", probe.error_message)
            listed = _list_on(coordinator).get(name)
        return _describe(connection, listed) if listed else None

    return connection.retrying(attempt)


def get(connection: ClusterConnection, name: str) -> Group:
    if group := find(connection, name):
        return group
    raise NotFound("group", name, list_all(connection))


def commit(
    connection: ClusterConnection, name: str, offsets: Mapping[TopicPartition, int], member: tuple[int, str] = (-1, "")
) -> None:
    """Creates the group if need be. `member` is the generation and the id of one that has joined it."""
    by_topic = defaultdict(list)
    for (topic, partition), offset in offsets.items():
        by_topic[topic].append(OffsetCommitRequestPartition(partition, offset))
    topics = [OffsetCommitRequestTopic(topic, partitions=partitions) for topic, partitions in by_topic.items()]
    action = f"reset group '{name}'"

    def attempt() -> None:
        if not connection.has_several_brokers:
            # This is what makes a new Apache Kafka create its offsets topic.
            check(connection.ask(FindCoordinatorRequest(key=name)).error_code, action)
        for topic in connection.coordinator(name).call(OffsetCommitRequest(name, *member, topics=topics)).topics:
            for partition in topic.partitions:
                if partition.error_code == ErrorCode.UNKNOWN_MEMBER_ID:
                    raise Refused(partition.error_code, action, "a consumer has joined it; stop that first")
                check(partition.error_code, action)

    try:
        connection.retrying(attempt)
    except Refused as error:
        # A coordinator gives this code for a failed write and for a failed sync alike.
        group = find(connection, name) if error.code == ErrorCode.NOT_COORDINATOR else None
        if group and offsets.items() <= group.offsets.items():
            raise NotSynced(action) from None
        raise


def delete(connection: ClusterConnection, name: str) -> None:
    action = f"delete group '{name}'"

    def send(coordinator: Connection) -> None:
        [result] = coordinator.call(DeleteGroupsRequest([name])).results
        is_alone = not connection.has_several_brokers
        if result.error_code == ErrorCode.NOT_COORDINATOR and is_alone and name not in list_all(connection):
            raise NotSynced(action)
        check(result.error_code, action, result.error_message)

    connection.change(lambda: connection.coordinator(name), send, done=ErrorCode.GROUP_ID_NOT_FOUND)


def delete_offsets(connection: ClusterConnection, name: str, places: Iterable[TopicPartition]) -> None:
    action = f"delete offsets of group '{name}'"
    wanted = [OffsetDeleteRequestTopic(topic, [OffsetDeleteRequestPartition(index)]) for topic, index in places]

    def attempt() -> None:
        for each in wanted:
            response = connection.coordinator(name).call(OffsetDeleteRequest(name, [each]))
            check(response.error_code or response.topics[0].partitions[0].error_code, action)

    connection.retrying(attempt)


def list_all(connection: ClusterConnection) -> dict[str, ListedGroup]:
    return connection.retrying(
        lambda: {name: group for broker in connection.every_broker() for name, group in _list_on(broker).items()}
    )


def _list_on(broker: Connection) -> dict[str, ListedGroup]:
    response = broker.call(ListGroupsRequest())
    check(response.error_code, "list the groups")
    return {group.group_id: group for group in response.groups}


def _describe(connection: ClusterConnection, listed: ListedGroup) -> Group:
    describe = {"consumer": _describe_consumer, "share": _describe_share, "streams": _describe_streams}.get(
        listed.group_type.lower(), _describe_classic
    )
    return connection.retrying(lambda: describe(connection, listed.group_id))


def _describe_classic(connection: ClusterConnection, name: str) -> Group:
    [group] = connection.coordinator(name).call(DescribeGroupsRequest([name])).groups
    if group.error_code == ErrorCode.GROUP_ID_NOT_FOUND:
        listed = _list_on(connection.coordinator(name)).get(name)
        if listed and listed.group_type.lower() != "classic":  # it has been upgraded since it was listed
            return _describe(connection, listed)
    check(group.error_code, f"describe group '{name}'", group.error_message)
    members = [
        Member(
            member.member_id,
            member.group_instance_id,
            member.client_id,
            member.client_host.removeprefix("/"),
            read_assignment(member.member_assignment) if group.protocol_type == "consumer" else {},
            "classic",
        )
        for member in group.members
    ]
    return Group(name, "classic", group.group_state, group.protocol_data, members, committed_offsets(connection, name))


def _describe_consumer(connection: ClusterConnection, name: str) -> Group:
    [group] = connection.coordinator(name).call(ConsumerGroupDescribeRequest([name])).groups
    if group.error_code == ErrorCode.GROUP_ID_NOT_FOUND:
        # Since it was listed, it has gone or changed its protocol.
        return _describe_classic(connection, name)
    check(group.error_code, f"describe group '{name}'", group.error_message)
    members = [
        Member(
            member.member_id,
            member.instance_id,
            member.client_id,
            member.client_host.removeprefix("/"),
            {owned.topic_name: sorted(owned.partitions) for owned in member.assignment.topic_partitions},
            "classic" if member.member_type == _CLASSIC_MEMBER_TYPE else "consumer",
        )
        for member in group.members
    ]
    return Group(name, "consumer", group.group_state, group.assignor_name, members, committed_offsets(connection, name))


def _describe_share(connection: ClusterConnection, name: str) -> Group:
    [group] = connection.coordinator(name).call(ShareGroupDescribeRequest([name])).groups
    check(group.error_code, f"describe group '{name}'", group.error_message)
    members = [
        Member(
            member.member_id,
            None,
            member.client_id,
            member.client_host.removeprefix("/"),
            {owned.topic_name: sorted(owned.partitions) for owned in member.assignment.topic_partitions},
            "share",
        )
        for member in group.members
    ]
    return Group(name, "share", group.group_state, group.assignor_name, members, *share_offsets.find(connection, name))


def _describe_streams(connection: ClusterConnection, name: str) -> Group:
    """A member is shown with the partitions that its active tasks read."""
    [group] = connection.coordinator(name).call(StreamsGroupDescribeRequest([name])).groups
    if group.error_code == ErrorCode.GROUP_ID_NOT_FOUND:
        return _describe_classic(connection, name)
    check(group.error_code, f"describe group '{name}'", group.error_message)
    inputs = {
        each.subtopology_id: [*each.source_topics, *(info.name for info in each.repartition_source_topics)]
        for each in (group.topology and group.topology.subtopologies) or ()
    }
    found = connection.look_up([topic for topics in inputs.values() for topic in topics]).topics
    counts = {topic.name: len(topic.partitions) for topic in found}

    def partitions_of(tasks: list[TaskIds]) -> dict[str, list[int]]:
        return {
            topic: sorted(indexes)
            for ids in tasks
            for topic in inputs.get(ids.subtopology_id, ())
            if (indexes := [index for index in ids.partitions if index < counts.get(topic, 0)])
        }

    members = [
        Member(
            member.member_id,
            member.instance_id,
            member.client_id,
            member.client_host.removeprefix("/"),
            partitions_of(member.assignment.active_tasks),
            "streams",
            _task_names(member.assignment.active_tasks),
            _task_names(member.assignment.standby_tasks),
        )
        for member in group.members
    ]
    return Group(
        name, "streams", group.group_state, group.assignor_name or "", members, committed_offsets(connection, name)
    )


def _task_names(tasks: list[TaskIds]) -> list[str]:
    places = sorted((ids.subtopology_id, index) for ids in tasks for index in ids.partitions)
    return [f"{subtopology_id}_{index}" for subtopology_id, index in places]


def read_assignment(data: bytes) -> dict[str, list[int]]:
    """The bytes are whatever the group's leader sent, and are empty during a rebalance. All versions begin alike."""
    try:
        assignment = decode(ConsumerProtocolAssignment, data[_ASSIGNMENT_VERSION_BYTES:], 0)
    except MalformedRequest:
        return {}
    return {owned.topic: sorted(owned.partitions) for owned in assignment.assigned_partitions if owned.partitions}


def committed_offsets(connection: ClusterConnection, name: str) -> dict[TopicPartition, int]:
    response = connection.coordinator(name).call(OffsetFetchRequest(name, topics=None))
    action = f"read the offsets of group '{name}'"
    check(response.error_code, action)
    offsets = {}
    for topic in response.topics:
        for partition in topic.partitions:
            check(partition.error_code, action)
            if partition.committed_offset >= 0:
                offsets[TopicPartition(topic.name, partition.partition_index)] = partition.committed_offset
    return offsets
