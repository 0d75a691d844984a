"""The pure core, driven at random and compared with lists of what was fetched and what was finished."""

from collections import Counter
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kbroker.workers.scheduler import Scheduler
from kbroker.workers.settings import Settings
from tests.support.strategies import numbers

PARTITIONS = [("t", 0), ("t", 1), ("u", 0)]
DEFAULTS = {
    "ordering": "partition",
    "retries": 2,
    "backoff_ms": 10,
    "max_backoff_ms": 15,
    "max_in_flight": 6,
    "max_in_flight_bytes": 1000,
    "commit_interval_ms": 1,
    "drain_timeout_ms": 0,
}


class Record(NamedTuple):
    offset: int
    key: object = None
    serialized_value_size: int = 1
    serialized_key_size: int = -1
    serialized_header_size: int = -1


def scheduler_with(**changes):
    scheduler = Scheduler(Settings(**DEFAULTS | changes))
    for partition in PARTITIONS:
        scheduler.open(partition)
    return scheduler


class Model:
    """Each method is a move. `choice` picks the partition or the running job that it applies to."""

    def __init__(self, ordering):
        self.ordering = ordering
        self.scheduler = scheduler_with(ordering=ordering)
        self.log = {partition: [] for partition in PARTITIONS}
        self.unfinished = {partition: [] for partition in PARTITIONS}
        self.due_ms = {}
        self.running = []
        self.overran = set()
        self.now_ms = 0

    def fetch(self, choice):
        partition = PARTITIONS[choice % 3]
        log = self.log[partition]
        for key in (choice % 2, choice % 5):
            log.append(Record((log[-1].offset + 1 if log else 0) + choice // 7, key))
        self.unfinished[partition] += log[-2:]
        self.scheduler.add(partition, log[-2:])

    def take(self, _choice):
        startable = [(p, r) for p in PARTITIONS for r in self.unfinished[p] if self._may_start(p, r)]
        job = self.scheduler.take(self.now_ms)
        if job is None:
            assert not startable, "a worker is idle while there is work"
        else:
            assert job.record == next(record for partition, record in startable if partition == job.partition)
            self.running.append(job)

    def succeed(self, choice):
        if job := self._end(choice):
            self.scheduler.succeed(job)
            if job not in self.overran:
                self.unfinished[job.partition].remove(job.record)

    def fail(self, choice):
        if not (job := self._end(choice)):
            return
        if job in self.overran:
            self.scheduler.retry(job, self.now_ms)
        elif self.scheduler.is_last_try(job):
            assert job.failed_tries == 2
            self.scheduler.give_up(job, is_taken=True)
            self.unfinished[job.partition].remove(job.record)
        else:
            self.due_ms[job.partition, job.record] = self.now_ms + [10, 15][job.failed_tries]
            self.scheduler.retry(job, self.now_ms)

    def wait(self, choice):
        self.now_ms += choice

    def rebalance(self, choice):
        """The partition goes while its handlers run, comes back, and is fetched from its commit point."""
        partition = PARTITIONS[choice % 3]
        self.scheduler.hold(partition)
        self.scheduler.release(partition)
        point = self.scheduler.queues[partition].commit_point
        self.overran |= {job for job in self.running if job.partition == partition}
        self.due_ms = {place: due_ms for place, due_ms in self.due_ms.items() if place[0] != partition}
        self.scheduler.open(partition)
        self.unfinished[partition] = [record for record in self.log[partition] if record.offset >= point]
        self.scheduler.add(partition, self.unfinished[partition])
        self.scheduler.queues[partition].position = self._end_offset(partition)

    def check(self):
        for partition, unfinished in self.unfinished.items():
            queue = self.scheduler.queues[partition]
            assert queue.commit_point == (unfinished[0].offset if unfinished else self._end_offset(partition))
            assert queue.stats().in_flight == len(unfinished)
            if not 3 < len(unfinished) < 6:
                assert queue.is_full == (len(unfinished) >= 6)

    def _end_offset(self, partition):
        return self.log[partition][-1].offset + 1 if self.log[partition] else None

    def _end(self, choice):
        return self.running.pop(choice % len(self.running)) if self.running else None

    def _must_wait_for(self, record, other):
        return {"partition": True, "key": record.key == other.key, "none": False}[self.ordering]

    def _may_start(self, partition, record):
        jobs = [job for job in self.running if job.partition == partition]
        ahead = [other for other in self.unfinished[partition] if other.offset < record.offset]
        return (
            self.due_ms.get((partition, record), 0) <= self.now_ms
            and not any(job.record == record and job not in self.overran for job in jobs)
            and not any(self._must_wait_for(record, other) for other in ahead + [job.record for job in jobs])
        )


MOVES = ["fetch", "take", "take", "take", "succeed", "fail", "fail", "wait", "rebalance"]


@pytest.mark.parametrize("ordering", ["partition", "key", "none"])
@settings(max_examples=40)
@given(moves=st.lists(st.tuples(st.sampled_from(MOVES), numbers(0, 20)), min_size=30, max_size=80))
def test_any_history_keeps_order_wastes_no_worker_and_commits_to_the_first_unfinished_record(ordering, moves):
    model = Model(ordering)
    for move, choice in moves:
        getattr(model, move)(choice)
        model.check()
    model.wait(15)
    for _ in range(sum(map(len, model.unfinished.values())) + len(model.running)):
        model.take(0)
        model.succeed(0)
        model.check()
    assert not any(model.unfinished.values())


@settings(max_examples=30)
@given(backlogs=st.tuples(*[numbers(1, 30)] * 3), ordering=st.sampled_from(["partition", "key", "none"]))
def test_partitions_with_work_take_equal_turns_whatever_their_backlogs(backlogs, ordering):
    scheduler = scheduler_with(ordering=ordering)
    for partition, backlog in zip(PARTITIONS, backlogs, strict=True):
        scheduler.add(partition, [Record(offset, offset % 4) for offset in range(backlog)])
    turns = Counter()
    for _ in range(3 * min(backlogs)):
        job = scheduler.take(0)
        turns[job.partition] += 1
        scheduler.succeed(job)
    assert turns == dict.fromkeys(PARTITIONS, min(backlogs))


def test_a_held_partition_starts_nothing_but_what_runs_still_counts():
    scheduler = scheduler_with()
    scheduler.add(PARTITIONS[0], [Record(4), Record(9)])
    job = scheduler.take(0)
    scheduler.hold(PARTITIONS[0])
    scheduler.succeed(job)
    assert scheduler.take(0) is None
    assert scheduler.queues[PARTITIONS[0]].commit_point == 9


def test_a_record_that_nothing_takes_holds_its_lane_and_the_commit_point():
    scheduler = scheduler_with()
    scheduler.add(PARTITIONS[0], [Record(4), Record(5)])
    scheduler.give_up(scheduler.take(0), is_taken=False)
    assert scheduler.take(10**9) is None
    assert scheduler.queues[PARTITIONS[0]].commit_point == 4


def test_a_few_large_records_fill_a_partition():
    scheduler = scheduler_with()
    scheduler.add(PARTITIONS[0], [Record(offset, serialized_value_size=500) for offset in range(2)])
    assert scheduler.queues[PARTITIONS[0]].is_full
    scheduler.succeed(scheduler.take(0))
    assert not scheduler.queues[PARTITIONS[0]].is_full


@pytest.mark.parametrize("key", [None, "text", {"id": [1, 2]}])
def test_equal_keys_share_a_lane_whatever_they_were_deserialized_to(key):
    scheduler = scheduler_with(ordering="key")
    scheduler.add(PARTITIONS[0], [Record(0, key), Record(1, key), Record(2, "other")])
    assert [scheduler.take(0).record.offset, scheduler.take(0).record.offset, scheduler.take(0)] == [0, 2, None]


def test_a_key_that_cannot_be_compared_is_refused():
    with pytest.raises(TypeError, match="deserialize the key in the handler"):
        scheduler_with(ordering="key").add(PARTITIONS[0], [Record(0, object())])


def test_backoff_doubles_up_to_its_maximum():
    chosen = Settings(**DEFAULTS | {"backoff_ms": 100, "max_backoff_ms": 500})
    assert [chosen.backoff_after_ms(tries) for tries in (1, 2, 3, 4, 10**12)] == [100, 200, 400, 500, 500]
