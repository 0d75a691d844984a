"""Fetch sessions: a consumer names its partitions once, and from then on both sides say only what has changed.

A partition is either due to be read, or quiet. It is quiet only while it is watched and its consumer is known to have
all that it may see, so a fetch costs what its due partitions cost, however many are quiet.

A connection has at most one session, which ends with it. So no client can use, evict or leave behind another's.
"""

from collections import Counter
from itertools import groupby

import msgspec

from kbroker.broker.fetching.parked_fetch import READ_COMMITTED, FetchPosition, ParkedFetch
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.replicas.replica_manager import ReplicaManager
from kbroker.events import ConnectionClosed, EventBus, Peer
from kbroker.topics.names import MAX_NAME_CHARS
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchResponse, FetchTopic, PartitionData

_OPENING_EPOCH, _NO_SESSION_EPOCH = 0, -1
_MAX_INT32 = 2**31 - 1

_TopicKey = tuple[str, bytes]
"""The name and the id, as a request has them: one of the two is blank."""


class _Entry(msgspec.Struct, eq=False):
    topic: _TopicKey
    wanted: FetchPartition
    replica: Replica | None = None
    told_offsets: tuple[int, int] | None = None
    """The high watermark and the log start that the consumer last heard of."""


class FetchSession:
    def __init__(self, session_id: int, uses_topic_ids: bool, replicas: ReplicaManager) -> None:
        self.id = session_id
        self.uses_topic_ids = uses_topic_ids
        self.next_epoch = _OPENING_EPOCH
        self.topic_keys: Counter[_TopicKey] = Counter()
        self._replicas = replicas
        self._read_committed = False
        self._entries: dict[tuple[_TopicKey, int], _Entry] = {}
        self._watched: dict[Replica, _Entry] = {}
        self._due: dict[_Entry, None] = {}  # in the order of reading
        self._parked: ParkedFetch | None = None
        self._unreadable: set[Replica | None] = set()

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def has_quiet_partitions(self) -> bool:
        return len(self._due) < len(self._entries)

    def update(self, request: FetchRequest) -> None:
        self.next_epoch = self.next_epoch % _MAX_INT32 + 1
        if self._read_committed != (request.isolation_level == READ_COMMITTED):
            self._read_committed = not self._read_committed
            self.make_all_due()
        for topic in request.topics:
            key = topic.topic, topic.topic_id
            for wanted in topic.partitions:
                if (entry := self._entries.get((key, wanted.partition))) is None:
                    entry = self._entries[key, wanted.partition] = _Entry(key, wanted)
                    self.topic_keys[key] += 1
                entry.wanted = wanted
                self._due[entry] = None
        for forgotten in request.forgotten_topics_data:
            for index in forgotten.partitions:
                self._forget((forgotten.topic, forgotten.topic_id), index)
        for entry in self._due:
            if entry.replica is None or entry.replica.is_deleted:
                self._watch(entry)

    def wanted(self) -> dict[tuple[str | bytes, int], FetchPartition]:
        """What it reads, by the topic's name or id and the partition's index."""
        entries = self._entries.items()
        return {(name or topic_id, index): entry.wanted for ((name, topic_id), index), entry in entries}

    def offsets(self) -> dict[tuple[str | bytes, int], int]:
        return {place: wanted.fetch_offset for place, wanted in self.wanted().items()}

    def make_all_due(self) -> None:
        self._due.update(dict.fromkeys(self._entries.values()))

    def due_topics(self) -> list[FetchTopic]:
        runs = groupby(self._due, lambda entry: entry.topic)
        return [FetchTopic(name, topic_id, [entry.wanted for entry in entries]) for (name, topic_id), entries in runs]

    def wake_on_change(self, parked: ParkedFetch, positions: dict[Replica, FetchPosition]) -> None:
        """`positions` are those of the due partitions that could be read. The others must not end the wait."""
        self._parked = parked
        self._unreadable = {entry.replica for entry in self._due}.difference(positions)
        for replica, position in positions.items():
            parked.count(replica, position)

    def settle(self, response: FetchResponse) -> FetchResponse:
        """Takes the reading of the due partitions that is about to be sent, and leaves out what is no news."""
        self._parked = None
        for topic in response.responses:
            key = topic.topic, topic.topic_id
            topic.partitions = [
                data for data in topic.partitions if self._settle(self._entries[key, data.partition_index], data)
            ]
        return FetchResponse(session_id=self.id, responses=[topic for topic in response.responses if topic.partitions])

    def take_back(self, response: FetchResponse) -> None:
        """For a settled response that will not be sent after all."""
        for topic in response.responses:
            for data in topic.partitions:
                entry = self._entries[(topic.topic, topic.topic_id), data.partition_index]
                entry.told_offsets = self._due[entry] = None
        # What was read keeps its turn, as in Kafka.
        self._due = dict.fromkeys(sorted(self._due, key=lambda entry: entry.told_offsets is not None))

    def close(self) -> None:
        for replica in self._watched:
            replica.watchers.discard(self._on_change)

    def _settle(self, entry: _Entry, data: PartitionData) -> bool:
        told_before = entry.told_offsets
        entry.told_offsets = None if data.error_code else (data.high_watermark, data.log_start_offset)
        if data.error_code or data.diverging_epoch.epoch >= 0 or data.preferred_read_replica >= 0:
            return True
        if data.records:  # to the back, so that a byte limit starves none
            self._due[entry] = self._due.pop(entry)
            return True
        end_offset = data.last_stable_offset if self._read_committed else data.high_watermark
        if entry.wanted.fetch_offset >= end_offset and entry.replica and not entry.replica.is_deleted:
            del self._due[entry]
        return entry.told_offsets != told_before

    def _on_change(self, replica: Replica) -> None:
        entry = self._watched[replica]
        self._due[entry] = None
        if self._parked and replica not in self._unreadable:
            wanted = entry.wanted
            position = FetchPosition(
                wanted.fetch_offset, wanted.partition_max_bytes, self._read_committed, wanted.current_leader_epoch
            )
            self._parked.count(replica, position)

    def _watch(self, entry: _Entry) -> None:
        self._unwatch(entry)
        name, topic_id = entry.topic
        if replica := self._replicas.find(topic_id if self.uses_topic_ids else name, entry.wanted.partition):
            entry.replica = replica
            self._watched[replica] = entry
            replica.watchers.add(self._on_change)

    def _unwatch(self, entry: _Entry) -> None:
        if entry.replica:
            entry.replica.watchers.discard(self._on_change)
            del self._watched[entry.replica]
            entry.replica = None

    def _forget(self, key: _TopicKey, index: int) -> None:
        if entry := self._entries.pop((key, index), None):
            self._unwatch(entry)
            self._due.pop(entry, None)
            self.topic_keys[key] -= 1
            if not self.topic_keys[key]:
                del self.topic_keys[key]


class FetchSessions:
    def __init__(self, max_partitions: int, replicas: ReplicaManager, events: EventBus) -> None:
        self._room = max_partitions
        self._replicas = replicas
        self._sessions: dict[Peer, FetchSession] = {}
        self._last_id = 0
        events.subscribe(ConnectionClosed, lambda event: self.close(event.peer))

    def find(self, peer: Peer, request: FetchRequest) -> FetchSession | None:
        """The session that an incremental request goes on with."""
        session = self._sessions.get(peer)
        is_full = request.session_epoch in (_OPENING_EPOCH, _NO_SESSION_EPOCH)
        return session if session is not None and session.id == request.session_id and not is_full else None

    def take(self, peer: Peer, request: FetchRequest, uses_topic_ids: bool) -> FetchSession | None:
        """Opens, updates or closes a session. None if the request is served without one. Raises KafkaError."""
        if request.session_epoch in (_OPENING_EPOCH, _NO_SESSION_EPOCH):
            self.close(peer)
            if request.session_epoch == _NO_SESSION_EPOCH or not self._has_room_for(request):
                return None
            self._last_id = self._last_id % _MAX_INT32 + 1
            self._sessions[peer] = FetchSession(self._last_id, uses_topic_ids, self._replicas)
        elif (found := self.find(peer, request)) is None:
            raise KafkaError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        elif request.session_epoch != found.next_epoch:
            raise KafkaError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        elif uses_topic_ids != found.uses_topic_ids:
            raise KafkaError(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
        elif not self._has_room_for(request):
            self.close(peer)
            raise KafkaError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        session = self._sessions[peer]
        self._room += len(session)
        session.update(request)
        self._room -= len(session)
        if not len(session):
            self.close(peer)
            return None
        return session

    def close(self, peer: Peer) -> None:
        if (session := self._sessions.pop(peer, None)) is not None:
            self._room += len(session)
            session.close()

    def _has_room_for(self, request: FetchRequest) -> bool:
        """As though all its partitions were new. A name that no topic can have would only take up memory."""
        count = 0
        for topic in request.topics:
            if len(topic.topic) > MAX_NAME_CHARS:
                return False
            count += len(topic.partitions)
        return count <= self._room
