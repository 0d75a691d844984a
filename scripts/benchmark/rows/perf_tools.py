"""Kafka's own ProducerPerformance, then its ConsumerPerformance over what that wrote: 100-byte records, 12 partitions.

The clients have their default settings, but for the codec. The figures are those that the tools print; the consumer's
is the one that leaves out joining the group. One JVM runs the tools for both brokers, since a new one would spend most
of a measurement compiling the client.
"""

import functools
import re
import subprocess
from functools import partial
from pathlib import Path

from scripts.benchmark.contenders import LATEST_TIMESTAMP, Contender
from scripts.benchmark.row import AtLeast, Figure, Row
from tests.support.java import kafka_jars

PARTITION_COUNT = 12
RECORDS_FOR_A_SECOND = 500_000


@functools.cache
def jvm() -> subprocess.Popen[str]:
    """It ends with its input, when the benchmark does."""
    source = Path(__file__).parents[1] / "PerfTools.java"
    options = ["-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-Duser.language=en"]
    command = ["java", *options, "-cp", f"{kafka_jars()}/*", str(source)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_tool(command: str) -> list[str]:
    print(command, file=jvm().stdin, flush=True)
    lines = []
    for line in jvm().stdout or []:
        if line == "done\n":
            return lines
        lines.append(line.strip())
    jvm.cache_clear()
    raise ChildProcessError(f"{command} ended its JVM: {lines}")


def records_per_second(contender: Contender, duration_s: float, *, codec: str) -> tuple[float, float]:
    count, settings = int(RECORDS_FOR_A_SECOND * duration_s), f"--command-property compression.type={codec}"
    with contender.fresh_topic(PARTITION_COUNT) as (wire, topic):
        common = f"--bootstrap-server {contender.server.address} --topic {topic} --num-records {count}"
        *_, summary = run_tool(f"ProducerPerformance {common} --record-size 100 --throughput -1 {settings}")
        produced = re.match(rf"{count} records sent, ([\d.]+) records/sec", summary)
        assert produced, summary
        assert sum(wire.list_offset(topic, LATEST_TIMESTAMP, index).offset for index in range(PARTITION_COUNT)) == count
        headings, *_, values = run_tool(f"ConsumerPerformance {common} --group {topic}")
        consumed = dict(zip(headings.split(", "), values.split(", "), strict=True))
        assert int(consumed["data.consumed.in.nMsg"]) == count, consumed
    return float(produced[1]), float(consumed["fetch.nMsg.sec"])


ROWS = [
    Row(
        name=f"perf-{name}",
        title=f"`ProducerPerformance`, {name}",
        unit="records/s",
        measure=partial(records_per_second, codec=codec),
        target=AtLeast(1),
        also=[Figure(title=f"`ConsumerPerformance`, {name}", unit="records/s", target=AtLeast(1))],
        usual_s=40,
    )
    for name, codec in [("plain", "none"), ("lz4", "lz4")]
]
