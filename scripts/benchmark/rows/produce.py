"""Produce with acks=1 to one partition, at three sizes of batch."""

import itertools
from functools import partial

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import decode_response, encode_request
from kbroker_protocol.messages.produce import ProduceRequest
from scripts.benchmark.contenders import Contender
from scripts.benchmark.load import KIB, MIB, batch_of, pump, records_that_fit
from scripts.benchmark.row import AtLeast, Row
from tests.support.wire import produce_request

VERSION = 11
# Bounds the disk that a measurement takes, and keeps it within one segment.
MAX_LOG_BYTES = 1000 * MIB


def requests_per_second(contender: Contender, duration_s: float, batch: bytes, record_count: int) -> float:
    replies: list[bytes] = []
    with contender.fresh_topic() as (wire, topic):
        frame = encode_request(produce_request(topic, batch, acks=1), VERSION)
        frames = itertools.repeat(frame, MAX_LOG_BYTES // len(batch))
        elapsed_s = pump(wire.socket, frames, duration_s, lambda reply: replies.append(reply.tobytes()))
    for index, reply in enumerate(replies):
        [answer] = decode_response(ProduceRequest, VERSION, reply)[1].responses[0].partition_responses
        assert (answer.error_code, answer.base_offset) == (ErrorCode.NONE, index * record_count), answer
    return len(replies) / elapsed_s


def single_records(contender: Contender, duration_s: float) -> float:
    return requests_per_second(contender, duration_s, batch_of(1, 100), 1)


def full_batches(contender: Contender, duration_s: float, *, batch_bytes: int, value_bytes: int) -> float:
    record_count = records_that_fit(batch_bytes, value_bytes)
    batch = batch_of(record_count, value_bytes)
    return requests_per_second(contender, duration_s, batch, record_count) * len(batch) / MIB


ROWS = [
    Row(
        name="produce-one",
        title="Produce, one 100-byte record a request",
        unit="requests/s",
        measure=single_records,
        target=AtLeast(4),
    ),
    Row(
        name="produce-16k",
        title="Produce, 16 KiB batches of 100-byte records",
        unit="MiB/s",
        measure=partial(full_batches, batch_bytes=16 * KIB, value_bytes=100),
        target=AtLeast(1.5),
    ),
    Row(
        name="produce-900k",
        title="Produce, 900 KiB batches of 1,000-byte records",
        unit="MiB/s",
        measure=partial(full_batches, batch_bytes=900 * KIB, value_bytes=1000),
        target=AtLeast(1.1),
    ),
]
