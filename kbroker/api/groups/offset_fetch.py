"""OffsetFetch: the offsets that a group has committed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from kbroker.api.dispatch.access import Need, all_of, each_group, each_topic, on_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import check_repeats
from kbroker.groups.offsets import GroupOffsets
from kbroker.security.resources import Operation, ResourceType
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import OffsetCommitValue
from kbroker_protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestTopic,
    OffsetFetchRequestTopics,
    OffsetFetchResponse,
    OffsetFetchResponseGroup,
    OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
)
from kbroker_protocol.schema import ZERO_UUID

_FETCH_HAS_ERROR_CODE_SINCE = 2
_FETCH_BATCHES_SINCE = 8
_TOPIC_IDS_SINCE = 10
_NOT_COMMITTED = OffsetCommitValue(offset=-1)

# The two layouts of OffsetFetch have the same fields under different type names.
AskedTopics = Sequence[OffsetFetchRequestTopic | OffsetFetchRequestTopics]
PartitionT = TypeVar("PartitionT", OffsetFetchResponsePartition, OffsetFetchResponsePartitions)


def _fetch_needs(call: Call, request: OffsetFetchRequest) -> Iterable[Need]:
    if call.version < _FETCH_BATCHES_SINCE:
        groups, asked = on_group(Operation.DESCRIBE), [_key_of(call, topic) for topic in request.topics or ()]
    else:
        groups = each_group(Operation.DESCRIBE, lambda _: [group.group_id for group in request.groups])
        asked = [_key_of(call, topic) for group in request.groups for topic in group.topics or ()]
    return all_of(groups, each_topic(Operation.DESCRIBE, lambda _: asked))(call, request)


def _refuse_fetch(call: Call, request: OffsetFetchRequest, error: KafkaError) -> OffsetFetchResponse:
    code = coordinator_code(error)
    if call.version >= _FETCH_HAS_ERROR_CODE_SINCE:
        groups = [OffsetFetchResponseGroup(group.group_id, error_code=code) for group in request.groups]
        return OffsetFetchResponse(error_code=code, groups=groups)
    topics = [
        OffsetFetchResponseTopic(
            topic.name, [_entry(OffsetFetchResponsePartition, i, _NOT_COMMITTED, code) for i in topic.partition_indexes]
        )
        for topic in request.topics or ()
    ]
    return OffsetFetchResponse(topics=topics)


@handles(OffsetFetchRequest, versions=range(11), uses=Stored.GROUPS, access=_fetch_needs, refuse=_refuse_fetch)
def offset_fetch(call: Call, request: OffsetFetchRequest) -> OffsetFetchResponse:
    """A partition with no commit reads as -1, whether or not it or the group exists. Null topics means all."""
    if call.version < _FETCH_BATCHES_SINCE:
        offsets = call.cluster.groups.offsets_of(request.group_id)
        found = _look_up(call, offsets, request.topics, request.require_stable, OffsetFetchResponsePartition)
        return OffsetFetchResponse(topics=[OffsetFetchResponseTopic(name, parts) for name, _, parts in found])
    check_repeats(call, (group.group_id for group in request.groups))
    response = OffsetFetchResponse()
    for group in request.groups:
        try:
            call.check(ResourceType.GROUP, group.group_id)
            offsets = call.cluster.groups.offsets_of(group.group_id, group.member_id, group.member_epoch)
        except KafkaError as error:
            response.groups.append(OffsetFetchResponseGroup(group.group_id, error_code=error.code))
            continue
        batched = _look_up(call, offsets, group.topics, request.require_stable, OffsetFetchResponsePartitions)
        topics = [OffsetFetchResponseTopics(*topic) for topic in batched]
        response.groups.append(OffsetFetchResponseGroup(group.group_id, topics))
    return response


def _look_up(
    call: Call, offsets: GroupOffsets, asked: AskedTopics | None, require_stable: bool, layout: type[PartitionT]
) -> Iterator[tuple[str, bytes, list[PartitionT]]]:
    """Each topic's name and id, of which a version has one, with its partitions."""

    def answer(name_or_id: str | bytes, index: int) -> PartitionT:
        try:
            name = name_or_id if isinstance(name_or_id, str) else call.topic(name_or_id).name
            call.check_partition(name, index)
        except KafkaError as error:
            return _entry(layout, index, _NOT_COMMITTED, error.code)
        if require_stable and offsets.is_pending(name, index):
            return _entry(layout, index, _NOT_COMMITTED, ErrorCode.UNSTABLE_OFFSET_COMMIT)
        return _entry(layout, index, offsets.committed.get(name, {}).get(index, _NOT_COMMITTED), ErrorCode.NONE)

    if asked is None:
        asked = list(_all_committed(call, offsets))
    else:
        check_repeats(call, ((_key_of(call, topic), index) for topic in asked for index in topic.partition_indexes))
    for topic in asked:
        key = _key_of(call, topic)
        yield (
            topic.name,
            key if isinstance(key, bytes) else ZERO_UUID,
            [answer(key, index) for index in topic.partition_indexes],
        )


def _key_of(call: Call, topic: OffsetFetchRequestTopic | OffsetFetchRequestTopics) -> str | bytes:
    return (
        topic.topic_id
        if call.version >= _TOPIC_IDS_SINCE and isinstance(topic, OffsetFetchRequestTopics)
        else topic.name
    )


def _all_committed(call: Call, offsets: GroupOffsets) -> Iterator[OffsetFetchRequestTopics]:
    for name, partitions in offsets.committed.items():
        topic = call.cluster.topics.find(name)
        if call.may_see(ResourceType.TOPIC, name) and (topic or call.version < _TOPIC_IDS_SINCE):
            yield OffsetFetchRequestTopics(name, topic.topic_id if topic else ZERO_UUID, sorted(partitions))


def _entry(layout: type[PartitionT], index: int, value: OffsetCommitValue, code: ErrorCode) -> PartitionT:
    return layout(index, value.offset, value.leader_epoch, value.metadata, code)
