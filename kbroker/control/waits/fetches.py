"""Who fetches what: the only sure sign that a consumer has its position. It watches every fetch, so it is for tests.

A fetch names no group, and comes over another connection than the group's requests. So it is matched to a member by
its client id, which many clients share. A connection can be a group's only if that group had a member with its client
id when it began on the partition. Where that leaves several groups, there must be a connection for each.

A consumer that used `assign()` and then subscribes keeps its connection. It begins anew by looking up an offset, or by
fetching from the group's commit.
"""

from collections.abc import Hashable, Iterator

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control.consumers import groups
from kbroker.control.consumers.fetch_offsets import offsets_asked
from kbroker.control.wording import listed_in_order, quoted
from kbroker.events import ConnectionClosed, Event, Peer, RequestAnswered, RequestWatch
from kbroker.groups.group import Group
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.fetch import FetchRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsRequest
from kbroker_protocol.topic_partition import TopicPartition


class FetchingBegan(Event, frozen=True):
    """Some connection has fetched a partition for the first time, or the first since a rebalance."""


class _Reader(msgspec.Struct):
    client_id: str
    memberships: dict[Partition, dict[str, Hashable]] = {}
    """By partition: the groups that it may be reading for, each with its `_membership` at the latest fetch."""


class Fetches:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._readers: dict[Peer, _Reader] = {}
        cluster.events.subscribe(ConnectionClosed, self._on_disconnection)
        # An idle consumer's fetch may be parked for seconds.
        self._watch = RequestWatch(self._on_request, {ApiKey.FETCH, ApiKey.LIST_OFFSETS}, on_arrival=True)
        cluster.events.watch(self._watch)

    def close(self) -> None:
        self._cluster.events.unsubscribe(ConnectionClosed, self._on_disconnection)
        self._cluster.events.unwatch(self._watch)

    def doubt(self, group: Group, client_id: str, partition: Partition) -> str | None:
        """Why the settled group's member may not have its position. Many clients give it up at each rebalance."""
        group_id, membership = group.group_id, _membership(group)
        readers = (each for each in self._readers.values() if each.client_id == client_id)
        readings = [each.memberships[partition] for each in readers if partition in each.memberships]
        current = [each for each in readings if each.get(group_id) == membership]
        if not current:
            return (
                f"client {quoted(client_id)} has not fetched {partition.name} since the group settled; "
                "a consumer must keep polling, and must not pause the partition"
            )
        placed_elsewhere = {other for each in readings if group_id not in each for other in each}
        others = {other for each in current for other in each} - placed_elsewhere - {group_id}
        rivals = [other for other in others if self._is_assigned(other, client_id, partition)]
        if len(current) > len(rivals):
            return None
        return (
            f"the fetches of {partition.name} may be those of group {listed_in_order(rivals)}, whose client is called "
            f"{quoted(client_id)} too; keep both polling, or give each its own client.id"
        )

    def _is_assigned(self, group_id: str, client_id: str, partition: Partition) -> bool:
        name, index = partition.name
        group = self._cluster.groups.find(group_id)
        return group is not None and any(
            member.client_id == client_id and index in groups.assignment(self._cluster, group, member_id).get(name, ())
            for member_id, member in group.members.items()
        )

    def _on_disconnection(self, event: ConnectionClosed) -> None:
        self._readers.pop(event.peer, None)

    def _on_request(self, event: RequestAnswered) -> None:
        reader = self._readers.setdefault(event.peer, _Reader(event.client_id))
        match event.request:
            case FetchRequest() as request:
                self._on_fetch(reader, dict(self._positions(event.peer, request)))
            case ListOffsetsRequest(topics=topics):
                asked = {TopicPartition(t.name, each.partition_index) for t in topics for each in t.partitions}
                reader.memberships = {each: old for each, old in reader.memberships.items() if each.name not in asked}

    def _on_fetch(self, reader: _Reader, positions: dict[Partition, int]) -> None:
        present = {
            group.group_id: _membership(group)
            for group in self._cluster.groups.all_groups()
            if any(member.client_id == reader.client_id for member in group.members.values())
        }
        is_news = False
        for partition, offset in positions.items():
            before = reader.memberships.get(partition)
            known = present if before is None else before
            resumed = [each for each in present if each not in known and self._commit(each, partition) == offset]
            after = {group_id: present.get(group_id) for group_id in (*known, *resumed)}
            reader.memberships[partition] = after
            is_news |= after != before
        if is_news:
            self._cluster.events.publish(FetchingBegan())

    def _commit(self, group_id: str, partition: Partition) -> int | None:
        return groups.commit_finder(self._cluster, group_id, partition.topic)(partition.name.partition)

    def _positions(self, peer: Peer, request: FetchRequest) -> Iterator[tuple[Partition, int]]:
        """The offsets that will be served. At any other, the client is about to be reset."""
        offsets = offsets_asked(self._cluster.links.running(), peer, request)
        for (name_or_id, index), offset in offsets.items():
            if (topic := self._cluster.topics.find(name_or_id)) and 0 <= index < len(topic.partitions):
                partition = topic.partitions[index]
                if partition.has_leader and _is_served(partition, offset):
                    yield partition, offset


def _is_served(partition: Partition, offset: int) -> bool:
    return partition.log.log_start_offset <= offset <= partition.log.log_end_offset or partition.was_cleared(offset)


def _membership(group: Group) -> Hashable:
    """It differs after a rebalance, and after a static member has been replaced. During a rebalance it is None."""
    return (group.generation, frozenset(group.members)) if group.is_settled else None
