"""Fetch from a partition that is in the page cache, from start to end and round again."""

import itertools
import math

from kbroker_protocol.batch import read_header
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import decode_response, encode_request
from kbroker_protocol.messages.fetch import FetchRequest
from scripts.benchmark.contenders import Contender
from scripts.benchmark.lifelike import PRODUCE_VERSION
from scripts.benchmark.load import KIB, MIB, batch_of, pump, records_that_fit
from scripts.benchmark.row import AtLeast, AtMost, Row, processor_time
from tests.support.wire import fetch_request, produce_request

VERSION = 12
BATCHES_PER_FETCH = 64
FETCHES_PER_PASS = 64


def mebibytes_per_second(contender: Contender, duration_s: float) -> tuple[float, float]:
    record_count = records_that_fit(16 * KIB, 1000)
    batch = batch_of(record_count, 1000)
    # A whole number of batches, so that both brokers send the same bytes and none is sent twice.
    fetch_bytes = BATCHES_PER_FETCH * len(batch)
    offsets = [index * BATCHES_PER_FETCH * record_count for index in range(FETCHES_PER_PASS)]
    fetched = 0

    def check(reply: memoryview) -> None:
        nonlocal fetched
        [answer] = decode_response(FetchRequest, VERSION, reply)[1].responses[0].partitions
        assert answer.error_code == ErrorCode.NONE, ErrorCode(answer.error_code)
        assert isinstance(answer.records, memoryview)
        assert len(answer.records) == fetch_bytes
        assert read_header(answer.records).base_offset == offsets[fetched % len(offsets)]
        fetched += 1

    with contender.fresh_topic() as (wire, topic):
        produce = encode_request(produce_request(topic, batch, acks=1), PRODUCE_VERSION)
        # A refused batch would leave the log short, which `check` catches.
        pump(wire.socket, itertools.repeat(produce, BATCHES_PER_FETCH * FETCHES_PER_PASS), math.inf, lambda _: None)
        requests = [fetch_request(topic, offset, partition_max_bytes=fetch_bytes, min_bytes=1) for offset in offsets]
        frames = [encode_request(request, VERSION) for request in requests]
        used_s = contender.cpu_s()
        elapsed_s = pump(wire.socket, itertools.cycle(frames), duration_s, check)
        used_s = contender.cpu_s() - used_s
    return fetched * fetch_bytes / MIB / elapsed_s, used_s / fetched * 1e6


ROWS = [
    Row(
        name="fetch",
        title="Fetch, 1 MiB at a time",
        unit="MiB/s",
        measure=mebibytes_per_second,
        target=AtLeast(1.3),
        against_earlier=AtLeast(1),
        also=[processor_time(AtMost(1))],
        has_pure_side=True,
        measurement_s=0.5,
        usual_s=40,
    ),
]
