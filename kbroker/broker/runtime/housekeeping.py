"""Periodic work, such as retention and expiry. A job never runs twice at once."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from kbroker.broker.runtime.timers import Timers
from kbroker.clock import Clock

Job = Callable[[], Awaitable[None] | None]
"""Does whatever is due. A long one is a coroutine that gives way to requests, and that a stop cancels."""


class Housekeeping:
    def __init__(self, clock: Clock, timers: Timers) -> None:
        self._clock = clock
        self._timers = timers
        self._intervals_ms: dict[Job, int] = {}
        self._running: dict[Job, asyncio.Task[None]] = {}
        self._children: list[Housekeeping] = []
        self._is_closed = False

    def child(self) -> "Housekeeping":
        """For jobs that can be closed together. In `run_all` they come after this one's."""
        self._children = [
            *(each for each in self._children if not each._is_closed),
            Housekeeping(self._clock, self._timers),
        ]
        return self._children[-1]

    def every(self, interval_ms: int, job: Job) -> None:
        """The interval counts from now, and then from the end of each run."""
        if not self._is_closed:
            self._intervals_ms[job] = interval_ms
            self._schedule(job)

    def start_now(self, job: Job) -> None:
        """Brings a job's next run forward, unless it is running."""
        if job in self._intervals_ms:
            self._start(job)

    async def run_all(self) -> None:
        """Runs each job in turn, without waiting for its time. On return, nothing that was due is left undone."""
        for job in list(self._intervals_ms):
            if earlier_run := self._running.get(job):  # it may have looked before the work fell due
                await asyncio.wait([earlier_run])
            await asyncio.wait([self._start(job)])
        for child in self._children:
            await child.run_all()

    def stop(self) -> None:
        self._is_closed = True
        for job in self._intervals_ms:
            self._timers.cancel(job)
        self._intervals_ms = {}
        for task in self._running.values():
            task.cancel()

    async def close(self) -> None:
        self.stop()
        if self._running:
            await asyncio.wait(self._running.values())

    def _schedule(self, job: Job) -> None:
        if job in self._intervals_ms:
            self._timers.set(job, self._clock.monotonic_ms() + self._intervals_ms[job], partial(self._start, job))

    def _start(self, job: Job) -> asyncio.Task[None]:
        if job not in self._running:
            self._running[job] = asyncio.create_task(self._run(job))
        return self._running[job]

    async def _run(self, job: Job) -> None:
        try:
            if job in self._intervals_ms and (work := job()) is not None:
                await work
        except Exception as bug:
            asyncio.get_running_loop().call_exception_handler({"message": "housekeeping failed", "exception": bug})
        finally:
            del self._running[job]
            self._schedule(job)
