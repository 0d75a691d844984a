"""Writing to a topic, a batch at a time. A batch is sent again only if the broker said that it did not take it."""

from collections.abc import Sequence

from kbroker.client import configs
from kbroker.client.connection import Connection
from kbroker.client.errors import ClientError, Refused, check
from kbroker.client.placement import Numbered, Placement
from kbroker.client.topics import Topic
from kbroker_protocol.errors import NOT_SYNCED, ErrorCode
from kbroker_protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from kbroker_protocol.records import build_batch

_ALL_ACKS = -1
_CAUSED_BY_A_RECORD = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.INVALID_TIMESTAMP, ErrorCode.INVALID_RECORD)


class RecordRefused(ClientError):
    def __init__(self, number: int, reason: str) -> None:
        self.number = number
        super().__init__(reason)


class Producer:
    """Records are added to `placement`, and written by `flush`."""

    def __init__(self, connection: Connection, topic: Topic) -> None:
        settings = configs.describe(connection, topic.name).effective
        self.placement = Placement(
            topic.name,
            len(topic.partitions),
            max_message_bytes=int(settings["max.message.bytes"]),
            compacted="compact" in settings["cleanup.policy"],
        )
        self.written_count = 0
        self.unanswered_count = 0
        """Records that were sent and have had no answer, so may or may not be in the topic."""
        self.highest_written_number = 0
        self._connection = connection
        self._topic = topic.name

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
            self._connection.retrying(lambda: self._send(partition, records))
        except Refused as error:
            if error.code not in _CAUSED_BY_A_RECORD:
                raise
            if len(records) == 1:
                raise RecordRefused(records[0][0], f"the broker refused the record: {error.reason}") from None
            # A batch fails whole. Halving finds the record to blame, and writes those before it.
            self._write(partition, records[: len(records) // 2])
            self._write(partition, records[len(records) // 2 :])

    def _send(self, partition: int, records: Sequence[Numbered]) -> None:
        data = PartitionProduceData(partition, build_batch(record for _, record in records))
        request = ProduceRequest(
            acks=_ALL_ACKS,
            timeout_ms=self._connection.timeout_ms,
            topic_data=[TopicProduceData(self._topic, partition_data=[data])],
        )
        self._connection.reopen_if_closed()  # a failure here leaves no record in doubt
        self.unanswered_count = len(records)
        [answer] = self._connection.call(request).responses[0].partition_responses
        if answer.error_code != ErrorCode.REQUEST_TIMED_OUT and answer.error_message != NOT_SYNCED:
            self.unanswered_count = 0
        explanation = answer.record_errors[0].batch_index_error_message if answer.record_errors else None
        check(answer.error_code, f"write to topic '{self._topic}'", explanation or answer.error_message)
        self.written_count += len(records)
        self.highest_written_number = max(self.highest_written_number, records[-1][0])
