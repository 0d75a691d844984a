"""The control batch that ends a transaction in a partition. It takes one offset, and consumers never return it."""

import struct
from typing import NamedTuple

from kbroker_protocol.batch import Buffer
from kbroker_protocol.records import Record, build_batch, read_records

_VERSION = 0
# Each after a version: the type of control record, and the coordinator's epoch.
_KEY = struct.Struct(">hh")
_VALUE = struct.Struct(">hi")
_ABORT, _COMMIT = 0, 1


class Marker(NamedTuple):
    committed: bool
    coordinator_epoch: int


def build_marker(producer_id: int, producer_epoch: int, marker: Marker, timestamp_ms: int) -> bytearray:
    key = _KEY.pack(_VERSION, _COMMIT if marker.committed else _ABORT)
    record = Record(key, _VALUE.pack(_VERSION, marker.coordinator_epoch), timestamp_ms=timestamp_ms)
    return build_batch(
        [record], producer_id=producer_id, producer_epoch=producer_epoch, transactional=True, control=True
    )


def read_marker(batch: Buffer) -> Marker:
    record = next(read_records(batch))
    _, kind = _KEY.unpack_from(record.key or b"")
    _, coordinator_epoch = _VALUE.unpack_from(record.value or b"")
    return Marker(kind == _COMMIT, coordinator_epoch)
