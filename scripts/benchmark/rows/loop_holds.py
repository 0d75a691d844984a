"""The longest that the console, the test controls or an index's rebuild keep the event loop from clients.

The broker runs on a thread of this process, with 5,000,000 batches of one record and 100,000 groups, and has lost its
index. The figure is the most processor time that its thread spends in one turn of the loop, so other work on the
machine does not count. Python's garbage collector does: the second figure is without its pauses.
"""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from kbroker_protocol.framing import encode_request
from kbroker_storage.recovery.survey import CleanStop
from scripts.benchmark.contenders import Contender, scratch_folder
from scripts.benchmark.load import batch_of
from scripts.benchmark.row import AtMost, Figure, OwnRow
from scripts.benchmark.rows.large_logs import QUICK_SHARE, TOPIC, send_all
from tests.support.embedded import BrokerThread
from tests.support.loop_holds import commits, console_of, turns_of
from tests.support.wire import Wire

BATCH_COUNT = 5_000_000
GROUP_COUNT = 100_000
PATIENCE_S = 600
_OFFSET_BYTES = 8
# The first has to wait for the index.
REQUESTS = [
    ("GET", f"/api/topics/{TOPIC}/records", 200),
    ("GET", f"/api/wait/records?topic={TOPIC}&count=1", 200),
    ("GET", "/api/wait/caught-up?group=group-0&timeout_ms=1", 412),
    ("GET", "/api/wait/group?group=absent&timeout_ms=1", 412),
    ("GET", "/metrics", 200),
    ("GET", "/api/groups", 200),
    ("GET", "/api/group?id=group-0", 200),
    ("GET", "/api/topics", 200),
    ("POST", "/api/reset", 200),
]


class Collections:
    """The processor time that the garbage collector has taken, on whichever thread."""

    def __init__(self) -> None:
        self.total_s = 0.0

    def note(self, phase: str, _: object) -> None:
        self.total_s += time.thread_time() * (1 if phase == "stop" else -1)


def repeat_only_batch(folder: Path, count: int) -> None:
    """Leaves the stopped broker's log as that many appends would, less its indexes, and takes far less time."""
    [segment] = folder.glob(f"{TOPIC}-0/*.log")
    after_offset = segment.read_bytes()[_OFFSET_BYTES:]
    with segment.open("wb") as file:
        file.writelines(offset.to_bytes(_OFFSET_BYTES) + after_offset for offset in range(count))
    for index in segment.parent.glob("*index"):
        index.unlink()
    # Or the start would take the log for a crashed one, and rebuild the indexes before the measurement.
    record = folder / "kbroker.clean-stop"
    stops = msgspec.json.decode(record.read_bytes(), type=dict[str, CleanStop])
    stops[segment.parent.name] = CleanStop(count, 0, segment.stat().st_size, has_producers=False)
    record.write_bytes(msgspec.json.encode(stops))


@contextmanager
def large_broker(contender: Contender, share: float) -> Iterator[BrokerThread]:
    with scratch_folder() as folder:
        # A process fills the folder faster than a thread that shares this one's interpreter lock.
        with contender.build(folder) as filler, Wire(filler.address) as wire:
            wire.create_topic(TOPIC)
            assert wire.produce(TOPIC, batch_of(1, 6)).base_offset == 0
            send_all(wire, (encode_request(request, 8) for request in commits(TOPIC, int(GROUP_COUNT * share))))
            assert filler.stop() == 0
        repeat_only_batch(folder, int(BATCH_COUNT * share))
        with BrokerThread(folder) as broker:
            assert broker.server.cluster.topics.get(TOPIC).partitions[0].log.log_end_offset == int(BATCH_COUNT * share)
            assert not list(folder.glob(f"{TOPIC}-0/*.index")), "the start has rebuilt the index already"
            gc.collect()
            gc.freeze()  # as `kbroker serve` does once it is ready
            try:
                yield broker
            finally:
                gc.unfreeze()


def longest_holds_ms(contender: Contender, quick: bool) -> list[tuple[float, float]]:
    collections, holds = Collections(), []
    with large_broker(contender, QUICK_SHARE if quick else 1) as broker, console_of(broker) as console:
        console.patience_s = PATIENCE_S
        gc.callbacks.append(collections.note)
        try:
            for method, path, status in REQUESTS:
                with (
                    turns_of(broker, time.thread_time) as whole,
                    turns_of(broker, lambda: time.thread_time() - collections.total_s) as own,
                ):
                    assert console.send(method, path)[0] == status, path
                holds.append((whole[0] * 1000, own[0] * 1000))
                print(f"{method} {path}: {holds[-1][0]:.1f} ms, {holds[-1][1]:.1f} ms", file=sys.stderr)
        finally:
            gc.callbacks.remove(collections.note)
    return [(max(whole for whole, _ in holds), max(own for _, own in holds))]


ROWS = [
    OwnRow(
        name="loop-hold",
        title="Longest hold of the loop, with 5,000,000 batches and 100,000 groups",
        unit="ms",
        measure=longest_holds_ms,
        target=AtMost(50),
        also=[Figure(title="The same without the garbage collector's pauses", unit="ms", target=AtMost(50))],
    )
]
