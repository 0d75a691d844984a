"""Likely causes of "my consumer gets nothing", and of failures to come on Kafka 4, each given only on evidence.

Only the first few requests of each kind on a connection are watched, which is when a consumer chooses its topics and
its place in them. After that, fetches cost what they always do, and produce requests are never looked at.
"""

from collections.abc import Hashable, Iterator
from typing import TypeVar

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import DroppedVersionUsed, PartitionChanged
from kbroker.broker.topics.topic import Topic
from kbroker.control.consumers import groups
from kbroker.control.diagnosis.cluster_hints import describe_loss, find_trouble
from kbroker.control.diagnosis.near_misses import is_near, normalized
from kbroker.control.pacing import Pace
from kbroker.control.wording import quoted
from kbroker.events import ConnectionClosed, ConnectionOpened, Peer, RequestAnswered, RequestWatch
from kbroker.faults import api_name
from kbroker.groups.events import RebalanceCompleted
from kbroker.groups.share.events import StartedAtEnd
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.fetch import FetchRequest
from kbroker_protocol.messages.list_offsets import ListOffsetsRequest, ListOffsetsResponse
from kbroker_protocol.messages.metadata import MetadataResponse
from kbroker_protocol.topic_partition import TopicPartition

EvidenceT = TypeVar("EvidenceT")

_WATCHED_APIS = frozenset({ApiKey.METADATA, ApiKey.LIST_OFFSETS, ApiKey.FETCH})
_WATCHED_REQUESTS = 8
_LATEST = -1
_READ_COMMITTED = 1
_MAX_SUSPECTS = 16
_CLIENT_THAT_STALLS = "kafka-python-3."
_FRESH_MS = 600_000


class Hint(msgspec.Struct, frozen=True):
    subject: Hashable
    """Hints with the same subject say the same thing."""
    text: str


class _Reader(msgspec.Struct):
    """What one connection has done so far."""

    client_id: str | None = None
    """Known from its first fetch."""
    fetch_count: int = 0
    fetched: set[TopicPartition] = msgspec.field(default_factory=set)
    offered_ends: dict[TopicPartition, int] = msgspec.field(default_factory=dict)


class Hints:
    def __init__(self, cluster: Cluster) -> None:
        self.has_had_clients = False
        self._cluster = cluster
        self._readers: dict[Peer, _Reader] = {}
        # Each by topic name, and only the latest few.
        self._late_starts: dict[str, str] = {}
        self._losses: dict[str, str] = {}
        self._askers: dict[str, str] = {}
        self._committed_readers: dict[str, str] = {}
        self._idle_members: dict[str, tuple[str, set[str]]] = {}
        """By client id, the group and topics of a member that has joined again and has never fetched."""
        self._fresh_since_ms: dict[Hint, int | None] = {}
        """When each hint that holds was first gathered, or None once it has been dismissed."""
        self._dropped_version: DroppedVersionUsed | None = None
        cluster.events.subscribe(DroppedVersionUsed, self._on_dropped_version)
        cluster.events.subscribe(ConnectionOpened, self._on_connection)
        cluster.events.subscribe(ConnectionClosed, self._on_disconnection)
        cluster.events.subscribe(RebalanceCompleted, self._on_rebalance)
        cluster.events.subscribe(PartitionChanged, self._on_partition_change)
        cluster.events.subscribe(StartedAtEnd, self._on_share_start)
        cluster.events.watch(RequestWatch(self._on_request, _WATCHED_APIS, first=_WATCHED_REQUESTS))

    def current(self) -> list[Hint]:
        """Without a pause, for a broker that is stopping or a test that has failed."""
        return [hint for hint in self._search() if hint]

    async def gather(self) -> list[Hint]:
        hints = [hint async for hint in Pace(self._cluster).each(self._search()) if hint]
        self._fresh_since_ms = {hint: self._fresh_since_ms.get(hint, self._cluster.clock.wall_ms()) for hint in hints}
        return hints

    def fresh(self) -> list[Hint]:
        """For a page that stays open: those gathered last, without any that are old or have been dismissed."""
        since, age_ms = self._fresh_since_ms.items(), self._cluster.clock.age_ms
        return [hint for hint, since_ms in since if since_ms is not None and age_ms(since_ms) < _FRESH_MS]

    def dismiss(self, text: str) -> None:
        self._fresh_since_ms |= {hint: None for hint in self._fresh_since_ms if hint.text == text}

    def forget(self) -> None:
        self._fresh_since_ms.clear()
        for evidence in (self._late_starts, self._losses, self._askers, self._committed_readers, self._idle_members):
            evidence.clear()
        self._dropped_version = None

    def note_reader(self, topic_name: str, who: str, *, uncommitted: bool = False) -> None:
        """For whoever reads without a connection."""
        _remember(self._askers, topic_name, who)
        if not uncommitted:
            _remember(self._committed_readers, topic_name, who)

    def _search(self) -> Iterator[Hint | None]:
        """Yields None where it may be paused."""
        yield from [Hint(("latest", name), text) for name, text in self._late_starts.items()]
        yield from [Hint(("loss", name), text) for name, text in self._losses.items()]
        yield from self._troubled_partitions()
        yield from self._near_misses()
        yield from self._open_transactions()
        yield from self._lost_assignments()
        if self._dropped_version:
            yield Hint("dropped version", dropped_version_hint(self._dropped_version))

    def _on_dropped_version(self, event: DroppedVersionUsed) -> None:
        self._dropped_version = self._dropped_version or event

    def _on_connection(self, event: ConnectionOpened) -> None:
        self.has_had_clients = True
        self._readers[event.peer] = _Reader()

    def _on_disconnection(self, event: ConnectionClosed) -> None:
        self._readers.pop(event.peer, None)

    def _on_partition_change(self, event: PartitionChanged) -> None:
        if text := describe_loss(self._cluster, event):
            _remember(self._losses, event.name.topic, text)

    def _on_rebalance(self, event: RebalanceCompleted) -> None:
        topic_names = groups.subscriptions(self._cluster, event.group_id)
        for name in topic_names:
            if not _has_records(self._cluster.topics.find(name)):
                _remember(self._askers, name, f"group {quoted(event.group_id)} subscribed to")
        group = self._cluster.groups.find(event.group_id)
        if group and len(group.members) == 1 and event.generation > 1:
            [member] = group.members.values()
            if member.client_id.startswith(_CLIENT_THAT_STALLS) and not self._has_fetched(member.client_id):
                _remember(self._idle_members, member.client_id, (event.group_id, topic_names))

    def _has_fetched(self, client_id: str) -> bool:
        return any(reader.client_id == client_id for reader in self._readers.values())

    def _on_request(self, event: RequestAnswered) -> None:
        reader = self._readers.get(event.peer) or _Reader()
        match event.request, event.response:
            case FetchRequest() as request, _:
                reader.client_id = event.client_id
                self._idle_members.pop(event.client_id, None)
                self._on_fetch(reader, request, f"client {quoted(event.client_id)}")
            case ListOffsetsRequest() as request, ListOffsetsResponse() as response:
                if reader.fetch_count < _WATCHED_REQUESTS:
                    _note_offered_ends(reader, request, response)
            case _, MetadataResponse(topics=topics):
                for topic in topics:
                    if topic.name and topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                        _remember(self._askers, topic.name, f"client {quoted(event.client_id)} asked for")

    def _on_fetch(self, reader: _Reader, request: FetchRequest, client: str) -> None:
        reader.fetch_count += 1
        starts: dict[str, dict[int, int]] = {}
        for asked in request.topics:
            topic = self._cluster.topics.find(asked.topic or asked.topic_id)
            if topic is None:
                continue
            if topic.name not in self._askers and not _has_records(topic):
                _remember(self._askers, topic.name, f"{client} reads")
            if request.isolation_level == _READ_COMMITTED:
                _remember(self._committed_readers, topic.name, client)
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
                _remember(self._late_starts, name, text)

    def _on_share_start(self, event: StartedAtEnd) -> None:
        if event.offset > self._cluster.topics.get(event.topic).partitions[event.partition].log.log_start_offset:
            text = (
                f"share group {quoted(event.group_id)} began to read {quoted(event.topic)} at its end (offset "
                f"{event.offset} of partition {event.partition}), after records were written, and will never see them; "
                "set share.auto.offset.reset=earliest on the group, as the default is latest, or in a test call "
                "wait_until_consuming (GET /api/wait/consuming) before you produce"
            )
            _remember(self._late_starts, event.topic, text)

    def _troubled_partitions(self) -> Iterator[Hint | None]:
        """One for each kind of trouble, since a node that fails takes many partitions with it."""
        cluster, kinds = self._cluster, set()
        topics = sorted(cluster.topics, key=lambda topic: topic.is_internal) if len(cluster.links.nodes) > 1 else []
        for partition in (partition for topic in topics for partition in topic.partitions):
            if not partition.is_deleted and (found := find_trouble(cluster, partition)) and found[0] not in kinds:
                kinds.add(found[0])
                yield Hint((found[0], partition.name), found[1])
            yield None

    def _near_misses(self) -> Iterator[Hint | None]:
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

    def _open_transactions(self) -> Iterator[Hint | None]:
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

    def _lost_assignments(self) -> Iterator[Hint]:
        for client_id, (group_id, topic_names) in list(self._idle_members.items()):
            if any(_has_records(self._cluster.topics.find(name)) for name in topic_names):
                text = (
                    f"client {quoted(client_id)} joined group {quoted(group_id)} again, and has never fetched; "
                    "kafka-python 3.0 loses its assignment if a poll() times out during that second join, so give "
                    "poll() a timeout of several seconds"
                )
                yield Hint(("lost assignment", group_id), text)


def dropped_version_hint(used: DroppedVersionUsed) -> str:
    return (
        f"client {quoted(used.client_id)} sent {api_name(used.api_key)} v{used.version}, which works here but "
        "which Kafka 4 refuses; upgrade the client, or set kafka.release to the release that you run"
    )


def no_client_hint(address: str) -> str:
    return f"no client has connected to {address}; check that the application is given this as bootstrap.servers"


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


def _remember(latest: dict[str, EvidenceT], name: str, evidence: EvidenceT) -> None:
    latest[name] = evidence
    if len(latest) > _MAX_SUSPECTS:
        del latest[next(iter(latest))]


def _has_records_before(topic: Topic, index: int, offset: int) -> bool:
    return index < topic.partition_count and offset > topic.partitions[index].log.log_start_offset


def _has_records(topic: Topic | None) -> bool:
    return topic is not None and any(each.high_watermark > each.log.log_start_offset for each in topic.partitions)
