"""`ParallelConsumer`: the public face of a pool and a poller. It runs once, and always leaves its group at the end."""

import threading
from collections.abc import Iterable
from typing import Any, Self

from kbroker.workers.partition_queue import PartitionStats
from kbroker.workers.poller import Poller
from kbroker.workers.pool import ErrorHandler, Handler, Pool
from kbroker.workers.scheduler import Scheduler
from kbroker.workers.settings import Ordering, Settings, check_callback, check_count, client_config, topic_names


class ParallelConsumer:
    """Calls `handler(record)` on a pool of threads, at least once for each record, and in the order asked for.

    A record is kafka-python's `ConsumerRecord`. A handler that raises is tried `retries` more times, after a wait that
    doubles from `backoff_ms` to `max_backoff_ms`. Then `on_error(record, error)` takes the record or, if there is none
    or it raises, `run` raises `HandlerError`. A partition is paused while it has `max_in_flight` unfinished records,
    or `max_in_flight_bytes` of them. On a stop or a rebalance, running handlers get `drain_timeout_ms` to finish.

    Other keyword arguments go to `kafka.KafkaConsumer`, and must include `group_id`.
    """

    def __init__(
        self,
        topics: str | Iterable[str],
        handler: Handler,
        *,
        workers: int = 8,
        ordering: Ordering = "partition",
        retries: int = 3,
        backoff_ms: int = 100,
        max_backoff_ms: int = 10_000,
        on_error: ErrorHandler | None = None,
        max_in_flight: int = 1000,
        max_in_flight_bytes: int = 16 * 1024 * 1024,
        commit_interval_ms: int = 1000,
        drain_timeout_ms: int = 30_000,
        **consumer_config: Any,
    ) -> None:
        names = topic_names(topics)
        check_callback("handler", handler, "record")
        if on_error is not None:
            check_callback("on_error", on_error, "record", "error")
        check_count("workers", workers, minimum=1)
        settings = Settings(
            ordering=ordering,
            retries=retries,
            backoff_ms=backoff_ms,
            max_backoff_ms=max_backoff_ms,
            max_in_flight=max_in_flight,
            max_in_flight_bytes=max_in_flight_bytes,
            commit_interval_ms=commit_interval_ms,
            drain_timeout_ms=drain_timeout_ms,
        )
        config = client_config(consumer_config)
        from kbroker.workers.client import Client  # here, so that the package can be imported without the extra

        self._client = Client(config)
        self._pool = Pool(Scheduler(settings), handler, on_error, workers)
        self._poller = Poller(self._client, self._pool, settings)
        self._client_owner = threading.Lock()
        """Taken for good by whichever comes first, `run` or `close`."""
        self._runner: threading.Thread | None = None
        self._closed = threading.Event()
        try:
            self._client.subscribe(names, self._poller)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def run(self) -> None:
        """Consumes until `stop` or a failure. Then lets running handlers finish, commits, and leaves the group."""
        if not self._client_owner.acquire(blocking=False):
            raise RuntimeError("this ParallelConsumer is running or closed, and each runs once; make a new one")
        self._runner = threading.current_thread()
        try:
            self._pool.start()
            self._poller.run()
        finally:
            self._release()
        if self._pool.failure is not None:
            raise self._pool.failure

    def stop(self) -> None:
        """Starts no more records, and makes `run` end. Returns at once, on any thread and in a signal handler."""
        self._pool.stop()

    def close(self) -> None:
        """Stops, and waits until `run` has ended, unless `run` is itself waiting for the caller."""
        self.stop()
        if self._client_owner.acquire(blocking=False):
            self._release()
        elif threading.current_thread() is not self._runner and not self._pool.is_current_thread_a_worker:
            self._closed.wait()

    def resize(self, workers: int) -> None:
        """Changes the number of threads. One that is surplus finishes its record first."""
        check_count("workers", workers, minimum=1)
        self._pool.resize(workers)

    def stats(self) -> dict[tuple[str, int], PartitionStats]:
        """By topic and partition, for those assigned to this member; after `run`, for those that it had last."""
        return self._poller.stats()

    def _release(self) -> None:
        try:
            self._pool.stop()
            self._pool.dismiss()
            self._client.close()
        finally:
            self._closed.set()
