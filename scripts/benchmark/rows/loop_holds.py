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

from kbroker_protocol.framing import encode_request
from scripts.benchmark.contenders import Contender, scratch_folder
from scripts.benchmark.row import AtMost, Figure, OwnRow
from scripts.benchmark.rows.large_logs import QUICK_SHARE, TOPIC, send_all
from tests.support.embedded import BrokerThread
from tests.support.loop_holds import append_singles, commits, console_of, turns_of

BATCH_COUNT = 5_000_000
GROUP_COUNT = 100_000
PATIENCE_S = 600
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


@contextmanager
def large_broker(share: float) -> Iterator[BrokerThread]:
    with scratch_folder() as folder, BrokerThread(folder) as broker:
        wire = broker.connect()
        wire.create_topic(TOPIC)
        append_singles(broker, TOPIC, int(BATCH_COUNT * share), broker.clock.wall_ms())
        send_all(wire, (encode_request(request, 8) for request in commits(TOPIC, int(GROUP_COUNT * share))))
        broker.stop()
        next(folder.glob(f"{TOPIC}-0/*.index")).unlink()
        broker.start()
        gc.collect()
        gc.freeze()  # as `kbroker serve` does once it is ready
        try:
            yield broker
        finally:
            gc.unfreeze()


def longest_holds_ms(_: Contender, quick: bool) -> list[tuple[float, float]]:
    collections, holds = Collections(), []
    with large_broker(QUICK_SHARE if quick else 1) as broker, console_of(broker) as console:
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
