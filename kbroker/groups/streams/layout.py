"""A topology laid over the topics as they are now: its tasks and internal topics, or why it cannot run."""

import enum
from collections.abc import Collection
from functools import cache

import msgspec
from msgspec.structs import replace

from kbroker.groups.epochs.group import hash_of_topics
from kbroker.groups.group import KnownTopics
from kbroker.groups.streams.topology import ANY_COUNT, Topology
from kbroker_protocol.messages.streams_group_heartbeat import Status
from kbroker_protocol.messages.streams_group_records import TopicInfo

_MAX_LISTED = 3


class StatusCode(enum.IntEnum):
    """What a member is told besides its tasks. The values are Kafka's."""

    STALE_TOPOLOGY = 0
    MISSING_SOURCE_TOPICS = 1
    INCORRECTLY_PARTITIONED_TOPICS = 2
    MISSING_INTERNAL_TOPICS = 3
    SHUTDOWN_APPLICATION = 4
    ASSIGNMENT_DELAYED = 5
    MISSING_CLIENT_TAGS = 6


class Layout(msgspec.Struct, frozen=True):
    topics_hash: int
    obstacle: Status | None = None
    """Why no task can be assigned."""
    task_counts: dict[str, int] = {}
    """By subtopology. Empty while there is an obstacle."""
    missing_topics: list[TopicInfo] = []
    """The internal topics to create, each with its partition count."""


class _Mismatch(Exception):
    """Topics do not have the partition counts that the topology needs."""


def lay_out(topology: Topology, topics: KnownTopics) -> Layout:
    topics_hash = hash_of_topics(topology.required_topics, topics)
    existing = {topic.name: topic.partition_count for topic in map(topics.find, topology.required_topics) if topic}
    if absent := {name for each in topology.subtopologies for name in each.source_topics} - existing.keys():
        detail = f"These source topics are missing: {summary(absent)}."
        return Layout(topics_hash, Status(StatusCode.MISSING_SOURCE_TOPICS, detail))
    try:
        task_counts, needed = _count(topology, existing)
    except _Mismatch as mismatch:
        return Layout(topics_hash, Status(StatusCode.INCORRECTLY_PARTITIONED_TOPICS, str(mismatch)))
    if missing := {name: info for name, info in needed.items() if name not in existing}:
        detail = f"These internal topics are missing: {summary(missing)}."
        return Layout(topics_hash, Status(StatusCode.MISSING_INTERNAL_TOPICS, detail), {}, list(missing.values()))
    return Layout(topics_hash, None, task_counts)


def summary(names: Collection[str]) -> str:
    shown, more = ", ".join(sorted(names)[:_MAX_LISTED]), len(names) - _MAX_LISTED
    return f"{shown} and {more} more" if more > 0 else shown


def _count(topology: Topology, existing: dict[str, int]) -> tuple[dict[str, int], dict[str, TopicInfo]]:
    """The tasks of each subtopology, and the internal topics as they must be."""
    decided = topology.repartition_counts(existing.__getitem__)

    def count_of(name: str) -> int:
        return existing.get(name) or decided[name]

    @cache
    def common_count(names: frozenset[str]) -> int:
        if len(counts := set(map(count_of, names))) > 1:
            found = summary([f"{name} has {count_of(name)}" for name in names])
            raise _Mismatch(f"Topics that are joined must have the same number of partitions, but {found}.")
        return counts.pop()

    # Topics that are joined must have each key in the same partition.
    fixed = frozenset(info.name for info in topology.repartitions if info.partitions != ANY_COUNT)
    for each in topology.subtopologies:
        for group in each.copartition_groups:
            sources = [each.source_topics[index] for index in group.source_topics]
            repartitions = [each.repartition_source_topics[index].name for index in group.repartition_source_topics]
            if sources:
                count = common_count(fixed.intersection(repartitions).union(sources))
            elif fixed and repartitions:
                count = common_count(fixed)  # as in Kafka, even those that are not in this join
            else:
                count = max(map(count_of, repartitions), default=0)
            decided |= dict.fromkeys(repartitions, count)
    task_counts = {reader: max(map(count_of, names)) for reader, names in topology.inputs.items()}
    for each in topology.subtopologies:
        decided |= {info.name: task_counts[each.subtopology_id] for info in each.state_changelog_topics}
    internal = topology.repartitions + topology.changelogs
    needed = {info.name: replace(info, partitions=info.partitions or decided[info.name]) for info in internal}
    for name, info in needed.items():
        if existing.get(name, info.partitions) != info.partitions:
            raise _Mismatch(
                f"Internal topic {name} has {existing[name]} partitions, and the topology needs {info.partitions}. "
                "Reset the application with kafka-streams-application-reset."
            )
    return task_counts, needed
