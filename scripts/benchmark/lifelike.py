"""Records as applications send them: a key, a JSON value of differing length, a header, and a time of their own."""

import functools
import itertools
import json
import random
import struct
import time
from collections.abc import Iterator

from kbroker_protocol.batch import CHECKSUMMED_FROM, HEADER_BYTES, crc32c_function
from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import encode_request
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from kbroker_protocol.messages.produce import PartitionProduceData
from kbroker_protocol.records import Record, build_batch
from tests.support.waiting import wait_until
from tests.support.wire import Wire, produce_request

PRODUCE_VERSION = 11
_STATES = ["new", "paid", "packed", "shipped", "delivered", "returned"]
_CHECKSUM = struct.Struct(">I")
# The id, the epoch and the base sequence, which only the record count follows in a batch's header.
_PRODUCER = struct.Struct(">qhi")
_PRODUCER_POSITION = HEADER_BYTES - 4 - _PRODUCER.size


def orders(most_items: int = 6) -> Iterator[Record]:
    """The same ones every time. With the usual number of items, one takes about 110 bytes in a batch."""
    dice = random.Random(0)
    timestamp_ms = time.time_ns() // 1_000_000 - 60_000
    while True:
        items = [dice.randrange(10 ** dice.randint(2, 6)) for _ in range(dice.randint(1, most_items))]
        order = {"id": dice.randrange(10**7), "state": dice.choice(_STATES), "items": items}
        timestamp_ms += dice.randrange(3)
        yield Record(
            key=b"customer-%d" % dice.randrange(10 ** dice.randint(2, 6)),
            value=json.dumps(order, separators=(",", ":")).encode(),
            headers=[("trace-id", dice.randbytes(8).hex().encode())],
            timestamp_ms=timestamp_ms,
        )


@functools.cache
def order_batches(count: int, batch_bytes: int, most_items: int, codec: Compression) -> list[tuple[bytes, int]]:
    """Each with its number of records: at least one, and as many as fill about `batch_bytes` before compression."""
    source, batches = orders(most_items), []
    for _ in range(count):
        records: list[Record] = []
        size_bytes = HEADER_BYTES
        while not records or size_bytes < batch_bytes:
            records.append(next(source))
            # Within a batch, its offset and its time take about one byte more than they do alone.
            size_bytes += len(build_batch(records[-1:])) - HEADER_BYTES + 1
        batches.append((bytes(build_batch(records, compression=codec)), len(records)))
    return batches


class IdempotentLoad:
    """Requests at acks=all, each with one batch for every partition, as a busy producer's have.

    They are encoded beforehand. Only the sequence numbers and the checksums are filled in as they are sent.
    """

    def __init__(self, wire: Wire, topic: str, batches: list[tuple[bytes, int]], partition_count: int) -> None:
        self._producer = wait_until(lambda: _new_producer(wire), "a producer id")
        self._requests = []
        for start in range(0, len(batches), partition_count):
            own = batches[start : start + partition_count]
            request = produce_request(topic, b"")
            request.topic_data[0].partition_data = [PartitionProduceData(n, batch) for n, (batch, _) in enumerate(own)]
            frame = bytearray(encode_request(request, PRODUCE_VERSION))
            views = [memoryview(frame)[frame.index(batch) :][: len(batch)] for batch, _ in own]
            places = [(n, view, view[CHECKSUMMED_FROM:], own[n][1]) for n, view in enumerate(views)]
            self._requests.append((frame, places))
        self._partition_count = partition_count

    def frames(self) -> Iterator[bytearray]:
        """Each is valid until the next is taken."""
        crc32c, sequences = crc32c_function(), [0] * self._partition_count
        producer_id, epoch = self._producer.producer_id, self._producer.producer_epoch
        for frame, places in itertools.cycle(self._requests):
            for partition, batch, checksummed, record_count in places:
                _PRODUCER.pack_into(batch, _PRODUCER_POSITION, producer_id, epoch, sequences[partition])
                _CHECKSUM.pack_into(batch, CHECKSUMMED_FROM - _CHECKSUM.size, crc32c(checksummed))
                sequences[partition] += record_count
            yield frame

    def record_counts(self) -> Iterator[list[int]]:
        """For each of the frames, by partition."""
        return itertools.cycle([[count for *_, count in places] for _, places in self._requests])


def _new_producer(wire: Wire) -> InitProducerIdResponse | None:
    response: InitProducerIdResponse = wire.call(InitProducerIdRequest(None), 4)
    return response if response.error_code == ErrorCode.NONE else None
