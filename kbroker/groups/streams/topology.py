"""An application's topology: which topics its subtopologies read and write, and whether they fit together."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn, Protocol

import msgspec

from kbroker.config.entry import shorten
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.streams_group_heartbeat import Topology as SentTopology
from kbroker_protocol.messages.streams_group_records import StreamsGroupTopologyValue, Subtopology, TopicInfo

NO_TOPOLOGY_EPOCH = -1
ANY_COUNT = 0
"""Of an internal topic whose partition count follows from the source topics."""


class Topology:
    def __init__(self, value: StreamsGroupTopologyValue) -> None:
        self.value = value
        self.epoch = value.epoch
        self.subtopologies = value.subtopologies
        self.inputs = {each.subtopology_id: _inputs_of(each) for each in value.subtopologies}
        """The source and repartition topics that each subtopology reads."""
        self.reader_of = {name: reader for reader, names in self.inputs.items() for name in names}
        self.repartitions = [info for each in value.subtopologies for info in each.repartition_source_topics]
        self.changelogs = [info for each in value.subtopologies for info in each.state_changelog_topics]
        self.required_topics = self.reader_of.keys() | {info.name for info in self.changelogs}

    @classmethod
    def checked(cls, sent: SentTopology) -> "Topology":
        """Raises KafkaError unless it could run once its source topics exist."""
        value = msgspec.convert(sent, StreamsGroupTopologyValue, from_attributes=True)
        value.subtopologies.sort(key=lambda each: each.subtopology_id)
        topology = cls(value)
        _check_whole(topology)
        for subtopology in value.subtopologies:
            _check_subtopology(subtopology)
        counts = topology.repartition_counts(lambda _: 1)
        sinks = [name for each in value.subtopologies for name in each.repartition_sink_topics]
        for name in (*(info.name for info in topology.repartitions), *sinks):
            if name not in counts:
                _refuse(f"No source topic leads to repartition topic {name}, so its partitions cannot be counted.")
        return topology

    def repartition_counts(self, count_of_source: Callable[[str], int]) -> dict[str, int]:
        """A topic whose count is not fixed gets the largest count among the inputs of its first writer."""
        counts = {info.name: info.partitions for info in self.repartitions if info.partitions != ANY_COUNT}
        numbers = {each.subtopology_id: number for number, each in enumerate(self.subtopologies)}
        ready = list(numbers.values())
        done = set()
        while ready:
            if (number := heapq.heappop(ready)) in done:
                continue
            writer = self.subtopologies[number]
            known = [counts[info.name] for info in writer.repartition_source_topics if info.name in counts]
            if not (count := max([*known, *map(count_of_source, writer.source_topics)], default=0)):
                continue  # it comes up again when one of its inputs is counted
            done.add(number)
            for name in writer.repartition_sink_topics:
                if name not in counts and name in self.reader_of:
                    heapq.heappush(ready, numbers[self.reader_of[name]])
                counts.setdefault(name, count)
        return counts


class _Named(Protocol):
    @property
    def name(self) -> str: ...


class _AnySubtopology(Protocol):
    @property
    def source_topics(self) -> list[str]: ...
    @property
    def repartition_sink_topics(self) -> list[str]: ...
    @property
    def repartition_source_topics(self) -> Sequence[_Named]: ...
    @property
    def state_changelog_topics(self) -> Sequence[_Named]: ...


def topics_named_in(subtopologies: Iterable[_AnySubtopology]) -> Iterator[str]:
    for each in subtopologies:
        yield from (*each.source_topics, *each.repartition_sink_topics)
        yield from (info.name for info in (*each.repartition_source_topics, *each.state_changelog_topics))


def _inputs_of(subtopology: Subtopology) -> list[str]:
    return [*subtopology.source_topics, *(info.name for info in subtopology.repartition_source_topics)]


def _check_whole(topology: Topology) -> None:
    if topology.epoch < 0:
        _refuse(f"{topology.epoch} is not a topology epoch.")
    if len(topology.inputs) < len(topology.subtopologies):
        _refuse("Two subtopologies have the same id.")
    # Kafka Streams builds no such topology, and a small one could have any number of tasks.
    for name, mentions in Counter(name for names in topology.inputs.values() for name in names).items():
        if mentions > 1:
            _refuse(f"The topology reads topic {name} more than once.")


def _check_subtopology(subtopology: Subtopology) -> None:
    name = shorten(subtopology.subtopology_id)
    sources, repartitions = subtopology.source_topics, subtopology.repartition_source_topics
    if not sources and not repartitions:
        _refuse(f"Subtopology {name} reads no topic.")
    for info in subtopology.state_changelog_topics:
        if info.partitions != ANY_COUNT:
            _refuse(
                f"Changelog topic {info.name} has a partition for each task, so it cannot ask for {info.partitions}."
            )
    for info in repartitions:
        if info.partitions < 0:
            _refuse(f"Repartition topic {info.name} cannot have {info.partitions} partitions.")
    for group in subtopology.copartition_groups:
        if not (_are_in(group.source_topics, sources) and _are_in(group.repartition_source_topics, repartitions)):
            _refuse(f"A copartition group of subtopology {name} refers to a topic that it does not read.")


def _are_in(indexes: list[int], topics: list[str] | list[TopicInfo]) -> bool:
    return all(0 <= index < len(topics) for index in indexes)


def _refuse(message: str) -> NoReturn:
    raise KafkaError(ErrorCode.STREAMS_INVALID_TOPOLOGY, message)
