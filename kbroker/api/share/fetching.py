"""ShareFetch: applies the acknowledgements that it carries, then acquires records, now or once there are some.

Records are acquired only in the step that sends them, so a fetch that waits holds none.
"""

import asyncio

from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import Stored, handles
from kbroker.api.dispatch.pacing import paced
from kbroker.api.share.acknowledging import (
    acknowledgements_in,
    apply_acknowledgements,
    close_if_asked,
    find_share,
    grouped_by_topic,
    hint_at_share_leaders,
    partition_code,
    sender_of,
    session_needs,
)
from kbroker.broker.coordinators.share.delivery import FetchLimits
from kbroker.broker.coordinators.share.parked_fetch import wait_for_change
from kbroker.broker.coordinators.share.state import SharePartition
from kbroker.broker.fetching.share_sessions import CLOSING_EPOCH, OPENING_EPOCH, ShareSession
from kbroker.broker.runtime.safe_writes import Steps
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.share_fetch import (
    AcquiredRecords,
    PartitionData,
    ShareFetchableTopicResponse,
    ShareFetchRequest,
    ShareFetchResponse,
)
from kbroker_protocol.topic_partition import TopicIdPartition
from kbroker_storage.errors import IndexesNotReady

_WHOLE_BATCHES, _EXACT_COUNT = 0, 1
_REBUILD_POLL_S = 0.01


def _refuse_fetch(call: Call, request: ShareFetchRequest, error: KafkaError) -> ShareFetchResponse:
    return ShareFetchResponse(error_code=error.code, error_message=error.message)


@handles(
    ShareFetchRequest,
    versions=range(1, 3),
    uses=Stored.SHARES,
    add_hints=hint_at_share_leaders,
    access=session_needs,
    refuse=_refuse_fetch,
)
@paced
def share_fetch(call: Call, request: ShareFetchRequest) -> Steps[ShareFetchResponse]:
    """The reply has the partitions that the request names, and the session's others if they have something to say."""
    group_id, member_id = sender_of(request)
    named, sessions = acknowledgements_in(request), call.node.share_sessions
    has_acknowledgements = any(named.values())
    _check(request, has_acknowledgements)
    if request.share_session_epoch != OPENING_EPOCH:
        session = sessions.resume(group_id, member_id, request.share_session_epoch)
    else:
        try:
            session = sessions.open(group_id, member_id, call.session)
        except KafkaError:
            # Not at once, or the client would spin.
            deadline_ms = call.cluster.clock.monotonic_ms() + request.max_wait_ms
            yield wait_for_change((), bool, deadline_ms, call.cluster.timers)
            raise
    forgotten = (
        TopicIdPartition(topic.topic_id, index) for topic in request.forgotten_topics_data for index in topic.partitions
    )
    session.update(named, forgotten)

    fetching = _Fetch(call, request, session)
    for topic_partition, batches in named.items():
        part = fetching.part(topic_partition)
        if has_acknowledgements:
            outcome = apply_acknowledgements(call, session, topic_partition, batches, request.is_renew_ack)
            part.acknowledge_error_code, part.acknowledge_error_message = outcome
        yield None
    if request.share_session_epoch != CLOSING_EPOCH:
        yield from fetching.run()
    close_if_asked(call, session, request.share_session_epoch)
    return ShareFetchResponse(
        acquisition_lock_timeout_ms=call.cluster.group_configs.of(group_id).share_record_lock_duration_ms,
        responses=[ShareFetchableTopicResponse(*topic) for topic in grouped_by_topic(fetching.parts)],
    )


def _check(request: ShareFetchRequest, has_acknowledgements: bool) -> None:
    if request.is_renew_ack and any((request.max_bytes, request.min_bytes, request.max_records, request.max_wait_ms)):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "A renewal fetches nothing, so its limits and its wait must be 0.")
    if request.share_acquire_mode not in (_WHOLE_BATCHES, _EXACT_COUNT):
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"There is no acquire mode {request.share_acquire_mode}.")
    if has_acknowledgements and request.share_session_epoch == OPENING_EPOCH:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "The fetch that opens a session cannot acknowledge.")


class _Fetch:
    def __init__(self, call: Call, request: ShareFetchRequest, session: ShareSession) -> None:
        self.parts: dict[TopicIdPartition, PartitionData] = {}
        self._call = call
        self._request = request
        self._session = session
        self._delivery = call.cluster.shares
        self._max_bytes = min(request.max_bytes, call.config.fetch_max_bytes)
        self._size_bytes = 0
        self._record_count = 0
        self._awaits_indexes = False
        self._has_lost_state = False

    def part(self, topic_partition: TopicIdPartition) -> PartitionData:
        if topic_partition not in self.parts:
            self.parts[topic_partition] = PartitionData(topic_partition.partition, records=b"")
        return self.parts[topic_partition]

    def run(self) -> Steps[None]:
        request, cluster = self._request, self._call.cluster
        deadline_ms = cluster.clock.monotonic_ms() + request.max_wait_ms
        while self._session.is_open:
            self._awaits_indexes = False
            shares = yield from self._readable()
            if request.max_records <= 0 or self._max_bytes <= 0:
                return
            if not (shares or self._awaits_indexes):
                if self._has_lost_state:  # the reply has no error, so the client would spin
                    yield wait_for_change((), bool, deadline_ms, cluster.timers)
                return
            is_late = cluster.clock.monotonic_ms() >= deadline_ms
            if is_late or self._has_enough(shares):
                shares = [share for share in shares if self._acquire(share, self._max_bytes // len(shares))]
                if is_late or self._record_count or not (shares or self._awaits_indexes):
                    return
                yield None  # there may have been only aborted or compacted offsets
            elif not self._awaits_indexes:
                yield wait_for_change(shares, self._is_ready, deadline_ms, cluster.timers)
            if self._awaits_indexes:
                yield asyncio.ensure_future(asyncio.sleep(_REBUILD_POLL_S))

    def _readable(self) -> Steps[list[SharePartition]]:
        """A partition that cannot be read says why, and does not hurry the others."""
        partitions = self._session.rotated_partitions(self._request.share_session_epoch)
        for topic_partition in partitions:
            try:
                self._start(topic_partition)
            except KafkaError as error:
                self._fail(topic_partition, error)
            yield None
        known = self._delivery.partitions_of(self._session.group_id)
        failed = {topic_partition for topic_partition, part in self.parts.items() if part.error_code}
        return [known[at] for at in partitions if at not in failed and at in known and known[at].has_started]

    def _start(self, topic_partition: TopicIdPartition) -> None:
        if share := find_share(self._call, self._session.group_id, topic_partition):
            self._session.has_read.add(topic_partition)
            self._delivery.start(share)
        elif topic_partition in self._session.has_read:  # the group, or its offsets, have been deleted
            self._has_lost_state = True
        else:
            raise KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, "No member of the group has subscribed to this topic.")

    def _fail(self, topic_partition: TopicIdPartition, error: KafkaError) -> None:
        if isinstance(error, IndexesNotReady):  # the partition only has nothing to give yet
            self._awaits_indexes = True
            return
        part = self.part(topic_partition)
        part.error_code, part.error_message = partition_code(error), error.message
        if error.code == ErrorCode.UNKNOWN_TOPIC_ID and topic_partition in self._session.has_read:
            part.error_code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        topic = self._call.cluster.topics.find(topic_partition.topic_id)
        if topic is None or not 0 <= topic_partition.partition < topic.partition_count:
            self._session.update((), [topic_partition])  # so that a session is never larger than the broker

    def _is_ready(self, share: SharePartition) -> bool:
        is_led_here = share.partition.has_leader and share.partition.leader.node_id == self._call.node.id
        return not is_led_here or not share.has_started or bool(self._delivery.acquirable(share))

    def _has_enough(self, shares: list[SharePartition]) -> bool:
        missing_bytes = min(self._request.min_bytes, self._max_bytes)
        for share in shares:
            if offsets := self._delivery.acquirable(share):
                if missing_bytes <= 1:  # any record will do, and the log need not be asked
                    return True
                log = share.partition.log
                try:
                    missing_bytes -= log.bytes_after(offsets.start) - log.bytes_after(offsets.stop)
                except KafkaError as error:
                    self._fail(share.topic_partition, error)
                if missing_bytes <= 0:
                    return True
        return False

    def _acquire(self, share: SharePartition, even_share_bytes: int) -> bool:
        """Returns whether the partition could be read."""
        request = self._request
        if self._record_count >= request.max_records:
            return True
        limits = FetchLimits(
            max_records=request.max_records - self._record_count,
            is_exact=request.share_acquire_mode == _EXACT_COUNT,
            bundle_size=max(request.batch_size, 1),
            max_bytes=min(even_share_bytes, self._max_bytes - self._size_bytes),
            at_least_one=not self._size_bytes,  # or a member could never get past a large batch
        )
        try:
            deliveries, records = self._delivery.acquire(share, self._session.member_id, limits)
        except KafkaError as error:
            self._fail(share.topic_partition, error)
            return False
        if deliveries:
            part = self.part(share.topic_partition)
            part.records, part.acquired_records = records, [AcquiredRecords(*each) for each in deliveries]
            self._size_bytes += len(records)
            self._record_count += sum(each.last_offset - each.first_offset + 1 for each in deliveries)
        return True
