"""Fetch: whole batches, straight from the log, now or once enough have come."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kbroker.api.dispatch.access import Need, each_topic
from kbroker.api.dispatch.call import Call, RestrictedCall
from kbroker.api.dispatch.handler import Answer, Parked, handles
from kbroker.api.dispatch.leader_hints import hint_at_leaders
from kbroker.broker.fetching.parked_fetch import READ_COMMITTED, FetchPosition, ParkedFetch
from kbroker.broker.replicas.replica import Replica
from kbroker.security.resources import Operation
from kbroker_protocol.batch import NO_LEADER_EPOCH
from kbroker_protocol.errors import ErrorCode, KafkaError, NeedsTime
from kbroker_protocol.messages.fetch import (
    AbortedTransaction,
    EpochEndOffset,
    FetchableTopicResponse,
    FetchPartition,
    FetchRequest,
    FetchResponse,
    NodeEndpoint,
    PartitionData,
)
from kbroker_protocol.schema import MIN_SENDFILE_BYTES
from kbroker_storage.errors import IndexesNotReady

if TYPE_CHECKING:
    from kbroker.broker.fetching.fetch_sessions import FetchSession
    from kbroker.broker.fetching.legacy import LegacyFetch

_RECORD_BATCHES_SINCE = 4
_FOLLOWERS_SERVE_SINCE = 11
_TOPIC_IDS_SINCE = 13
_LEADER_HINTS_SINCE = 16
_NO_SESSION = (0, -1)  # its id and epoch
_MAX_COPIED_BYTES = 64 * 1024  # of a reply's records; the rest stay in their files until the socket has room

_READ_EACH = each_topic(Operation.READ, lambda keys: (name or topic_id for name, topic_id in keys))


def _topic_keys(call: Call, request: FetchRequest) -> tuple[tuple[str, bytes], ...]:
    """A request in a session also reads the topics that it no longer names."""
    keys = dict.fromkeys((topic.topic, topic.topic_id) for topic in request.topics)
    if request.session_id and (session := call.node.fetch_sessions.find(call.session, request)):
        keys.update(dict.fromkeys(session.topic_keys))
    return tuple(keys)


def _access(call: Call, request: FetchRequest) -> Iterable[Need]:
    return _READ_EACH(call, _topic_keys(call, request))


def _refuse(call: Call, request: FetchRequest, error: KafkaError) -> FetchResponse:
    topics = [
        FetchableTopicResponse(topic.topic, topic.topic_id, [_failure(wanted, error) for wanted in topic.partitions])
        for topic in request.topics
    ]
    return FetchResponse(responses=topics)


def _add_hints(call: Call, response: FetchResponse) -> None:
    if call.version >= _LEADER_HINTS_SINCE:
        parts = (
            (topic.topic_id, part.partition_index, part) for topic in response.responses for part in topic.partitions
        )
        response.node_endpoints = [NodeEndpoint(*each) for each in hint_at_leaders(call, parts)]


@handles(FetchRequest, versions=range(19), add_hints=_add_hints, access=_access, refuse=_refuse, access_key=_topic_keys)
def fetch(call: Call, request: FetchRequest) -> Answer:
    if (request.session_id, request.session_epoch) != _NO_SESSION:
        try:
            session = call.node.fetch_sessions.take(call.session, request, call.version >= _TOPIC_IDS_SINCE)
        except KafkaError as error:
            return FetchResponse(error_code=error.code)
        if session:
            return _fetch_in_session(call, request, session)
    if call.version < _RECORD_BATCHES_SINCE:
        return _read_for_old_client(call, request, partial(_answer_or_park, call, request))
    return _answer_or_park(call, request, _Reading(call, request))


def _answer_or_park(call: Call, request: FetchRequest, reading: "_Reading") -> Answer:
    if not (reading.positions and (parked := _park_if_short(call, request, reading))):
        return reading.response
    parked.watch(reading.positions)
    if call.version < _RECORD_BATCHES_SINCE:
        return Parked(parked.ready, partial(_read_for_old_client, call, request, lambda again: again.response))
    return Parked(parked.ready, lambda: _Reading(call, request).response)


def _fetch_in_session(call: Call, request: FetchRequest, session: "FetchSession") -> Answer:
    def read_due() -> _Reading:
        return _Reading(call, replace(request, topics=session.due_topics()))

    if isinstance(call, RestrictedCall):  # a refusal is news even of a quiet partition
        session.make_all_due()
    reading = read_due()
    if not ((reading.positions or session.has_quiet_partitions) and (parked := _park_if_short(call, request, reading))):
        return session.settle(reading.response)
    session.wake_on_change(parked, reading.positions)
    return Parked(parked.ready, lambda: session.settle(read_due().response))


def _park_if_short(call: Call, request: FetchRequest, reading: "_Reading") -> ParkedFetch | None:
    min_bytes = min(request.min_bytes, reading.max_bytes)
    if reading.size_bytes >= min_bytes or request.max_wait_ms <= 0 or reading.must_answer_now:
        return None
    return ParkedFetch(min_bytes, call.cluster.clock.monotonic_ms() + request.max_wait_ms, call.cluster.timers)


def _read_for_old_client(call: Call, request: FetchRequest, then: Callable[["_Reading"], Answer]) -> Answer:
    from kbroker.broker.fetching.legacy import LegacyFetch

    legacy = LegacyFetch(call.cluster.batch_thread, call.version)

    def read() -> Answer:
        try:
            return then(_Reading(call, request, legacy))
        except NeedsTime:
            return Parked(legacy.start_over(), read)

    return read()


class _Reading:
    """One pass over the partitions, in the request's order, within its byte limits."""

    def __init__(self, call: Call, request: FetchRequest, legacy: "LegacyFetch | None" = None) -> None:
        self.max_bytes = min(request.max_bytes, call.config.fetch_max_bytes)
        self.size_bytes = 0
        self.must_answer_now = False
        self.positions: dict[Replica, FetchPosition] = {}
        self.response = FetchResponse()
        self._call = call
        self._read_committed = request.isolation_level == READ_COMMITTED
        self._legacy = legacy
        self._rack = request.rack_id if request.rack_id and call.config.reads_by_rack else None
        # A partition that is named twice is read once, as its last mention asks.
        mentions = {(t.topic, t.topic_id, wanted.partition): wanted for t in request.topics for wanted in t.partitions}
        topics = self.response.responses
        for (name, topic_id, _), wanted in mentions.items():
            if not topics or topics[-1].topic != name or topics[-1].topic_id != topic_id:
                topics.append(FetchableTopicResponse(name, topic_id))
            topics[-1].partitions.append(self._answer(name if call.version < _TOPIC_IDS_SINCE else topic_id, wanted))

    def _answer(self, name_or_id: str | bytes, wanted: FetchPartition) -> PartitionData:
        replica = None
        try:
            replica = self._call.replica(name_or_id, wanted.partition)
            if not replica.is_leader and self._call.version < _FOLLOWERS_SERVE_SINCE:
                raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
            return self._read_legacy(self._legacy, replica, wanted) if self._legacy else self._read(replica, wanted)
        except IndexesNotReady:
            assert replica is not None
            return self._nothing_yet(replica, wanted)
        except KafkaError as error:
            if replica and error.code is ErrorCode.OFFSET_OUT_OF_RANGE and self._was_cleared(replica, wanted):
                rest = replace(wanted, fetch_offset=replica.log.log_start_offset, last_fetched_epoch=NO_LEADER_EPOCH)
                return self._answer(name_or_id, rest)
            failure = _failure(wanted, error)
            if replica:  # an unknown partition does not hurry the others' answer; a failed read does
                self.must_answer_now = True
                failure.aborted_transactions = None
            return failure

    def _was_cleared(self, replica: Replica, wanted: FetchPartition) -> bool:
        partition = self._call.cluster.topics.find_partition(replica.name)
        is_too_early = wanted.fetch_offset < replica.log.log_start_offset
        return is_too_early and partition is not None and partition.was_cleared(wanted.fetch_offset)

    def _read(self, replica: Replica, wanted: FetchPartition) -> PartitionData:
        if wanted.current_leader_epoch >= 0:
            replica.check_leader_epoch(wanted.current_leader_epoch)
        if wanted.last_fetched_epoch >= 0 and (divergence := _divergence(replica, wanted)):
            self.must_answer_now = True
            return divergence
        self.positions[replica] = FetchPosition(
            wanted.fetch_offset, wanted.partition_max_bytes, self._read_committed, replica.leader_epoch
        )
        data = self._without_records(replica, wanted)
        if self._rack and (nearer_id := self._follower_in_rack(replica, wanted.fetch_offset)) is not None:
            self.must_answer_now, data.preferred_read_replica = True, nearer_id
            return data
        end_offset = replica.last_stable_offset if self._read_committed else replica.high_watermark
        if wanted.fetch_offset == end_offset >= data.log_start_offset:  # most of a consumer's partitions, mostly
            return data
        records = replica.log.read(
            wanted.fetch_offset,
            min(wanted.partition_max_bytes, self.max_bytes - self.size_bytes),
            at_least_one=not self.size_bytes,  # or a consumer could never get past a large batch
            end_offset=end_offset,
        )
        if records is not None:
            self.size_bytes += len(records)
            is_copied = len(records) < MIN_SENDFILE_BYTES and self.size_bytes <= _MAX_COPIED_BYTES
            data.records = bytes(records) if is_copied else records
            if self._read_committed:  # aborted records stay in the reply, and the client drops them by this list
                aborted = replica.log.aborted_transactions(wanted.fetch_offset, records.end_offset)
                data.aborted_transactions = [AbortedTransaction(one.producer_id, one.first_offset) for one in aborted]
        return data

    def _follower_in_rack(self, replica: Replica, offset: int) -> int | None:
        """The one in sync that has come furthest, unless the leader is in the consumer's rack itself."""
        if replica.followers is None or self._call.config.broker_rack == self._rack:
            return None
        end_offsets = replica.followers.end_offsets
        nearer = [
            node_id
            for node_id in replica.state.in_sync
            if end_offsets.get(node_id, -1) >= offset >= replica.log.log_start_offset
            and self._call.endpoint_of(node_id).rack == self._rack
        ]
        return max(nearer, key=end_offsets.__getitem__, default=None)

    def _nothing_yet(self, replica: Replica, wanted: FetchPartition) -> PartitionData:
        """While an index is rebuilt, the consumer waits as it would at the end of the log, and then asks again."""
        self.positions[replica] = FetchPosition(replica.high_watermark, wanted.partition_max_bytes, False)
        return self._without_records(replica, wanted)

    def _without_records(self, replica: Replica, wanted: FetchPartition) -> PartitionData:
        return PartitionData(
            partition_index=wanted.partition,
            high_watermark=replica.high_watermark,
            last_stable_offset=replica.last_stable_offset,
            log_start_offset=replica.log.log_start_offset,
            aborted_transactions=[] if self._read_committed else None,
            records=b"",
        )

    def _read_legacy(self, legacy: "LegacyFetch", replica: Replica, wanted: FetchPartition) -> PartitionData:
        max_bytes = min(wanted.partition_max_bytes, self.max_bytes - self.size_bytes)
        messages, first_offset = legacy.read(replica, wanted.fetch_offset, max_bytes, is_first=not self.size_bytes)
        self.positions[replica] = FetchPosition(first_offset, wanted.partition_max_bytes, False, replica.leader_epoch)
        self.size_bytes += len(messages)
        return PartitionData(wanted.partition, high_watermark=replica.high_watermark, records=messages)


def _divergence(replica: Replica, wanted: FetchPartition) -> PartitionData | None:
    """Tells a consumer that has read what an unclean election or a power loss took where its epoch now ends."""
    end = replica.end_of_epoch(wanted.last_fetched_epoch)
    if end is None or wanted.fetch_offset < replica.log.log_start_offset:
        raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE)
    if end.epoch == wanted.last_fetched_epoch and wanted.fetch_offset <= end.end_offset:
        return None
    return PartitionData(
        partition_index=wanted.partition,
        high_watermark=replica.high_watermark,
        last_stable_offset=replica.last_stable_offset,
        log_start_offset=replica.log.log_start_offset,
        diverging_epoch=EpochEndOffset(*end),
        aborted_transactions=None,
        records=b"",
    )


def _failure(wanted: FetchPartition, error: KafkaError) -> PartitionData:
    return PartitionData(wanted.partition, error.code, high_watermark=-1, records=b"")
