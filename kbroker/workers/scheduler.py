"""Which record runs next, over all partitions. Pure: the time is passed in.

Partitions that have a record ready take turns. A job that waits, for its lane or for a retry, occupies no worker.
"""

import heapq
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from kbroker.workers.partition_queue import Job, PartitionQueue, TopicPartition
from kbroker.workers.settings import Settings


class Scheduler:
    def __init__(self, settings: Settings) -> None:
        self.queues: dict[TopicPartition, PartitionQueue] = {}
        self._settings = settings
        self._turns: OrderedDict[PartitionQueue, None] = OrderedDict()
        self._retries: list[tuple[float, Job]] = []  # a heap, by the time at which each is due

    @property
    def next_retry_ms(self) -> float | None:
        return self._retries[0][0] if self._retries else None

    @property
    def has_ready(self) -> bool:
        return bool(self._turns)

    def open(self, partition: TopicPartition) -> None:
        queue = self.queues.setdefault(partition, PartitionQueue(partition, self._settings))
        queue.is_open = True
        queue.position = queue.end_offset = None

    def hold(self, partition: TopicPartition) -> None:
        """Starts nothing more from it. What is running can still finish, and move the commit point."""
        queue = self.queues[partition]
        queue.is_open = False
        self._turns.pop(queue, None)

    def release(self, partition: TopicPartition) -> None:
        """Drops the records of a held partition. Its commit point stays where it is."""
        queue = self.queues[partition]
        queue.position = queue.commit_point
        queue.clear()
        self._retries = [(due_ms, job) for due_ms, job in self._retries if job.partition != partition]
        heapq.heapify(self._retries)

    def add(self, partition: TopicPartition, records: Iterable[Any]) -> None:
        queue = self.queues[partition]
        for record in records:
            queue.add(record)
        self._offer_turn(queue)

    def take(self, now_ms: float) -> Job | None:
        while self._retries and self._retries[0][0] <= now_ms:
            _, job = heapq.heappop(self._retries)
            self.queues[job.partition].make_ready(job)
            self._offer_turn(self.queues[job.partition])
        if not self._turns:
            return None
        queue, _ = self._turns.popitem(last=False)
        job = queue.start()
        self._offer_turn(queue)
        return job

    def owns(self, job: Job) -> bool:
        return self.queues[job.partition].owns(job)

    def is_last_try(self, job: Job) -> bool:
        return job.failed_tries >= self._settings.retries

    def succeed(self, job: Job) -> None:
        self._end_try(job).done += 1
        self._finish(job)

    def retry(self, job: Job, now_ms: float) -> None:
        """The job keeps its lane while it waits."""
        queue = self._end_try(job)
        if queue.owns(job):
            queue.retried += 1
            job.failed_tries += 1
            heapq.heappush(self._retries, (now_ms + self._settings.backoff_after_ms(job.failed_tries), job))
        else:
            self._finish(job)

    def give_up(self, job: Job, *, is_taken: bool) -> None:
        """Unless `on_error` has taken it, the job stays unfinished: it holds its lane and the commit point."""
        queue = self._end_try(job)
        queue.failed += 1
        if is_taken or not queue.owns(job):
            self._finish(job)

    def _end_try(self, job: Job) -> PartitionQueue:
        queue = self.queues[job.partition]
        queue.running.remove(job)
        return queue

    def _finish(self, job: Job) -> None:
        queue = self.queues[job.partition]
        queue.finish(job)
        self._offer_turn(queue)

    def _offer_turn(self, queue: PartitionQueue) -> None:
        if queue.has_ready:
            self._turns.setdefault(queue)
