"""The [[groups]] of a seed file: committed offsets in the file's own topics."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.seeding import TopicSeed
from kbroker.cli.serve.seed.tables import Table, blaming, flatten
from kbroker.client.errors import did_you_mean
from kbroker.control.consumers.groups import committed_topics
from kbroker.control.wording import counted
from kbroker.groups.records import GroupKind
from kbroker_protocol.batch import read_header

_MAX_NAME_BYTES = 2**15 - 1


class _Group(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)]
    offsets: Annotated[Table, Meta(min_length=1)]


class OffsetSeed(NamedTuple):
    group: str
    topic: str
    offsets: list[int]
    """By partition."""


def read_groups(path: Path, tables: Sequence[Table], topics: Sequence[TopicSeed]) -> list[OffsetSeed]:
    """Raises BadInput."""
    by_name = {topic.name: topic for topic in topics}
    seeds: list[OffsetSeed] = []
    for number, table in enumerate(tables, 1):
        with blaming(path, "group", number, table.get("name"), _Group):
            group = msgspec.convert(table, _Group)
            if len(group.name.encode()) > _MAX_NAME_BYTES:
                raise ValueError(f"its name is longer than {_MAX_NAME_BYTES} bytes")
            if any(seed.group == group.name for seed in seeds):
                raise ValueError("the file already has this group")
            for name, given in flatten(group.offsets):
                if name not in by_name:
                    way_out = did_you_mean(name, by_name) or "add it under [[topics]]"
                    raise ValueError(f"the file has no topic '{name}'; {way_out}")
                seeds.append(OffsetSeed(group.name, name, _offsets_in(by_name[name], given)))
    return seeds


def commit_offsets(cluster: Cluster, seed: OffsetSeed) -> None:
    """Unless the group has offsets in the topic, or cannot have any. Raises KafkaError."""
    group, topic = cluster.groups.find(seed.group), cluster.topics.find(seed.topic)
    if topic is None or (
        group and (group.KIND is GroupKind.SHARE or topic.name in committed_topics(cluster, seed.group))
    ):
        return
    # A topic that the seed did not create may be smaller.
    offsets = {
        partition.name.partition: min(max(offset, partition.log.log_start_offset), partition.log.log_end_offset)
        for partition, offset in zip(topic.partitions, seed.offsets, strict=False)
    }
    cluster.groups.overwrite_offsets(seed.group, topic, offsets)


def _offsets_in(topic: TopicSeed, given: object) -> list[int]:
    ends = [0] * topic.partition_count
    for partition, batch in topic.batches:
        ends[partition] += read_header(batch).record_count
    places = given if isinstance(given, list) else [given] * len(ends)
    if len(places) != len(ends):
        raise ValueError(f"topic '{topic.name}' has {counted(len(ends), 'partition')}; give an offset for each")
    offsets = []
    for partition, (place, end) in enumerate(zip(places, ends, strict=True)):
        offset = 0 if place == "beginning" else end if place == "end" else place
        if type(offset) is not int or not 0 <= offset <= end:
            raise ValueError(
                f'in partition {partition} of topic \'{topic.name}\', an offset is "beginning", "end" or a number '
                f"from 0 to {end}, and not {place!r}"
            )
        offsets.append(offset)
    return offsets
