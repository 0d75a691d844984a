"""Batches as descriptions, which print well and can be built with either broker's producer ids."""

from enum import Enum

import msgspec

from kbroker_protocol.batch import CONTROL_FLAG, HEADER_BYTES, LOG_APPEND_TIME_FLAG, read_header, write_header
from kbroker_protocol.compression import Compression
from kbroker_protocol.records import Record, build_batch


def _with_header(**fields):
    def change(batch):
        write_header(batch, msgspec.structs.replace(read_header(batch), **fields))
        return batch

    return change


def _with_attribute(bits):
    return lambda batch: _with_header(attributes=read_header(batch).attributes | bits)(batch)


_FLAWS = {
    "EMPTY": lambda batch: b"",
    "CUT_IN_THE_HEADER": lambda batch: batch[: HEADER_BYTES // 2],
    "CUT_IN_THE_RECORDS": lambda batch: batch[:-1],
    "TWICE": lambda batch: batch * 2,
    "TRAILING_BYTES": lambda batch: batch + batch[:20],
    "CHECKSUM": lambda batch: batch[:-1] + bytes([batch[-1] ^ 1]),
    "BASE_OFFSET": _with_header(base_offset=7),
    "LEADER_EPOCH": _with_header(leader_epoch=7),
    "LAST_OFFSET_DELTA": _with_header(last_offset_delta=7),
    "NO_RECORDS": _with_header(record_count=0, last_offset_delta=-1),
    "MAX_TIMESTAMP": _with_header(max_timestamp_ms=7),
    "CONTROL": _with_attribute(CONTROL_FLAG),
    "LOG_APPEND_TIME": _with_attribute(LOG_APPEND_TIME_FLAG),
}
Flaw = Enum("Flaw", list(_FLAWS))


class Batch(msgspec.Struct):
    timestamps_ms: list[int]
    key: bytes | None = b"key"
    value_bytes: int = 5
    compression: Compression = Compression.NONE
    producer_id: int = -1
    producer_epoch: int = -1
    base_sequence: int = -1
    transactional: bool = False
    flaw: Flaw | None = None

    def build(self):
        batch = build_batch(
            [Record(self.key, b"v" * self.value_bytes, [("header", None)], stamp) for stamp in self.timestamps_ms],
            compression=self.compression,
            producer_id=self.producer_id,
            producer_epoch=self.producer_epoch,
            base_sequence=self.base_sequence,
            transactional=self.transactional,
        )
        return _FLAWS[self.flaw.name](batch) if self.flaw else batch
