"""Hints for a consumer that gets nothing, and the evidence for them in its requests and its group."""

from collections.abc import Iterator

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Topic
from kbroker.control.consumers import groups
from kbroker.control.diagnosis.hint import WATCHED_REQUESTS, Hint, remember
from kbroker.control.diagnosis.near_misses import is_near, normalized
from kbroker.control.wording import quoted
from kbroker.events import ConnectionClosed, Peer, RequestAnswered
from kbroker.groups.events import RebalanceCompleted
from kbroker.groups.share.events import StartedAtEnd
from kbroker_protocol.messages.fetch import FetchRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsRequest, ListOffsetsResponse
from kbroker_protocol.topic_partition import TopicPartition

_LATEST = -1
_READ_COMMITTED = 1
_CLIENT_THAT_STALLS = "kafka-python-3."


class _Reader(msgspec.Struct):
    """What one connection has done so far."""

    client_id: str | None = None
    """Known from its first fetch."""
    fetch_count: int = 0
    fetched: set[TopicPartition] = msgspec.field(default_factory=set)
    offered_ends: dict[TopicPartition, int] = msgspec.field(default_factory=dict)


class ConsumerHints:
    """Each search yields None where it may be paused."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._readers: dict[Peer, _Reader] = {}
        # Each by topic name, and only the latest few.
        self._late_starts: dict[str, str] = {}
        self._askers: dict[str, str] = {}
        self._committed_readers: dict[str, str] = {}
        self._idle_members: dict[str, tuple[str, set[str]]] = {}
        """By client id, the group and topics of a member that has joined again and has never fetched."""
        cluster.events.subscribe(ConnectionClosed, self._on_disconnection)

    def forget(self) -> None:
        for evidence in (self._late_starts, self._askers, self._committed_readers, self._idle_members):
            evidence.clear()

    def note_reader(self, topic_name: str, who: str, *, uncommitted: bool) -> None:
        remember(self._askers, topic_name, who)
        if not uncommitted:
            remember(self._committed_readers, topic_name, who)

    def note_rebalance(self, event: RebalanceCompleted) -> None:
        topic_names = groups.subscriptions(self._cluster, event.group_id)
        for name in topic_names:
            if not _has_records(self._cluster.topics.find(name)):
                remember(self._askers, name, f"group {quoted(event.group_id)} subscribed to")
        group = self._cluster.groups.find(event.group_id)
        if group and len(group.members) == 1 and event.generation > 1:
            [member] = group.members.values()
            if member.client_id.startswith(_CLIENT_THAT_STALLS) and not self._has_fetched(member.client_id):
                remember(self._idle_members, member.client_id, (event.group_id, topic_names))

    def _has_fetched(self, client_id: str) -> bool:
        return any(reader.client_id == client_id for reader in self._readers.values())

    def note_request(self, event: RequestAnswered) -> None:
        reader = self._readers.setdefault(event.peer, _Reader())
        match event.request, event.response:
            case FetchRequest() as request, _:
                reader.client_id = event.client_id
                self._idle_members.pop(event.client_id, None)
                self._on_fetch(reader, request, f"client {quoted(event.client_id)}")
            case ListOffsetsRequest() as request, ListOffsetsResponse() as response:
                if reader.fetch_count < WATCHED_REQUESTS:
                    _note_offered_ends(reader, request, response)

    def _on_fetch(self, reader: _Reader, request: FetchRequest, client: str) -> None:
        reader.fetch_count += 1
        starts: dict[str, dict[int, int]] = {}
        for asked in request.topics:
            topic = self._cluster.topics.find(asked.topic or asked.topic_id)
            if topic is None:
                continue
            if topic.name not in self._askers and not _has_records(topic):
                remember(self._askers, topic.name, f"{client} reads")
            if request.isolation_level == _READ_COMMITTED:
                remember(self._committed_readers, topic.name, client)
            for wanted in asked.partitions:
                place = TopicPartition(topic.name, wanted.partition)
                is_at_end = place not in reader.fetched and reader.offered_ends.get(place) == wanted.fetch_offset
                if is_at_end and _has_records_before(topic, wanted.partition, wanted.fetch_offset):
                    starts.setdefault(topic.name, {})[wanted.partition] = wanted.fetch_offset
                reader.fetched.add(place)
        if starts:
            self._on_starts_at_end(starts, client)

    def _on_starts_at_end(self, starts: dict[str, dict[int, int]], client: str) -> None:
        # Where it carries on from a commit, it only looked at the end.
        active = (group for group in self._cluster.groups.all_groups() if group.members)
        resumed = {place for group in active for place in groups.has_committed(self._cluster, group, starts)}
        for name, offsets in starts.items():
            if late := [index for index in offsets if (name, index) not in resumed]:
                text = (
                    f"{client} began to read {quoted(name)} at its end (offset {offsets[late[-1]]} of partition "
                    f"{late[-1]}), after records were written, and will never see them; set "
                    "auto.offset.reset=earliest, as the default is latest, or in a test call wait_until_consuming "
                    "(GET /api/wait/consuming) before you produce"
                )
                remember(self._late_starts, name, text)

    def note_share_start(self, event: StartedAtEnd) -> None:
        if event.offset > self._cluster.topics.get(event.topic).partitions[event.partition].log.log_start_offset:
            text = (
                f"share group {quoted(event.group_id)} began to read {quoted(event.topic)} at its end (offset "
                f"{event.offset} of partition {event.partition}), after records were written, and will never see them; "
                "set share.auto.offset.reset=earliest on the group, as the default is latest, or in a test call "
                "wait_until_consuming (GET /api/wait/consuming) before you produce"
            )
            remember(self._late_starts, event.topic, text)

    def late_starts(self) -> list[Hint]:
        return [Hint(("latest", name), text) for name, text in self._late_starts.items()]

    def near_misses(self) -> Iterator[Hint | None]:
        topics = self._cluster.topics
        for name, who in list(self._askers.items()):
            letters = normalized(name)
            for other in () if _has_records(topics.find(name)) else list(topics):
                if other.name != name and is_near(letters, normalized(other.name)) and _has_records(other):
                    state = "is empty" if topics.find(name) else "does not exist"
                    found = f"{who} {quoted(name)}, which {state}, while {quoted(other.name)} has records"
                    yield Hint(("near miss", name), f"{found}; is one a misspelling?")
                    break
                yield None

    def open_transactions(self) -> Iterator[Hint | None]:
        for name in list(self._committed_readers):
            yield None
            topic = self._cluster.topics.find(name)
            for index, partition in enumerate(topic.partitions if topic else ()):
                if (offset := partition.last_stable_offset) < partition.high_watermark:
                    text = (
                        f"an open transaction hides the records of {quoted(name)} from offset {offset} of partition "
                        f"{index} on; a read_committed reader waits until its producer commits or aborts it"
                    )
                    yield Hint(("transaction", name), text)
                    break

    def lost_assignments(self) -> Iterator[Hint]:
        for client_id, (group_id, topic_names) in list(self._idle_members.items()):
            if any(_has_records(self._cluster.topics.find(name)) for name in topic_names):
                text = (
                    f"client {quoted(client_id)} joined group {quoted(group_id)} again, and has never fetched; "
                    "kafka-python 3.0 loses its assignment if a poll() times out during that second join, so give "
                    "poll() a timeout of several seconds"
                )
                yield Hint(("lost assignment", group_id), text)

    def _on_disconnection(self, event: ConnectionClosed) -> None:
        self._readers.pop(event.peer, None)


def _note_offered_ends(reader: _Reader, request: ListOffsetsRequest, response: ListOffsetsResponse) -> None:
    wants_end = {
        (topic.name, wanted.partition_index)
        for topic in request.topics
        for wanted in topic.partitions
        if wanted.timestamp == _LATEST
    }
    for topic in response.topics:
        for answer in topic.partitions:
            if (topic.name, answer.partition_index) in wants_end and not answer.error_code:
                reader.offered_ends[TopicPartition(topic.name, answer.partition_index)] = answer.offset


def _has_records_before(topic: Topic, index: int, offset: int) -> bool:
    return index < topic.partition_count and offset > topic.partitions[index].log.log_start_offset


def _has_records(topic: Topic | None) -> bool:
    return topic is not None and any(each.high_watermark > each.log.log_start_offset for each in topic.partitions)
