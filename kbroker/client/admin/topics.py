"""Looking at topics and changing them. A change is visible to the next request by the time its function returns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from kbroker.client.connecting.cluster import ClusterConnection, NoLeader
from kbroker.client.connecting.connection import Connection
from kbroker.client.errors import ClientError, NotFound, NotSynced, Refused, after, check
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_partitions import (
    CreatePartitionsAssignment,
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from kbroker_protocol.messages.create_topics import (
    CreatableReplicaAssignment,
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic, MetadataResponseTopic
from kbroker_protocol.topic_partition import TopicPartition

BROKER_DEFAULT = -1
EARLIEST, LATEST = -2, -1
_MISSING = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.INVALID_TOPIC_EXCEPTION)
# The ends to purge to were read from a leader, so only a successor whose high watermark lags finds them out of range.
_LEADER_MOVED = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.REQUEST_TIMED_OUT, ErrorCode.OFFSET_OUT_OF_RANGE)


class Partition(Struct):
    partition: int
    start_offset: int
    end_offset: int
    leader: int | None
    """Without one the offsets are unknown, and both are given as 0."""
    replicas: list[int]
    in_sync_replicas: list[int]


class Topic(Struct):
    name: str
    topic_id: bytes
    is_internal: bool
    partitions: list[Partition]

    @property
    def offset_count(self) -> int:
        """The number of records, unless compaction has removed some or transactions have added markers."""
        return sum(partition.end_offset - partition.start_offset for partition in self.partitions)

    @property
    def leaderless(self) -> list[Partition]:
        return [partition for partition in self.partitions if partition.leader is None]


def names(connection: ClusterConnection) -> list[str]:
    return sorted(topic.name or "" for topic in _metadata(connection, None))


def partition_count(connection: ClusterConnection, topic: Topic) -> int:
    """As it is now. Raises ClientError if the topic has gone, even if another has taken its name."""
    for listed in connection.retrying(lambda: _metadata(connection, [topic.name])):
        if listed.topic_id == topic.topic_id:
            return len(listed.partitions)
    raise ClientError(f"topic '{topic.name}' was deleted")


def find(connection: ClusterConnection, wanted: Iterable[str] | None = None) -> list[Topic]:
    """Those of the wanted topics that exist, or all, in order of name."""
    asked = None if wanted is None else sorted(set(wanted))

    def attempt() -> list[Topic]:
        listed = sorted(_metadata(connection, asked), key=lambda topic: topic.name or "")
        led = [
            TopicPartition(topic.name or "", partition.partition_index)
            for topic in listed
            for partition in topic.partitions
            if partition.leader_id >= 0
        ]
        starts, ends = list_offsets(connection, led, EARLIEST), list_offsets(connection, led, LATEST)
        return [_with_offsets(topic, starts, ends) for topic in listed]

    return connection.retrying(attempt)


def _with_offsets(
    listed: MetadataResponseTopic, starts: Mapping[TopicPartition, int], ends: Mapping[TopicPartition, int]
) -> Topic:
    topic = Topic(listed.name or "", listed.topic_id, listed.is_internal, [])
    for each in sorted(listed.partitions, key=lambda each: each.partition_index):
        place = TopicPartition(topic.name, each.partition_index)
        leader = each.leader_id if each.leader_id >= 0 else None
        start, end = starts.get(place, 0), ends.get(place, 0)
        topic.partitions.append(Partition(place.partition, start, end, leader, each.replica_nodes, each.isr_nodes))
    return topic


def get(connection: ClusterConnection, name: str) -> Topic:
    if found := find(connection, [name]):
        return found[0]
    raise NotFound("topic", name, names(connection))


def get_or_auto_create(connection: ClusterConnection, name: str) -> Topic:
    """As a producer or a consumer finds one: by asking for it, which creates it if the broker allows that."""
    request = MetadataRequest([MetadataRequestTopic(name=name)], allow_auto_topic_creation=True)

    def attempt() -> Topic:
        if connection.ask(request).topics[0].error_code == ErrorCode.LEADER_NOT_AVAILABLE:
            raise Refused(ErrorCode.LEADER_NOT_AVAILABLE, f"create topic '{name}'")
        return get(connection, name)

    return connection.retrying(attempt)


def get_with_leaders(connection: ClusterConnection, name: str, partitions: Sequence[int] = ()) -> Topic:
    """Waits until these partitions, or all, have leaders and so offsets. Raises NoLeader if the time runs out."""

    def attempt() -> Topic:
        topic = get(connection, name)
        for each in topic.leaderless:
            if not partitions or each.partition in partitions:
                raise NoLeader(TopicPartition(name, each.partition), each.replicas)
        return topic

    return connection.retrying(attempt)


def list_offsets(
    connection: ClusterConnection, places: Sequence[TopicPartition], timestamp_ms: int, *, committed: bool = False
) -> dict[TopicPartition, int]:
    """The first offset at or after the time, or -1 if there is none. A single attempt."""
    offsets = {}
    for leader, its_places in connection.by_leader(places).items():
        wanted = defaultdict(list)
        for topic, partition in its_places:
            wanted[topic].append(ListOffsetsPartition(partition, timestamp=timestamp_ms))
        request = ListOffsetsRequest(-1, int(committed), [ListOffsetsTopic(*item) for item in wanted.items()])
        for answer in leader.call(request).topics:
            for found in answer.partitions:
                check(found.error_code, f"read the offsets of topic '{answer.name}'")
                offsets[TopicPartition(answer.name, found.partition_index)] = found.offset
    return offsets


def create(
    connection: ClusterConnection,
    name: str,
    partitions: int = BROKER_DEFAULT,
    configs: Mapping[str, str] | None = None,
    replication_factor: int = BROKER_DEFAULT,
    assignment: Sequence[list[int]] = (),
) -> Topic:
    """`assignment` has the brokers of each partition, in place of the two counts."""
    _ask_to_create(connection, name, partitions, configs or {}, replication_factor, assignment, validate_only=False)
    connection.wait_for(lambda: find(connection, [name]), f"topic '{name}' to appear")
    return get(connection, name)


def check_creatable(
    connection: ClusterConnection,
    name: str,
    partitions: int,
    configs: Mapping[str, str],
    replication_factor: int = BROKER_DEFAULT,
) -> None:
    """Raises what `create` would, and changes nothing."""
    _ask_to_create(connection, name, partitions, configs, replication_factor, validate_only=True)


def _ask_to_create(
    connection: ClusterConnection,
    name: str,
    partitions: int,
    configs: Mapping[str, str],
    replication_factor: int,
    assignment: Sequence[list[int]] = (),
    *,
    validate_only: bool,
) -> None:
    settings = [CreatableTopicConfig(*item) for item in configs.items()]
    placed = [CreatableReplicaAssignment(*item) for item in enumerate(assignment)]
    wanted = CreatableTopic(name, partitions, replication_factor, placed, settings)

    def send(controller: Connection) -> None:
        [result] = controller.call(CreateTopicsRequest([wanted], connection.timeout_ms, validate_only)).topics
        check(result.error_code, f"create topic '{name}'", result.error_message)

    connection.change(connection.controller, send, done=ErrorCode.TOPIC_ALREADY_EXISTS)


def delete(connection: ClusterConnection, topic: Topic) -> None:
    def is_gone() -> bool:
        # A running client may create it again at once, under a new id.
        return all(other.topic_id != topic.topic_id for other in _metadata(connection, [topic.name]))

    def send(controller: Connection) -> None:
        # The request names the topic, so a second try must not hit its successor.
        if connection.has_several_brokers and is_gone():
            return
        request = DeleteTopicsRequest(topic_names=[topic.name], timeout_ms=connection.timeout_ms)
        [result] = controller.call(request).responses
        check(result.error_code, f"delete topic '{topic.name}'", result.error_message)

    connection.change(connection.controller, send, done=ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    connection.wait_for(lambda: connection.retrying(is_gone), f"topic '{topic.name}' to go")


def add_partitions(connection: ClusterConnection, name: str, total: int, assignment: Sequence[list[int]] = ()) -> None:
    """`assignment` may have the brokers of each new partition."""
    wanted = CreatePartitionsTopic(name, total, list(map(CreatePartitionsAssignment, assignment)) or None)

    def send(controller: Connection) -> None:
        request = CreatePartitionsRequest([wanted], connection.timeout_ms)
        [result] = controller.call(request).results
        check(result.error_code, f"add partitions to topic '{name}'", result.error_message)

    connection.change(connection.controller, send, done=ErrorCode.INVALID_PARTITIONS)
    connection.wait_for(lambda: len(get(connection, name).partitions) >= total, "the new partitions")


def purge(connection: ClusterConnection, topic: Topic) -> None:
    """Deletes the records below the end offsets in `topic`. Any that were written since stay."""
    action = f"purge topic '{topic.name}'"
    codes = _delete_records(connection, topic, action)
    if not codes:
        return
    if ErrorCode.POLICY_VIOLATION in codes.values():
        way_out = "its cleanup.policy lacks 'delete'; set it to compact,delete, or delete the topic"
        raise Refused(ErrorCode.POLICY_VIOLATION, action, way_out)
    # This reply has no room for a message, and its storage error may come before the change or after it.
    now = get(connection, topic.name).partitions if ErrorCode.KAFKA_STORAGE_ERROR in codes.values() else []
    starts = {partition.partition: partition.start_offset for partition in now}
    left = [
        old.partition
        for old in topic.partitions
        if old.partition in codes and starts.get(old.partition, -1) < old.end_offset
    ]
    if not left:
        raise NotSynced(action)
    if len(left) == len(topic.partitions):
        raise Refused(codes[left[0]], action)
    with after(["purged its other partitions"]):
        which = f"partition{'s' if len(left) > 1 else ''} {', '.join(map(str, left))}"
        raise Refused(codes[left[0]], f"purge {which} of topic '{topic.name}'")


def _delete_records(connection: ClusterConnection, topic: Topic, action: str) -> dict[int, int]:
    """Returns the error codes of the partitions that failed."""
    left = {TopicPartition(topic.name, each.partition): each.end_offset for each in topic.partitions}
    codes: dict[int, int] = {}

    def attempt() -> None:
        for leader, places in connection.by_leader(left).items():
            ends = [DeleteRecordsPartition(place.partition, left[place]) for place in places]
            request = DeleteRecordsRequest([DeleteRecordsTopic(topic.name, ends)], connection.timeout_ms)
            for answer in leader.call(request).topics[0].partitions:
                codes[answer.partition_index] = answer.error_code
                if not answer.error_code:
                    del left[TopicPartition(topic.name, answer.partition_index)]
        for code in codes.values():
            if code in _LEADER_MOVED and connection.has_several_brokers:
                raise Refused(
                    ErrorCode.NOT_LEADER_OR_FOLLOWER if code == ErrorCode.OFFSET_OUT_OF_RANGE else code, action
                )

    try:
        connection.retrying(attempt)
    except ClientError:
        purged = [str(partition) for partition, code in sorted(codes.items()) if not code]
        with after([f"purged partition {' and '.join(purged)} of '{topic.name}'"] if purged else []):
            raise
    return {partition: code for partition, code in codes.items() if code}


def _metadata(connection: ClusterConnection, wanted: Sequence[str] | None) -> list[MetadataResponseTopic]:
    listed = connection.look_up(wanted).topics
    existing = [topic for topic in listed if topic.error_code not in _MISSING]
    for topic in existing:
        check(topic.error_code, f"look up topic '{topic.name}'")
    return existing
