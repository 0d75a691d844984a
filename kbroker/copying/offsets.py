"""Groups' offsets. A group goes on at the first copied record that it had not yet read in the source."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from kbroker.client.admin import groups, share_offsets
from kbroker.client.admin.groups import Group
from kbroker.client.admin.topics import Topic
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError, Refused
from kbroker.copying.journal import Entry, Journal
from kbroker_protocol.topic_partition import TopicPartition


def find_groups(source: ClusterConnection, topics: Collection[str], wanted: Sequence[str] | None) -> list[Group]:
    """The wanted groups, or all that have offsets in these topics. Their other offsets are dropped."""
    if wanted is not None and not wanted:
        return []
    if not groups.are_all_listed(source):
        raise ClientError("the source cannot list all its groups while a broker is down; try later, or --no-groups")
    # Asking for a group by name would make a source that has none create its offsets topic.
    try:
        found = groups.find_all(source, wanted)
    except Refused as error:
        raise ClientError(f"{str(error).rstrip('.')}; choose the groups with --group, or pass --no-groups") from None
    for group in found:
        group.offsets = {place: offset for place, offset in group.offsets.items() if place.topic in topics}
    found = [group for group in found if group.offsets]
    if missing := sorted(set(wanted or ()) - {group.name for group in found}):
        raise ClientError(f"the source has no offsets of group '{missing[0]}' in these topics")
    return found


def check_idle(target: ClusterConnection, copied: Iterable[Group]) -> None:
    for group in groups.find_all(target, [group.name for group in copied]):
        if group.members:
            raise ClientError(f"group '{group.name}' has members in the target; stop them, or pass --no-groups")


def moved_in_target(target: ClusterConnection, topic: Topic, names: Collection[str]) -> set[str]:
    """The groups that have an offset in the copy which no run gave them."""
    given = Journal(target).commits(topic)
    return {
        group.name
        for group in groups.find_all(target, names)
        for place, offset in group.offsets.items()
        if place.topic == topic.name and (place.partition, offset) not in given[group.name]
    }


def translate(
    copied: Sequence[Group], topic: str, entries: Iterable[Entry], ends: Mapping[int, int]
) -> dict[str, dict[TopicPartition, int]]:
    """Each group's offsets in the target's topic, which `entries` fill up to `ends`."""
    translated: defaultdict[str, dict[TopicPartition, int]] = defaultdict(dict)
    waiting: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    for group in copied:
        for place, offset in group.offsets.items():
            if place.topic == topic and place.partition in ends:
                translated[group.name][place] = ends[place.partition]
                waiting[place.partition].append((offset, group.name))
    for queue in waiting.values():
        queue.sort(reverse=True)
    for entry in entries if waiting else ():
        queue = waiting[entry.partition]
        while queue and queue[-1][0] < entry.source_end_offset:
            offset, name = queue.pop()
            translated[name][TopicPartition(topic, entry.partition)] = entry.translate(offset)
    return translated


def store(target: ClusterConnection, group: Group, offsets: Mapping[TopicPartition, int]) -> None:
    if group.protocol == "share":
        share_offsets.alter(target, group.name, offsets)
    else:
        groups.commit(target, group.name, offsets)
