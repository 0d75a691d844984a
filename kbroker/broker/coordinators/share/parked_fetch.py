"""A share fetch that waits for records: new ones, ones that come back, or room in a window."""

import asyncio
from collections.abc import Callable, Sequence

from kbroker.broker.coordinators.share.state import SharePartition
from kbroker.broker.runtime.timers import Timers
from kbroker.broker.topics.topic import Partition


def wait_for_change(
    shares: Sequence[SharePartition], is_ready: Callable[[SharePartition], bool], deadline_ms: int, timers: Timers
) -> asyncio.Future[None]:
    """Done when the fetch should look again, though another may get there first. Cancel it to give up."""
    ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    by_partition = {share.partition: share for share in shares}

    def wake() -> None:
        if not ready.done():
            ready.set_result(None)

    def on_change(partition: Partition) -> None:
        if not ready.done() and (partition.is_deleted or is_ready(by_partition[partition])):
            wake()

    def stop_watching(_ready: object) -> None:
        timers.cancel(ready)
        for share in shares:
            share.partition.unwatch(on_change)
            del share.watchers[on_change]

    ready.add_done_callback(stop_watching)
    timers.set(ready, deadline_ms, wake)
    for share in shares:
        share.partition.watch(on_change)
        share.watchers[on_change] = None
    return ready
