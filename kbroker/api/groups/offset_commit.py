"""OffsetCommit, and what TxnOffsetCommit shares with it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import repeat

import msgspec

from kbroker.api.dispatch.access import all_of, each_topic, on_group
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.coordinator_errors import coordinator_code
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import check_repeats
from kbroker.security.resources import Operation
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestTopic,
    OffsetCommitResponse,
    OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
)

Commit = Callable[[OffsetCommitRequest, Mapping[str, bytes]], list[ErrorCode]]
"""Takes a request whose partitions all exist, and its topics' ids. Gives each one's outcome, or raises KafkaError."""

TOPICS_ACCESS = each_topic(Operation.READ, lambda request: [topic.name or topic.topic_id for topic in request.topics])
_TOPIC_IDS_SINCE = 10


def _commit_outcomes(
    topics: list[OffsetCommitRequestTopic], codes: Iterator[ErrorCode]
) -> list[OffsetCommitResponseTopic]:
    return [
        OffsetCommitResponseTopic(
            name=topic.name,
            topic_id=topic.topic_id,
            partitions=[OffsetCommitResponsePartition(each.partition_index, next(codes)) for each in topic.partitions],
        )
        for topic in topics
    ]


def refuse_commit(call: Call, request: OffsetCommitRequest, error: KafkaError) -> OffsetCommitResponse:
    return OffsetCommitResponse(topics=_commit_outcomes(request.topics, repeat(coordinator_code(error))))


@handles(
    OffsetCommitRequest,
    versions=range(11),
    uses=Stored.GROUPS,
    access=all_of(on_group(Operation.READ), TOPICS_ACCESS),
    refuse=refuse_commit,
)
def offset_commit(call: Call, request: OffsetCommitRequest) -> OffsetCommitResponse:
    def commit(known: OffsetCommitRequest, topic_ids: Mapping[str, bytes]) -> list[ErrorCode]:
        return call.cluster.groups.run(
            known.group_id, lambda shard, step: shard.commit(step, known, call.version, topic_ids)
        )

    return answer_commit(call, request, commit, by_id=call.version >= _TOPIC_IDS_SINCE)


def answer_commit(call: Call, request: OffsetCommitRequest, commit: Commit, *, by_id: bool) -> OffsetCommitResponse:
    """Partitions that are forbidden or do not exist fail first. The group then accepts or refuses the rest together."""
    check_repeats(call, ((t.name, t.topic_id, each.partition_index) for t in request.topics for each in t.partitions))
    known, failed = _split_by_existence(call, request.topics, by_id)
    outcomes = _commit_known(call, msgspec.structs.replace(request, topics=known), commit) if known else []
    if not failed:
        return OffsetCommitResponse(topics=outcomes)
    merged: dict[str | bytes, OffsetCommitResponseTopic] = {}
    for topic in failed + outcomes:
        key = topic.topic_id if by_id else topic.name
        merged.setdefault(key, OffsetCommitResponseTopic(topic.name, topic.topic_id)).partitions += topic.partitions
    return OffsetCommitResponse(topics=list(merged.values()))


def _split_by_existence(
    call: Call, topics: list[OffsetCommitRequestTopic], by_id: bool
) -> tuple[list[OffsetCommitRequestTopic], list[OffsetCommitResponseTopic]]:
    """The topics that exist come back with both their names and their ids."""
    known, failed = [], []
    for asked in topics:
        try:
            topic = call.topic(asked.topic_id if by_id else asked.name)
        except KafkaError as error:
            failed += _commit_outcomes([asked], repeat(error.code))
            continue
        found = []
        for each in asked.partitions:
            try:
                call.partition(topic.name, each.partition_index)
                found.append(each)
            except KafkaError as error:
                failed += _commit_outcomes([msgspec.structs.replace(asked, partitions=[each])], repeat(error.code))
        if found:
            known.append(OffsetCommitRequestTopic(topic.name, topic.topic_id, found))
    return known, failed


def _commit_known(call: Call, request: OffsetCommitRequest, commit: Commit) -> list[OffsetCommitResponseTopic]:
    topic_ids = {topic.name: topic.topic_id for topic in request.topics}
    try:
        return _commit_outcomes(request.topics, iter(commit(request, topic_ids)))
    except KafkaError as error:
        return refuse_commit(call, request, error).topics
