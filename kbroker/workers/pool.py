"""The worker threads. `lock` guards the scheduler, and is never held while the user's code runs."""

import inspect
import itertools
import logging
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from kbroker.workers.partition_queue import Job
from kbroker.workers.scheduler import Scheduler

log = logging.getLogger("kbroker.workers")

Handler = Callable[[Any], object]
ErrorHandler = Callable[[Any, Exception], object]


class HandlerError(Exception):
    """`record` could not be handled, and is not committed. `__cause__` is what was raised."""

    def __init__(self, message: str, record: Any = None) -> None:
        super().__init__(message)
        self.record = record


def now_ms() -> float:
    return time.monotonic() * 1000


class Pool:
    def __init__(self, scheduler: Scheduler, handler: Handler, on_error: ErrorHandler | None, size: int) -> None:
        self.scheduler = scheduler
        self.lock = threading.RLock()
        self.has_work = threading.Condition(self.lock)
        self.try_ended = threading.Condition(self.lock)
        self.is_stopping = False
        self.failure: BaseException | None = None
        """The first reason, other than a request, for which it stopped."""
        self._handler = handler
        self._on_error = on_error
        self._size = size
        self._is_started = False
        self._threads: set[threading.Thread] = set()
        self._thread_numbers = itertools.count(1)
        # Unlike an Event, this may be used by a signal handler that has interrupted its reader.
        self._news: SimpleQueue[None] = SimpleQueue()

    @property
    def is_current_thread_a_worker(self) -> bool:
        return threading.current_thread() in self._threads

    def start(self) -> None:
        self._is_started = True
        self.resize(self._size)

    def resize(self, size: int) -> None:
        with self.lock:
            self._size = size
            while self._is_started and not self.is_stopping and len(self._threads) < size:
                # A daemon, so that a handler that never returns cannot keep the process from ending.
                name = f"kbroker-worker-{next(self._thread_numbers)}"
                thread = threading.Thread(target=self._work, name=name, daemon=True)
                thread.start()
                self._threads.add(thread)
            self.has_work.notify_all()

    def stop(self, failure: BaseException | None = None) -> None:
        """No try starts after this. It takes no lock, for the sake of signal handlers."""
        if self.failure is None and failure is not None:
            self.failure = failure
        self.is_stopping = True
        self._news.put(None)

    def dismiss(self) -> None:
        """After `stop`: ends the idle threads. One that is still in a handler ends when that returns."""
        with self.lock:
            self.has_work.notify_all()

    def wait_for_news(self, timeout_ms: float) -> None:
        """Returns early if a full partition has room again, or the pool is stopping, or a try ends while it is."""
        with suppress(Empty):
            self._news.get(timeout=timeout_ms / 1000)

    def forget_news(self) -> None:
        while not self._news.empty():
            self._news.get()

    def _work(self) -> None:
        while job := self._next_job():
            try:
                self._try(job)
            except BaseException as error:
                self._fail(job, error)
            del job  # an idle worker should not keep a record in memory

    def _next_job(self) -> Job | None:
        with self.lock:
            while not self.is_stopping and len(self._threads) <= self._size:
                if job := self.scheduler.take(now_ms()):
                    # Each worker that finds work wakes one more, so a batch wakes no more than it can occupy.
                    if self.scheduler.has_ready or self.scheduler.next_retry_ms is not None:
                        self.has_work.notify()
                    return job
                due_ms = self.scheduler.next_retry_ms
                self.has_work.wait(None if due_ms is None else (due_ms - now_ms()) / 1000)
            self._threads.remove(threading.current_thread())
            self.has_work.notify()
            return None

    def _try(self, job: Job) -> None:
        try:
            result = self._handler(job.record)
        except Exception as error:
            with self.lock:
                is_final = self.scheduler.is_last_try(job) and self.scheduler.owns(job)
            if not is_final:
                log.warning("try %d of %s raised %r", job.failed_tries + 1, _place(job), error)
                self._report(job, lambda: self.scheduler.retry(job, now_ms()))
                return
            if self._on_error is None:
                raise
            _refuse_unfinished("on_error", self._on_error(job.record, error))
            log.warning("on_error took %s, which raised %r", _place(job), error)
            self._report(job, lambda: self.scheduler.give_up(job, is_taken=True))
        else:
            _refuse_unfinished("the handler", result)
            self._report(job, lambda: self.scheduler.succeed(job))

    def _fail(self, job: Job, cause: BaseException) -> None:
        failure = HandlerError(
            f"{_place(job)} failed on try {job.failed_tries + 1} with {cause!r}. It is not committed, so the next "
            "run starts with it again; an on_error callback that returns lets the consumer move past such a record",
            job.record,
        )
        failure.__cause__ = cause
        log.error("%s", failure)
        self.stop(failure)
        self._report(job, lambda: self.scheduler.give_up(job, is_taken=False))

    def _report(self, job: Job, outcome: Callable[[], None]) -> None:
        with self.lock:
            queue = self.scheduler.queues[job.partition]
            was_full = queue.is_full
            outcome()
            self.try_ended.notify_all()
            if self.is_stopping or (was_full and not queue.is_full):
                self._news.put(None)


def _place(job: Job) -> str:
    topic, index = job.partition
    return f"the record at offset {job.record.offset} of {topic}-{index}"


def _refuse_unfinished(name: str, result: object) -> None:
    """Catches what the check of the function cannot see, such as a lambda around an async function."""
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError(f"{name} returned a coroutine, which nothing would run; wrap it in asyncio.run()")
    # The futures of kafka-python 2 share no base class with any other.
    if isinstance(result, Future | Awaitable | Generator | AsyncGenerator) or hasattr(type(result), "add_errback"):
        raise TypeError(
            f"{name} returned a {type(result).__name__}, so the record would be committed before its work was done; "
            "wait for the result, as with producer.send(...).get()"
        )
