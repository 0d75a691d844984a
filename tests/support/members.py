"""Group members that keep polling in the background, as an application's would, while a test watches."""

import contextlib
import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor

from tests.support.waiting import PATIENCE_S, wait_until


class Member:
    """`records` is all that it has received, and `rebalances` all that its rebalance listener was told."""

    def __init__(self, client, topic, group, settings=None):
        settings = {"group.id": group} | (settings or {})
        # Heartbeats are how a member learns of a rebalance. In the other protocols the broker sets their pace.
        quick = {} if "group.protocol" in settings else {"heartbeat.interval.ms": 100}
        self._consumer = client.consumer(topic, quick | settings)
        self._consumer.subscribe()
        self.records = []
        self.rebalances = []
        self._commits = queue.SimpleQueue()
        self._stopping = threading.Event()
        executor = ThreadPoolExecutor(1)
        self._polling = executor.submit(self._poll_until_stopped)
        executor.shutdown(wait=False)
        client.cleanup.callback(self.close)

    @property
    def partitions(self):
        """What it owns now, or None until it has been through a rebalance."""
        self._raise_if_failed()
        owned = None
        for kind, partitions in list(self.rebalances):
            if kind == "assigned":
                owned = (owned or set()) | set(partitions)
            elif owned:
                owned -= set(partitions)
        return owned

    @property
    def values(self):
        self._raise_if_failed()
        return [record.value for record in self.records]

    def commit(self):
        self._commits.put(done := Future())
        wait_until(lambda: self._raise_if_failed() or done.done(), "a commit")

    def close(self):
        self._stopping.set()
        with contextlib.suppress(ConnectionError):  # Its driver was killed on purpose.
            self._polling.result(PATIENCE_S)
        self._consumer.close()

    def _raise_if_failed(self):
        if self._polling.done():
            self._polling.result()

    def _poll_until_stopped(self):
        while not self._stopping.is_set():
            polled = self._consumer.poll()
            self.rebalances += polled.rebalances
            self.records += polled.records
            if not self._commits.empty():
                self._consumer.commit()
                self._commits.get().set_result(None)


def wait_for_split(members, sizes):
    """Waits until the members own every partition once, in shares of these sizes, and returns the shares in order."""

    def shares():
        owned = [member.partitions for member in members]
        if None in owned or sorted(map(len, owned)) != sorted(sizes):
            return None
        return sorted(map(sorted, owned)) if set().union(*owned) == set(range(sum(sizes))) else None

    return wait_until(shares, lambda: f"a split of {sizes}, and saw {[member.partitions for member in members]}")
