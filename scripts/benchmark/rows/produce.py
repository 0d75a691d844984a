"""Lifelike records from an idempotent producer at acks=all. The first request, which opens the logs, is not timed."""

import itertools
import math
from functools import partial

from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import decode_response
from kbroker_protocol.messages.produce import ProduceRequest
from scripts.benchmark.contenders import Contender
from scripts.benchmark.lifelike import PRODUCE_VERSION, IdempotentLoad, order_batches
from scripts.benchmark.load import KIB, MIB, pump
from scripts.benchmark.row import AtLeast, AtMost, Row, processor_time

# Bounds the disk that a measurement takes, and keeps it within one segment.
MAX_LOG_BYTES = 1000 * MIB


def records_per_second(
    contender: Contender,
    duration_s: float,
    *,
    batch_bytes: int,
    batch_count: int = 24,
    most_items: int = 6,
    codec: Compression = Compression.NONE,
    partition_count: int = 1,
) -> tuple[float, float]:
    """And the broker's microseconds of processor time per request. `batch_count` different batches take turns."""
    batches = order_batches(batch_count, batch_bytes, most_items, codec)
    most_requests = MAX_LOG_BYTES // (partition_count * max(len(batch) for batch, _ in batches))
    replies: list[bytes] = []

    def keep(reply: memoryview) -> None:
        replies.append(reply.tobytes())

    with contender.fresh_topic(partition_count) as (wire, topic):
        load = IdempotentLoad(wire, topic, batches, partition_count)
        frames = load.frames()
        pump(wire.socket, [next(frames)], math.inf, keep)
        used_s = contender.cpu_s()
        elapsed_s = pump(wire.socket, itertools.islice(frames, most_requests), duration_s, keep)
        used_s = contender.cpu_s() - used_s
    offsets = [0] * partition_count
    for reply, record_counts in zip(replies, load.record_counts(), strict=False):
        answers = decode_response(ProduceRequest, PRODUCE_VERSION, reply)[1].responses[0].partition_responses
        assert len(answers) == partition_count, answers
        for answer in answers:
            assert (answer.error_code, answer.base_offset) == (ErrorCode.NONE, offsets[answer.index]), answer
            offsets[answer.index] += record_counts[answer.index]
    return (sum(offsets) - sum(next(load.record_counts()))) / elapsed_s, used_s / (len(replies) - 1) * 1e6


single_records = partial(records_per_second, batch_bytes=0)
usual_batches = partial(records_per_second, batch_bytes=16 * KIB)
large_batches = partial(records_per_second, batch_bytes=900 * KIB, batch_count=2, most_items=350)

_row = partial(Row, unit="records/s", measurement_s=0.5, against_earlier=AtLeast(1), has_pure_side=True)

ROWS = [
    _row(
        name="produce-one",
        title="Produce, one record a request",
        measure=single_records,
        target=AtLeast(3),
        also=[processor_time()],
        # It comes first, so it is the row that warms Kafka up.
        usual_s=65,
    ),
    *(
        _row(
            name=f"produce-16k{codec_suffix}{partitions_suffix}",
            title=f"Produce, 16 KiB batches, {codec_title}, to {partitions_title}",
            measure=partial(usual_batches, codec=codec, partition_count=partition_count),
            target=AtLeast(2),
            also=[processor_time()],
        )
        for partition_count, partitions_suffix, partitions_title in [(1, "", "1 partition"), (12, "-12", "12 at once")]
        for codec, codec_suffix, codec_title in [
            (Compression.NONE, "", "plain"),
            (Compression.LZ4, "-lz4", "lz4"),
            (Compression.ZSTD, "-zstd", "zstd"),
        ]
    ),
    _row(
        name="produce-900k",
        title="Produce, 900 KiB batches of records of about 1,000 bytes",
        measure=large_batches,
        target=AtLeast(1.1),
        also=[processor_time(AtMost(1))],
    ),
]
