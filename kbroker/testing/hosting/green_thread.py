"""The broker's thread, in a process where gevent or eventlet has patched threads or sockets.

It must still be a real thread, or a client that blocks in C, such as confluent-kafka, would stop the broker too. The
broker's worker threads become greenlets on that thread, so its loop gives them a turn every millisecond. A patched lock
cannot be relied on to wake another real thread, so callers poll too.
"""

import _thread
import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from types import ModuleType
from typing import Any, TypeVar

from kbroker.system import new_event_loop
from kbroker.testing.hosting.loop_thread import LoopThread

ResultT = TypeVar("ResultT")
Sleep = Callable[[float], object]

_POLL_S = 0.001


class _PolledFuture(Future[ResultT]):
    def __init__(self, sleep: Sleep) -> None:
        super().__init__()
        self._sleep = sleep
        self._condition = threading.Condition(_thread.RLock())  # type: ignore[attr-defined, unused-ignore]

    def result(self, timeout: float | None = None) -> ResultT:
        while not self.done():
            self._sleep(_POLL_S)
        return super().result()


class GreenLoopThread(LoopThread):
    def __init__(
        self, start_real_thread: Callable[[Callable[[], None], tuple[()]], object], library: ModuleType
    ) -> None:
        self._library = library
        self._sleep: Sleep = library.sleep
        self._sleep(0)  # gevent deadlocks if two threads make their first hubs at once
        self._loop = new_event_loop()
        self._ended: Future[None] = _PolledFuture(self._sleep)
        self._loop.call_soon(self._give_turn)
        start_real_thread(self._run, ())

    def submit(self, work: Coroutine[Any, Any, ResultT]) -> Future[ResultT]:
        future: Future[ResultT] = _PolledFuture(self._sleep)

        def finish(task: asyncio.Task[ResultT]) -> None:
            error = CancelledError() if task.cancelled() else task.exception()
            if future.set_running_or_notify_cancel():
                if error:
                    future.set_exception(error)
                else:
                    future.set_result(task.result())

        def begin() -> None:
            task = self._loop.create_task(work)
            task.add_done_callback(finish)
            future.add_done_callback(lambda _: future.cancelled() and self._loop.call_soon_threadsafe(task.cancel))

        self._loop.call_soon_threadsafe(begin)
        return future

    def _run(self) -> None:
        try:
            self._loop.run_forever()
            self._sleep(_POLL_S)  # for the workers to end, and for gevent to close what it has put off closing
            # The hub would outlive the thread, with its descriptors.
            if self._library.__name__ == "gevent":
                self._library.get_hub().destroy()
            else:
                self._library.hubs.get_hub().abort(wait=True)
        finally:
            self._ended.set_result(None)

    def _give_turn(self) -> None:
        self._sleep(0)
        self._loop.call_later(_POLL_S, self._give_turn)

    def _join(self) -> None:
        self._ended.result()
