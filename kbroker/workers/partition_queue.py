"""One partition's unfinished records: which may start, and how far it is safe to commit. Pure.

Records that must keep their order share a lane, and only the first of a lane is ever ready. The commit point is the
offset of the oldest unfinished record. Offsets are never counted, so a gap between them holds nothing back.
"""

import heapq
import itertools
from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Any

from msgspec import Struct, msgpack

from kbroker.workers.settings import Settings

TopicPartition = tuple[str, int]
"""Not the broker's type of that name, since this package imports nothing of the broker."""


class PartitionStats(Struct, frozen=True, kw_only=True):
    lag: int | None
    """Offsets from the first unfinished record to the partition's end, as last seen. None before any fetch."""
    in_flight: int
    """Records fetched and not finished: queued, running, or waiting for a retry."""
    done: int
    """Records for which the handler returned."""
    failed: int
    """Records whose last try raised."""
    retried: int
    """Tries that raised and were not the last."""


class Job(Struct, eq=False):
    partition: TopicPartition
    record: Any
    lane: Hashable
    arrival: int
    """Orders jobs where offsets would not: those start again if the log is truncated."""
    failed_tries: int = 0

    def __lt__(self, other: "Job") -> bool:
        return self.arrival < other.arrival

    @property
    def size_bytes(self) -> int:
        sizes = self.record.serialized_key_size, self.record.serialized_value_size, self.record.serialized_header_size
        return sum(size for size in sizes if size > 0)


class PartitionQueue:
    """It outlives a rebalance, so that a handler which overran one keeps its lane if the partition comes back."""

    def __init__(self, partition: TopicPartition, settings: Settings) -> None:
        self.partition = partition
        self.is_open = False
        """Whether records may be added and started."""
        self.is_full = False
        self.position: int | None = None
        """Every record before this offset has been added."""
        self.end_offset: int | None = None
        self.running: set[Job] = set()
        self.done = self.failed = self.retried = 0
        self._settings = settings
        self._arrivals = itertools.count()
        self._unfinished: OrderedDict[Job, None] = OrderedDict()
        self._unfinished_bytes = 0
        self._lanes: dict[Hashable, deque[Job]] = {}
        self._ready: list[Job] = []  # a heap: the oldest goes first, as it is what holds back the commit

    @property
    def commit_point(self) -> int | None:
        return next(iter(self._unfinished)).record.offset if self._unfinished else self.position

    @property
    def has_ready(self) -> bool:
        return self.is_open and bool(self._ready)

    def owns(self, job: Job) -> bool:
        """False for a job from before `clear`: its outcome no longer counts."""
        return job in self._unfinished

    def add(self, record: Any) -> None:
        arrival = next(self._arrivals)
        job = Job(self.partition, record, self._lane_of(record, arrival), arrival)
        self._unfinished[job] = None
        self._unfinished_bytes += job.size_bytes
        if self.position is not None and record.offset < self.position:
            self.end_offset = None  # the log was truncated, or its topic made again
        self.position = record.offset + 1
        lane = self._lanes.setdefault(job.lane, deque())
        lane.append(job)
        if len(lane) == 1:
            self.make_ready(job)
        self.is_full = self.is_full or self._fill() >= 1

    def note_end(self, offset: int | None) -> None:
        """Records that were fetched before a pause come with an end that is long out of date."""
        if offset is not None:
            self.end_offset = max(offset, self.end_offset or 0)

    def make_ready(self, job: Job) -> None:
        heapq.heappush(self._ready, job)

    def start(self) -> Job:
        job = heapq.heappop(self._ready)
        self.running.add(job)
        return job

    def finish(self, job: Job) -> None:
        """Passes the job's lane to the next in line."""
        if self.owns(job):
            del self._unfinished[job]
            self._unfinished_bytes -= job.size_bytes
            # Waiting for half to be free keeps a partition from being paused and resumed for each record.
            self.is_full = self.is_full and self._fill() > 0.5
        lane = self._lanes[job.lane]
        lane.popleft()
        if lane:
            self.make_ready(lane[0])
        else:
            del self._lanes[job.lane]

    def clear(self) -> None:
        """Forgets every record. The lanes of running jobs stay taken until those end."""
        self._unfinished.clear()
        self._unfinished_bytes = 0
        self._ready.clear()
        self._lanes = {job.lane: deque([job]) for job in self.running}
        self.is_full = False

    def stats(self) -> PartitionStats:
        point, end = self.commit_point, self.end_offset
        return PartitionStats(
            lag=None if point is None or end is None else max(0, end - point),
            in_flight=len(self._unfinished),
            done=self.done,
            failed=self.failed,
            retried=self.retried,
        )

    def _fill(self) -> float:
        return max(
            len(self._unfinished) / self._settings.max_in_flight,
            self._unfinished_bytes / self._settings.max_in_flight_bytes,
        )

    def _lane_of(self, record: Any, arrival: int) -> Hashable:
        match self._settings.ordering:
            case "partition":
                return None
            case "key":
                return _by_value(record.key)
            case "none":
                return arrival


def _by_value(key: object) -> bytes:
    """A deserialized key may be unhashable, or hash by identity, which would give each record a lane of its own."""
    try:
        return msgpack.encode(key)
    except (TypeError, OverflowError) as error:
        raise TypeError(
            f'ordering="key" cannot compare the {type(key).__name__} that key_deserializer returned ({error}); '
            "deserialize the key in the handler"
        ) from None
