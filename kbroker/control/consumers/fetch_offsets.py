"""Where a group's consumers are fetching, which is all that is known of one that has not committed.

A fetch does not name its group, and many clients send it on a connection of its own. So it is matched to a member by
its client id, its host and its partition. Where that leaves a doubt, there is no answer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kbroker.broker.cluster import Cluster
from kbroker.broker.node import Node
from kbroker.control.consumers.groups import assignment, committed_offsets
from kbroker.control.pacing import Pace
from kbroker.events import ConnectionClosed, Peer, RequestAnswered, RequestWatch
from kbroker.groups.records import GroupKind
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.fetch import FetchRequest
from kbroker_protocol.topic_partition import TopicPartition

FetchOffsets = dict[tuple[str, TopicPartition], int]
"""By group id and partition."""


class Consumer(NamedTuple):
    client_id: str
    host: str


class _Fetch(NamedTuple):
    consumer: Consumer
    offsets: dict[TopicPartition, int]
    """Those that it named."""
    in_session: FetchRequest
    """The request, with only what finds its session, which knows the other offsets."""


class LatestFetches:
    """What each open connection last asked for. Consumers pay for it until it is closed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._fetches: dict[Peer, _Fetch] = {}
        self._watch = RequestWatch(self._on_fetch, {ApiKey.FETCH}, on_arrival=True)
        cluster.events.watch(self._watch)
        cluster.events.subscribe(ConnectionClosed, self._on_disconnection)

    def __iter__(self) -> Iterator[tuple[Consumer, TopicPartition, int]]:
        """The caller may pause."""
        for peer, fetch in list(self._fetches.items()):
            in_session = offsets_asked(self._cluster.links.running(), peer, fetch.in_session)
            for place, offset in (self._existing(in_session) | fetch.offsets).items():
                yield fetch.consumer, place, offset

    def close(self) -> None:
        self._cluster.events.unwatch(self._watch)
        self._cluster.events.unsubscribe(ConnectionClosed, self._on_disconnection)

    def _on_fetch(self, event: RequestAnswered) -> None:
        peer, request = event.peer, event.request
        assert isinstance(request, FetchRequest)
        self._fetches[peer] = _Fetch(
            Consumer(event.client_id, peer.client_host),
            self._existing(offsets_asked((), peer, request)),
            FetchRequest(session_id=request.session_id, session_epoch=request.session_epoch),
        )

    def _on_disconnection(self, event: ConnectionClosed) -> None:
        self._fetches.pop(event.peer, None)

    def _existing(self, offsets: dict[tuple[str | bytes, int], int]) -> dict[TopicPartition, int]:
        """So what is kept for a connection is bounded by the broker's partitions, whatever it asks for."""
        return {
            TopicPartition(topic.name, index): offset
            for (name_or_id, index), offset in offsets.items()
            if (topic := self._cluster.topics.find(name_or_id)) and 0 <= index < topic.partition_count
        }


async def fetch_offsets(
    cluster: Cluster, latest: LatestFetches, self_assigned: Iterable[tuple[Consumer, str]]
) -> FetchOffsets:
    """`self_assigned` are those who commit to a group without joining it, each with the group's id."""
    pace = Pace(cluster)
    fetched: dict[Consumer, dict[TopicPartition, list[int]]] = defaultdict(lambda: defaultdict(list))
    async for consumer, place, offset in pace.each(latest):
        fetched[consumer][place].append(offset)
    claims: dict[tuple[Consumer, TopicPartition], set[str]] = defaultdict(set)
    async for consumer, group_id in pace.each(list(self_assigned)):
        async for place, _ in pace.each(committed_offsets(cluster, group_id)):
            claims[consumer, place].add(group_id)
    async for group in pace.each(list(cluster.groups.all_groups()) if fetched else ()):
        async for member in pace.each(list(group.members.values()) if group.KIND is not GroupKind.SHARE else ()):
            consumer = Consumer(member.client_id, member.client_host.removeprefix("/"))
            if consumer in fetched and member.member_id in group.members:
                for name, indexes in assignment(cluster, group, member.member_id).items():
                    async for index in pace.each(indexes):
                        claims[consumer, TopicPartition(name, index)].add(group.group_id)
    found: FetchOffsets = {}
    async for (consumer, place), group_ids in pace.each(claims.items()):
        offsets = fetched[consumer][place]
        if len(offsets) >= len(group_ids) and len(set(offsets)) == 1:
            found |= {(group_id, place): offsets[0] for group_id in group_ids}
    return found


def offsets_asked(nodes: Iterable[Node], peer: Peer, request: FetchRequest) -> dict[tuple[str | bytes, int], int]:
    """By the topic's name or id and the partition's index. A request in a session names only what has changed."""
    sessions = (node.fetch_sessions.find(peer, request) for node in nodes if request.session_id)
    offsets = next((session.offsets() for session in sessions if session), {})
    for forgotten in request.forgotten_topics_data:
        for index in forgotten.partitions:
            offsets.pop((forgotten.topic or forgotten.topic_id, index), None)
    for asked in request.topics:
        offsets |= {(asked.topic or asked.topic_id, each.partition): each.fetch_offset for each in asked.partitions}
    return offsets
