"""What a great deal of data costs: the delay that compaction adds, and the time to start again.

Compaction: a topic is filled with one segment of 1 GiB, in batches of sixteen 1 KiB records whose keys are drawn from
half a million, so that most batches are rebuilt. The broker is restarted with its cleaner on. One connection then
produces single records to that same partition, one at a time, until the compaction has ended. The figure is the
slowest round trip.

Restarts: from starting the process to its reply to ApiVersions, after a clean stop, divided by the same for a folder
that has never held a topic. One row has 5 GiB in a topic, and the other has had a million offsets committed,
ten partitions to a request.
"""

import itertools
import random
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import encode_request
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker_protocol.records import Record, build_batch
from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.recovery.progress import PROGRESS_NAME, read_progress
from scripts.benchmark.contenders import LATEST_TIMESTAMP, Contender, scratch_folder
from scripts.benchmark.load import KIB, MIB, batch_of, pump
from scripts.benchmark.row import AtMost, OwnRow
from tests.support.processes import ServerProcess, answers
from tests.support.waiting import wait_until
from tests.support.wire import Wire, produce_request

GIB = 1024 * MIB
TOPIC = "large"
RECORDS_PER_BATCH = 16
PARTITION_COUNT = 10
QUICK_SHARE = 1 / 32
PATIENCE_S = 600


def send_all(wire: Wire, frames: Iterable[bytes]) -> None:
    pump(wire.socket, frames, PATIENCE_S, lambda _: None)


def produce_all(wire: Wire, batches: Iterable[bytes], record_count: int) -> None:
    send_all(wire, (encode_request(produce_request(TOPIC, batch, acks=1), 11) for batch in batches))
    assert wire.list_offset(TOPIC, LATEST_TIMESTAMP).offset == record_count


def keyed_batches(record_count: int, key_count: int) -> Iterator[bytes]:
    generator = random.Random(0)
    value, now_ms = generator.randbytes(KIB), time.time_ns() // 1_000_000
    while True:
        keys = (b"key-%d" % generator.randrange(key_count) for _ in range(record_count))
        yield bytes(build_batch(Record(key, value, timestamp_ms=now_ms) for key in keys))


def slowest_produce_during_compaction(contender: Contender, quick: bool) -> list[float]:
    segment_bytes = int(GIB * (QUICK_SHARE if quick else 1))
    record_count = segment_bytes // KIB
    with scratch_folder() as folder:
        server = contender.build(folder)
        server.settings["log.cleaner.enable"] = "false"
        with server, Wire(server.address) as wire:
            wire.create_topic(TOPIC, configs={"cleanup.policy": "compact", "segment.bytes": segment_bytes})
            batches = keyed_batches(RECORDS_PER_BATCH, record_count // 2)
            produce_all(wire, itertools.islice(batches, record_count // RECORDS_PER_BATCH), record_count)
            server.stop()
        server.settings |= {"log.cleaner.enable": "true", "log.cleaner.backoff.ms": 1000}
        with server, Wire(server.address) as wire:
            partition = folder / f"{TOPIC}-0"
            slowest_ms = slowest_produce_ms(wire, partial(is_compacted, partition))
            assert min(partition.glob("*.log")).stat().st_size < segment_bytes / 2
    return [slowest_ms]


def is_compacted(partition: Path) -> bool:
    return (partition / PROGRESS_NAME).exists() and read_progress(FileSystem(), str(partition)).cleaner_offset > 0


def slowest_produce_ms(wire: Wire, is_done: Callable[[], bool]) -> float:
    batch = next(keyed_batches(1, 1))
    delays_s = []
    deadline = time.perf_counter() + PATIENCE_S
    while not is_done():
        started = time.perf_counter()
        assert started < deadline, "compaction did not finish"
        assert wire.produce(TOPIC, batch, acks=1).error_code == ErrorCode.NONE
        delays_s.append(time.perf_counter() - started)
    # The first one, which comes before compaction, loads the broker's code.
    return max(delays_s[1:]) * 1000


def fill_with_records(wire: Wire, share: float) -> None:
    batch_count = int(5 * GIB * share) // (1000 * KIB) + 1
    produce_all(wire, itertools.repeat(batch_of(100, 10 * KIB), batch_count), 100 * batch_count)


def fill_with_commits(wire: Wire, share: float) -> None:
    def commit(offset: int) -> bytes:
        partitions = [OffsetCommitRequestPartition(index, offset) for index in range(PARTITION_COUNT)]
        topic = OffsetCommitRequestTopic(TOPIC, partitions=partitions)
        return encode_request(OffsetCommitRequest(f"group-{offset % 10}", topics=[topic]), 8)

    last = int(1_000_000 * share) // PARTITION_COUNT
    send_all(wire, map(commit, range(1, last + 1)))
    assert wire.call(OffsetFetchRequest(f"group-{last % 10}", None), 7).topics[0].partitions[0].committed_offset == last


def restart_ratios(contender: Contender, quick: bool, *, fill: Callable[[Wire, float], None]) -> list[float]:
    with scratch_folder() as full_folder, scratch_folder() as empty_folder:
        full, empty = contender.build(full_folder), contender.build(empty_folder)
        with full, Wire(full.address) as wire:
            wire.create_topic(TOPIC, PARTITION_COUNT)
            fill(wire, QUICK_SHARE if quick else 1)
            full.stop()
        empty.start().stop()
        ratios = []
        for order in [(full, empty), (empty, full)] * (1 if quick else 5):
            times_ms = {server: restart_ms(server) for server in order}
            ratios.append(times_ms[full] / times_ms[empty])
        return ratios


def restart_ms(server: ServerProcess) -> float:
    started = time.perf_counter()
    server.launch()
    try:
        wait_until(lambda: answers(server.port), "a first answer", interval_s=0.001)
        return (time.perf_counter() - started) * 1000
    finally:
        server.stop()


ROWS = [
    OwnRow(
        name="compaction",
        title="Slowest produce while 1 GiB is compacted",
        unit="ms",
        measure=slowest_produce_during_compaction,
        target=AtMost(50),
    ),
    OwnRow(
        name="restart",
        title="Clean restart over 5 GiB, against an empty one",
        unit="",
        measure=partial(restart_ratios, fill=fill_with_records),
        target=AtMost(2),
    ),
    OwnRow(
        name="restart-commits",
        title="Clean restart after a million committed offsets, against an empty one",
        unit="",
        measure=partial(restart_ratios, fill=fill_with_commits),
        target=AtMost(2),
    ),
]
