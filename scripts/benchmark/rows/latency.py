"""From sending one 100-byte record to receiving it on another connection, whose fetch was already waiting.

Each fetch is sent a millisecond before its record, which gives either broker time to park it. For the processor
time, a record's produce and its fetch count as two requests.
"""

import time
from statistics import quantiles

from kbroker_protocol.batch import read_header
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import decode_response, encode_request
from kbroker_protocol.messages.fetch import FetchRequest
from kbroker_protocol.messages.produce import ProduceRequest
from scripts.benchmark.contenders import Contender
from scripts.benchmark.lifelike import PRODUCE_VERSION
from scripts.benchmark.load import batch_of
from scripts.benchmark.row import AtMost, Figure, Row, processor_time
from scripts.benchmark.rows.fetch import VERSION as FETCH_VERSION
from tests.support.wire import Wire, fetch_request, produce_request

PARKING_S = 0.001


def microseconds_to_consumer(contender: Contender, duration_s: float) -> tuple[float, float, float]:
    delays_us: list[float] = []
    with contender.fresh_topic() as (producer, topic), Wire(contender.server.address) as consumer:
        produce = encode_request(produce_request(topic, batch_of(1, 100), acks=1), PRODUCE_VERSION)
        used_s = contender.cpu_s()
        deadline = time.perf_counter() + duration_s
        while time.perf_counter() < deadline or len(delays_us) < 100:
            offset = len(delays_us)
            fetch = fetch_request(topic, offset, min_bytes=1, max_wait_ms=10_000)
            consumer.socket.sendall(encode_request(fetch, FETCH_VERSION))
            time.sleep(PARKING_S)
            sent = time.perf_counter()
            producer.socket.sendall(produce)
            reply = consumer.read_frame()
            delays_us.append((time.perf_counter() - sent) * 1e6)
            [fetched] = decode_response(FetchRequest, FETCH_VERSION, reply)[1].responses[0].partitions
            assert read_header(fetched.records).base_offset == offset
            [written] = decode_response(ProduceRequest, PRODUCE_VERSION, producer.read_frame())[1].responses
            assert written.partition_responses[0].error_code == ErrorCode.NONE
        used_s = contender.cpu_s() - used_s
    percentiles = quantiles(delays_us, n=100, method="inclusive")
    return percentiles[49], percentiles[98], used_s / (2 * len(delays_us)) * 1e6


ROWS = [
    Row(
        name="latency",
        title="Produce to waiting consumer, median",
        unit="µs",
        measure=microseconds_to_consumer,
        target=AtMost(1),
        also=[
            Figure(
                title="Produce to waiting consumer, 99th percentile",
                unit="µs",
                target=AtMost(1),
                against_earlier=AtMost(1),
            ),
            processor_time(AtMost(1)),
        ],
        against_earlier=AtMost(1),
        has_pure_side=True,
        measurement_s=0.7,
        usual_s=38,
    ),
]
