"""Waiting for the disk on many threads at once: syncs that wait at the same time share its flushes."""

from collections.abc import Callable, Collection, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

ItemT = TypeVar("ItemT", bound=Hashable)

_THREADS = 32


def run_on_threads(work: Callable[[ItemT], None], items: Collection[ItemT], *, few: int) -> dict[ItemT, OSError]:
    """Returns how each item failed, if it did. A `few` are not worth the threads."""
    failures = {}

    def run(share: list[ItemT]) -> None:
        for item in share:
            try:
                work(item)
            except OSError as error:
                failures[item] = error

    listed = list(items)
    if len(listed) <= few:
        run(listed)
    else:
        with ThreadPoolExecutor(_THREADS, thread_name_prefix="kbroker-disk") as threads:
            list(threads.map(run, (listed[first::_THREADS] for first in range(_THREADS))))
    return failures
