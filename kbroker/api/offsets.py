"""Committed offsets: OffsetCommit and OffsetFetch."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import TypeVar

import msgspec

from kbroker.api.access import Need, all_of, each_group, each_topic, on_group
from kbroker.api.call import Call
from kbroker.api.handler import handles
from kbroker.groups.offsets import GroupOffsets
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.group_records import OffsetCommitValue
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestTopic,
    OffsetCommitResponse,
    OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
)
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

_FETCH_HAS_ERROR_CODE_SINCE = 2
_FETCH_BATCHES_SINCE = 8
_NOT_COMMITTED = OffsetCommitValue(offset=-1)

# The two layouts of OffsetFetch have the same fields under different type names.
AskedTopics = Sequence[OffsetFetchRequestTopic | OffsetFetchRequestTopics]
PartitionT = TypeVar("PartitionT", OffsetFetchResponsePartition, OffsetFetchResponsePartitions)


def _commit_outcomes(
    topics: list[OffsetCommitRequestTopic], codes: Iterator[ErrorCode]
) -> list[OffsetCommitResponseTopic]:
    return [
        OffsetCommitResponseTopic(
            name=topic.name,
            partitions=[OffsetCommitResponsePartition(each.partition_index, next(codes)) for each in topic.partitions],
        )
        for topic in topics
    ]


def _refuse_commit(call: Call, request: OffsetCommitRequest, error: KafkaError) -> OffsetCommitResponse:
    return OffsetCommitResponse(topics=_commit_outcomes(request.topics, repeat(error.code)))


@handles(
    OffsetCommitRequest,
    versions=range(10),
    access=all_of(
        on_group(Operation.READ), each_topic(Operation.READ, lambda request: [t.name for t in request.topics])
    ),
    refuse=_refuse_commit,
)
def offset_commit(call: Call, request: OffsetCommitRequest) -> OffsetCommitResponse:
    """Partitions that do not exist fail first. The group then accepts or refuses the others together."""
    known, unknown = _split_by_existence(call, request.topics)
    outcomes = _commit(call, msgspec.structs.replace(request, topics=known)) if known else []
    if not unknown:
        return OffsetCommitResponse(topics=outcomes)
    merged: dict[str, OffsetCommitResponseTopic] = {}
    for topic in _commit_outcomes(unknown, repeat(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)) + outcomes:
        merged.setdefault(topic.name, OffsetCommitResponseTopic(name=topic.name)).partitions += topic.partitions
    return OffsetCommitResponse(topics=list(merged.values()))


def _split_by_existence(
    call: Call, topics: list[OffsetCommitRequestTopic]
) -> tuple[list[OffsetCommitRequestTopic], list[OffsetCommitRequestTopic]]:
    known, unknown = [], []
    for asked in topics:
        topic = call.broker.topics.find(asked.name)
        indexes = range(topic.partition_count if topic else 0)
        found = [each for each in asked.partitions if each.partition_index in indexes]
        missing = [each for each in asked.partitions if each.partition_index not in indexes]
        if found:
            known.append(OffsetCommitRequestTopic(name=asked.name, partitions=found))
        if missing or topic is None:
            unknown.append(OffsetCommitRequestTopic(name=asked.name, partitions=missing))
    return known, unknown


def _commit(call: Call, request: OffsetCommitRequest) -> list[OffsetCommitResponseTopic]:
    topic_ids = {topic.name: call.topic(topic.name).topic_id for topic in request.topics}
    try:
        codes = call.broker.groups.run(
            request.group_id, lambda shard, step: shard.commit(step, request, call.version, topic_ids)
        )
    except KafkaError as error:
        return _commit_outcomes(request.topics, repeat(error.code))
    return _commit_outcomes(request.topics, iter(codes))


def _fetch_needs(call: Call, request: OffsetFetchRequest) -> Iterable[Need]:
    if call.version < _FETCH_BATCHES_SINCE:
        groups, asked = on_group(Operation.DESCRIBE), [topic.name for topic in request.topics or ()]
    else:
        groups = each_group(Operation.DESCRIBE, lambda _: [group.group_id for group in request.groups])
        asked = [topic.name for group in request.groups for topic in group.topics or ()]
    return all_of(groups, each_topic(Operation.DESCRIBE, lambda _: asked))(call, request)


def _refuse_fetch(call: Call, request: OffsetFetchRequest, error: KafkaError) -> OffsetFetchResponse:
    if call.version >= _FETCH_HAS_ERROR_CODE_SINCE:
        groups = [OffsetFetchResponseGroup(group.group_id, error_code=error.code) for group in request.groups]
        return OffsetFetchResponse(error_code=error.code, groups=groups)
    found = _look_up({}, request.topics, OffsetFetchResponsePartition, error.code)
    return OffsetFetchResponse(topics=[OffsetFetchResponseTopic(name, partitions) for name, partitions in found])


@handles(OffsetFetchRequest, versions=range(10), access=_fetch_needs, refuse=_refuse_fetch)
def offset_fetch(call: Call, request: OffsetFetchRequest) -> OffsetFetchResponse:
    """A partition with no commit reads as -1, whether or not it or the group exists. Null topics means all."""
    if call.version < _FETCH_BATCHES_SINCE:
        found = _look_up(_offsets_of(call, request.group_id), request.topics, OffsetFetchResponsePartition)
        return OffsetFetchResponse(topics=[OffsetFetchResponseTopic(name, partitions) for name, partitions in found])
    return OffsetFetchResponse(groups=[_fetch_group(call, group.group_id, group.topics) for group in request.groups])


def _fetch_group(call: Call, group_id: str, asked: AskedTopics | None) -> OffsetFetchResponseGroup:
    found = _look_up(_offsets_of(call, group_id), asked, OffsetFetchResponsePartitions)
    topics = [OffsetFetchResponseTopics(name=name, partitions=partitions) for name, partitions in found]
    return OffsetFetchResponseGroup(group_id, topics)


def _offsets_of(call: Call, group_id: str) -> GroupOffsets:
    return call.broker.groups.shard_of(group_id).offsets.of_group(group_id)


def _look_up(
    offsets: GroupOffsets, asked: AskedTopics | None, layout: type[PartitionT], code: ErrorCode = ErrorCode.NONE
) -> Iterator[tuple[str, list[PartitionT]]]:
    if asked is None:
        asked = [OffsetFetchRequestTopic(name, sorted(partitions)) for name, partitions in offsets.items()]
    for topic in asked:
        committed = offsets.get(topic.name, {})
        values = [(index, committed.get(index, _NOT_COMMITTED)) for index in topic.partition_indexes]
        yield topic.name, [layout(index, v.offset, v.leader_epoch, v.metadata, code) for index, v in values]
