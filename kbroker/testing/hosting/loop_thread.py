"""An event loop on a thread of its own, which leaves the process's signals and loop policy alone."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from kbroker.system import new_event_loop

ResultT = TypeVar("ResultT")


class LoopThread:
    def __init__(self) -> None:
        self._loop = new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="kbroker", daemon=True)
        self._thread.pydev_do_not_trace = True  # type: ignore[attr-defined]  # or PyCharm and VS Code pause it too
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, ResultT]) -> Future[ResultT]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def call(self, function: Callable[[], ResultT]) -> ResultT:
        async def work() -> ResultT:
            return function()

        return self.submit(work()).result()

    def close(self) -> None:
        self.submit(self._loop.shutdown_default_executor()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._join()
        self._loop.close()

    def _join(self) -> None:
        self._thread.join()
