"""Writing to a topic, a batch at a time. No record is written twice.

A single broker is sent a batch again only if it said that it did not take it. In a cluster even a refusal may leave the
batch in a log, so batches are numbered as an idempotent producer's are, and the leader drops one that it already has.
"""

import time
from collections import Counter
from collections.abc import Sequence

from kbroker.client.admin import configs
from kbroker.client.admin.topics import Topic
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import Connection
from kbroker.client.errors import ClientError, ConnectionFailed, Refused, check
from kbroker.client.records.placement import Numbered, Placement
from kbroker.control.diagnosis.overdue import OverdueRecords
from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import NOT_SYNCED, ErrorCode
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from kbroker_protocol.messages.produce import (
    PartitionProduceData,
    PartitionProduceResponse,
    ProduceRequest,
    TopicProduceData,
)
from kbroker_protocol.records import build_batch
from kbroker_protocol.topic_partition import TopicPartition

_ALL_ACKS = -1
_CAUSED_BY_A_RECORD = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.INVALID_TIMESTAMP, ErrorCode.INVALID_RECORD)
# A leader gives these after the append too, while it waits for its followers.
_PERHAPS_REPLICATED = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.KAFKA_STORAGE_ERROR,
)
_SEQUENCE_COUNT = 2**31
# For a user who may write to a topic, and not read its settings. The broker then does the refusing.
_UNKNOWN_SETTINGS = {"max.message.bytes": str(2**31 - 1), "cleanup.policy": "delete"}


class RecordRefused(ClientError):
    def __init__(self, number: int, reason: str) -> None:
        self.number = number
        super().__init__(reason)


def produce_batch(
    leader: Connection, place: TopicPartition, batch: bytearray, timeout_ms: int
) -> PartitionProduceResponse:
    """A single attempt, whose error code is the caller's to check."""
    data = TopicProduceData(place.topic, partition_data=[PartitionProduceData(place.partition, batch)])
    response = leader.call(ProduceRequest(acks=_ALL_ACKS, timeout_ms=timeout_ms, topic_data=[data]))
    return response.responses[0].partition_responses[0]


class Producer:
    """Records are added to `placement`, and written by `flush`."""

    def __init__(
        self, connection: ClusterConnection, topic: Topic, compression: Compression = Compression.NONE
    ) -> None:
        try:
            settings = configs.describe(connection, topic.name).effective
        except Refused as error:
            if error.code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                raise
            settings = _UNKNOWN_SETTINGS
        self._compression = compression
        self.placement = Placement(
            topic.name,
            len(topic.partitions),
            max_message_bytes=int(settings["max.message.bytes"]),
            compacted="compact" in settings["cleanup.policy"],
        )
        self.overdue = OverdueRecords.by_settings(topic.name, settings)
        """Among those that were written."""
        self.written_count = 0
        self.unanswered_count = 0
        """Records that were sent and have had no answer, so may or may not be in the topic."""
        self.highest_written_number = 0
        self._connection = connection
        self._topic = topic.name
        self._has_replicas = any(len(partition.replicas) > 1 for partition in topic.partitions)
        self._identity: InitProducerIdResponse | None = None
        """Has the error code, if the cluster gives this user no producer id."""
        self._sequences: Counter[int] = Counter()

    def flush(self) -> None:
        """If a record is refused, all with lower numbers are still written before RecordRefused is raised."""
        refusal = None
        for partition, batch in self.placement.drain():
            records = [numbered for numbered in batch if numbered[0] < refusal.number] if refusal else batch
            try:
                if records:
                    self._write(partition, records)
            except RecordRefused as earlier:
                refusal = earlier
        if refusal:
            raise refusal

    def _write(self, partition: int, records: Sequence[Numbered]) -> None:
        try:
            self._connection.retrying(lambda: self._attempt(partition, records))
        except Refused as error:
            if error.code not in _CAUSED_BY_A_RECORD or self.unanswered_count:
                raise
            if len(records) == 1:
                raise RecordRefused(records[0][0], f"the broker refused the record: {error.reason}") from None
            # A batch fails whole. Halving finds the record to blame, and writes those before it.
            self._write(partition, records[: len(records) // 2])
            self._write(partition, records[len(records) // 2 :])

    @property
    def _is_in_a_cluster(self) -> bool:
        return self._has_replicas or self._connection.has_several_brokers

    @property
    def _is_idempotent(self) -> bool:
        return self._identity is not None and not self._identity.error_code

    def _attempt(self, partition: int, records: Sequence[Numbered]) -> None:
        if self._is_in_a_cluster and self._identity is None:
            self._identify()
        try:
            self._send(partition, records)
        except (ConnectionFailed, Refused) as error:
            if self.unanswered_count and not self._is_idempotent:
                # Neither kind of error may reach `retrying`, which would send the batch again.
                raise ClientError(str(error)) from None
            if isinstance(error, Refused) and error.code == ErrorCode.UNKNOWN_PRODUCER_ID and not self.unanswered_count:
                # The leader has forgotten us, after a long pause or a purge.
                self._identify()
                return self._send(partition, records)
            raise

    def _identify(self) -> None:
        answer = self._connection.ask(InitProducerIdRequest(transactional_id=None))
        if answer.error_code != ErrorCode.CLUSTER_AUTHORIZATION_FAILED:
            check(answer.error_code, f"get a producer id to write to topic '{self._topic}'")
        self._identity = answer
        self._sequences.clear()

    def _build(self, partition: int, records: Sequence[Numbered]) -> bytearray:
        if not (self._identity and self._is_idempotent):
            return build_batch((record for _, record in records), compression=self._compression)
        return build_batch(
            (record for _, record in records),
            compression=self._compression,
            producer_id=self._identity.producer_id,
            producer_epoch=self._identity.producer_epoch,
            base_sequence=self._sequences[partition] % _SEQUENCE_COUNT,
        )

    def _send(self, partition: int, records: Sequence[Numbered]) -> None:
        place, batch = TopicPartition(self._topic, partition), self._build(partition, records)
        leader = self._connection.leader(place)
        leader.reopen_if_closed()  # a failure here leaves no record in doubt
        earlier_doubt, self.unanswered_count = self.unanswered_count, len(records)
        answer = produce_batch(leader, place, batch, self._connection.timeout_ms)
        code = answer.error_code
        is_doubtful = code == ErrorCode.REQUEST_TIMED_OUT or answer.error_message == NOT_SYNCED
        if not (is_doubtful or (self._is_in_a_cluster and code in _PERHAPS_REPLICATED)):
            self.unanswered_count = earlier_doubt
        if code != ErrorCode.DUPLICATE_SEQUENCE_NUMBER:
            explanation = answer.record_errors[0].batch_index_error_message if answer.record_errors else None
            check(code, f"write to topic '{self._topic}'", explanation or answer.error_message)
        self.unanswered_count = 0
        self._sequences[partition] += len(records)
        self.written_count += len(records)
        self.highest_written_number = max(self.highest_written_number, records[-1][0])
        now_ms = time.time_ns() // 1_000_000
        for _, record in records:
            self.overdue.note(record.timestamp_ms, now_ms)
