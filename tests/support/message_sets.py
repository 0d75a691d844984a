"""Message sets of formats 0 and 1, written and read by kafka-python: an implementation that is not ours."""

from typing import NamedTuple

from kafka.record import MemoryRecords
from kafka.record.legacy_records import LegacyRecordBatchBuilder


class Message(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp_ms: int | None
    timestamp_type: int | None


def message_set(values, magic, compression=0, key=None, timestamp_ms=1000):
    builder = LegacyRecordBatchBuilder(magic, int(compression), batch_size=2**30)
    for offset, value in enumerate(values):
        builder.append(offset, timestamp_ms + offset, key, value)
    return bytes(builder.build())


def read_messages(data):
    """Checks every CRC. A partial message at the end is left out."""
    messages = []
    records = MemoryRecords(bytes(data))
    while records.has_next():
        batch = records.next_batch()
        assert batch.magic < 2
        assert batch.validate_crc()
        messages += [Message(r.offset, r.key, r.value, r.timestamp, r.timestamp_type) for r in batch]
    return messages
