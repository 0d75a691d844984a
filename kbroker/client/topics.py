"""Looking at topics and changing them. A change is visible to the next request by the time its function returns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from kbroker.client.connection import Connection
from kbroker.client.errors import ClientError, NotFound, NotSynced, Refused, after, check
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from kbroker_protocol.messages.create_topics import CreatableTopic, CreatableTopicConfig, CreateTopicsRequest
from kbroker_protocol.messages.delete_records import DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic, MetadataResponseTopic
from kbroker_protocol.topic_partition import TopicPartition

BROKER_DEFAULT = -1
EARLIEST, LATEST = -2, -1
_MISSING = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.INVALID_TOPIC_EXCEPTION)


class Partition(Struct):
    partition: int
    start_offset: int
    end_offset: int


class Topic(Struct):
    name: str
    topic_id: bytes
    is_internal: bool
    partitions: list[Partition]

    @property
    def offset_count(self) -> int:
        """The number of records, unless compaction has removed some or transactions have added markers."""
        return sum(partition.end_offset - partition.start_offset for partition in self.partitions)


def names(connection: Connection) -> list[str]:
    return sorted(topic.name or "" for topic in _metadata(connection, None))


def partition_count(connection: Connection, topic: Topic) -> int:
    """As it is now. Raises ClientError if the topic has gone, even if another has taken its name."""
    for listed in connection.retrying(lambda: _metadata(connection, [topic.name])):
        if listed.topic_id == topic.topic_id:
            return len(listed.partitions)
    raise ClientError(f"topic '{topic.name}' was deleted")


def find(connection: Connection, wanted: Iterable[str] | None = None) -> list[Topic]:
    """Those of the wanted topics that exist, or all, in order of name."""
    asked = None if wanted is None else sorted(set(wanted))

    def attempt() -> list[Topic]:
        listed = {topic.name or "": topic for topic in _metadata(connection, asked)}
        places = [
            TopicPartition(name, index) for name, topic in listed.items() for index in range(len(topic.partitions))
        ]
        starts, ends = list_offsets(connection, places, EARLIEST), list_offsets(connection, places, LATEST)
        found = {name: Topic(name, topic.topic_id, topic.is_internal, []) for name, topic in sorted(listed.items())}
        for place in places:
            found[place.topic].partitions.append(Partition(place.partition, starts[place], ends[place]))
        return list(found.values())

    return connection.retrying(attempt)


def get(connection: Connection, name: str) -> Topic:
    if found := find(connection, [name]):
        return found[0]
    raise NotFound("topic", name, names(connection))


def list_offsets(
    connection: Connection, places: Sequence[TopicPartition], timestamp_ms: int, *, committed: bool = False
) -> dict[TopicPartition, int]:
    """The first offset at or after the time, or -1 if there is none. A single attempt."""
    wanted = defaultdict(list)
    for topic, partition in places:
        wanted[topic].append(ListOffsetsPartition(partition, timestamp=timestamp_ms))
    request = ListOffsetsRequest(-1, int(committed), [ListOffsetsTopic(*item) for item in wanted.items()])
    offsets = {}
    for answer in connection.call(request).topics:
        for found in answer.partitions:
            check(found.error_code, f"read the offsets of topic '{answer.name}'")
            offsets[TopicPartition(answer.name, found.partition_index)] = found.offset
    return offsets


def create(
    connection: Connection,
    name: str,
    partitions: int = BROKER_DEFAULT,
    configs: Mapping[str, str] | None = None,
) -> Topic:
    _ask_to_create(connection, name, partitions, configs or {}, validate_only=False)
    connection.wait_for(lambda: find(connection, [name]), f"topic '{name}' to appear")
    return get(connection, name)


def check_creatable(connection: Connection, name: str, partitions: int, configs: Mapping[str, str]) -> None:
    """Raises what `create` would, and changes nothing."""
    _ask_to_create(connection, name, partitions, configs, validate_only=True)


def _ask_to_create(
    connection: Connection, name: str, partitions: int, configs: Mapping[str, str], *, validate_only: bool
) -> None:
    settings = [CreatableTopicConfig(*item) for item in configs.items()]
    wanted = CreatableTopic(name, partitions, BROKER_DEFAULT, configs=settings)
    [result] = connection.call(CreateTopicsRequest([wanted], connection.timeout_ms, validate_only)).topics
    check(result.error_code, f"create topic '{name}'", result.error_message)


def delete(connection: Connection, topic: Topic) -> None:
    request = DeleteTopicsRequest(topic_names=[topic.name], timeout_ms=connection.timeout_ms)
    [result] = connection.call(request).responses
    check(result.error_code, f"delete topic '{topic.name}'", result.error_message)
    # A running client may create it again at once, under a new id.
    connection.wait_for(
        lambda: all(other.topic_id != topic.topic_id for other in find(connection, [topic.name])),
        f"topic '{topic.name}' to go",
    )


def add_partitions(connection: Connection, name: str, total: int) -> None:
    request = CreatePartitionsRequest([CreatePartitionsTopic(name, total, None)], connection.timeout_ms)
    [result] = connection.call(request).results
    check(result.error_code, f"add partitions to topic '{name}'", result.error_message)
    connection.wait_for(lambda: len(get(connection, name).partitions) >= total, "the new partitions")


def purge(connection: Connection, topic: Topic) -> None:
    """Deletes the records below the end offsets in `topic`. Any that were written since stay."""
    ends = [DeleteRecordsPartition(partition.partition, partition.end_offset) for partition in topic.partitions]
    [result] = connection.call(
        DeleteRecordsRequest([DeleteRecordsTopic(topic.name, ends)], connection.timeout_ms)
    ).topics
    action = f"purge topic '{topic.name}'"
    codes = {answer.partition_index: answer.error_code for answer in result.partitions if answer.error_code}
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


def _metadata(connection: Connection, wanted: Sequence[str] | None) -> list[MetadataResponseTopic]:
    asked = None if wanted is None else [MetadataRequestTopic(name=name) for name in wanted]
    listed = connection.call(MetadataRequest(asked, allow_auto_topic_creation=False)).topics
    existing = [topic for topic in listed if topic.error_code not in _MISSING]
    for topic in existing:
        check(topic.error_code, f"look up topic '{topic.name}'")
    return existing
