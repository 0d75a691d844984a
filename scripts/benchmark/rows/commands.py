"""The command line, as a process of its own.

`topics-list` is the wall time of each broker's own tool listing its one topic: `kbroker topics list`, and Kafka's
`TopicCommand --list` on a JVM with default options.

`consume-memory` is the peak resident memory of `kbroker consume --json` over a topic of 1 GiB, divided by its peak over
the first sixteenth of that topic, which is taken both before and after. Records are 4 KiB, in batches of 64; the output
goes to a pipe and is counted.
"""

import itertools
import math
import subprocess
import sys
import time
from functools import partial

from kbroker_protocol.framing import encode_request
from kbroker_protocol.records import Record, build_batch
from scripts.benchmark.contenders import Contender
from scripts.benchmark.lifelike import PRODUCE_VERSION
from scripts.benchmark.load import KIB, MIB, pump
from scripts.benchmark.row import AtMost, OwnRow, Row
from tests.support.processes import APACHE_KAFKA_SCRIPT, ApacheKafka
from tests.support.wire import produce_request

KBROKER = [sys.executable, "-m", "kbroker"]
RECORD_BYTES = 4 * KIB
RECORDS_PER_BATCH = 64
# A child's peak starts at the size of its parent, so the parent is a bare interpreter and not the benchmark.
PEAK_OF_COMMAND = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def milliseconds_to_list_topics(contender: Contender, _duration_s: float) -> float:
    is_kafka = isinstance(contender.server, ApacheKafka)
    tool = [str(APACHE_KAFKA_SCRIPT), "run", "org.apache.kafka.tools.TopicCommand", "--list"]
    command = [*(tool if is_kafka else [*KBROKER, "topics", "list"]), "--bootstrap-server", contender.server.address]
    with contender.fresh_topic() as (_, topic):
        started = time.perf_counter()
        listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        elapsed_s = time.perf_counter() - started
    assert topic in listed, listed
    return elapsed_s * 1000


def growth_of_peak_memory(contender: Contender, quick: bool) -> list[float]:
    record_count = (64 if quick else 1024) * MIB // RECORD_BYTES
    record = Record(value=b"v" * RECORD_BYTES, timestamp_ms=time.time_ns() // 1_000_000)
    batch = build_batch([record] * RECORDS_PER_BATCH)
    with contender.fresh_topic() as (wire, topic):
        produce = encode_request(produce_request(topic, batch, acks=1), PRODUCE_VERSION)
        pump(wire.socket, itertools.repeat(produce, record_count // RECORDS_PER_BATCH), math.inf, lambda _: None)
        counts = (record_count // 16, record_count, record_count // 16)
        before, whole, after = (_peak_of_consume(contender.server.address, topic, count) for count in counts)
    return [whole / before, whole / after]


def _peak_of_consume(address: str, topic: str, count: int) -> int:
    consume = [*KBROKER, "consume", topic, "--json", "--count", str(count), "-b", address]
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", PEAK_OF_COMMAND, *consume], stdout=pipe, stderr=pipe) as process:
        assert process.stdout
        assert process.stderr
        line_count = sum(chunk.count(b"\n") for chunk in iter(partial(process.stdout.read, MIB), b""))
        peak = process.stderr.read()
    assert (process.returncode, line_count) == (0, count), peak
    return int(peak)


ROWS = [
    Row(
        name="topics-list",
        title="Listing topics from the command line",
        unit="ms",
        measure=milliseconds_to_list_topics,
        target=AtMost(0.2),
        warms_kafka=False,
        usual_s=14,
    ),
    OwnRow(
        name="consume-memory",
        title="Peak memory of `kbroker consume` over 1 GiB / over 64 MiB",
        unit="",
        measure=growth_of_peak_memory,
        target=AtMost(1.1),
    ),
]
