"""Rates, lag and consumers' positions, followed from when somebody looks until ten minutes after the last look."""

import asyncio
import sys
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Topic
from kbroker.control.consumers.fetch_offsets import Consumer, FetchOffsets, LatestFetches, fetch_offsets
from kbroker.control.consumers.lag import positions
from kbroker.control.pacing import Pace
from kbroker.web.state.history import History

_INTERVAL_MS = 2000
_UNWATCHED_MS = 600_000
_RATE_SAMPLES = 31
_LAG_SAMPLES = 150


# Plain tuples of numbers, which the garbage collector soon stops looking at.
_Totals = tuple[int, int, int]
"""A time on the monotonic clock, and the sums of a topic's end offsets and of its sizes."""

_Lags = dict[str, int]
"""By a partition's name, such as `orders-0`. The collector skips a dictionary that has only strings and numbers."""


class _Change(Struct, gc=False):
    """A group's lags, from one sample on. So an idle group's history does not grow."""

    sample_number: int
    lags: _Lags
    behind: _Lags


_Changes = tuple[_Change, ...]


class Rate(NamedTuple):
    records_per_s: float
    bytes_per_s: float


class LagSample(NamedTuple):
    time_ms: int
    lags: _Lags
    behind: _Lags


class Trends:
    def __init__(self, cluster: Cluster, history: History) -> None:
        self._cluster = cluster
        self._history = history
        self._fetches: LatestFetches | None = None
        self._totals: dict[bytes, tuple[_Totals, ...]] = {}  # by topic id
        self._lags: dict[str, _Changes] = {}
        self._samples: deque[tuple[int, int]] = deque(maxlen=_LAG_SAMPLES)  # each one's number and time
        self._looked_ms: int | None = None
        self._sampling: asyncio.Task[None] | None = None

    def rates(self, topic: Topic) -> list[Rate]:
        """Oldest first. Bytes are the log's growth, so an interval in which a segment was deleted shows too few."""
        self._note_look()
        totals = self._totals.get(topic.topic_id, ())
        return [_rate(*pair) for pair in pairwise(totals)]

    async def fetch_offsets(self) -> FetchOffsets:
        self._note_look()
        return await self._fetch_offsets()

    async def first_sample(self) -> None:
        self._note_look()
        if self._sampling and not self._samples:
            await asyncio.wait([self._sampling])

    def lags(self, group_id: str) -> list[LagSample]:
        self._note_look()
        changes, found = deque(self._lags.get(group_id, ())), []
        latest = None
        for number, time_ms in self._samples:
            while changes and changes[0].sample_number <= number:
                latest = changes.popleft()
            if latest is not None:
                found.append(LagSample(time_ms, latest.lags, latest.behind))
        return found

    def stop(self) -> None:
        self._cluster.timers.cancel(self)
        if self._sampling:
            self._sampling.cancel()
        if self._fetches:
            self._fetches.close()
        self._totals, self._lags, self._looked_ms, self._sampling, self._fetches = {}, {}, None, None, None
        self._samples.clear()

    def _note_look(self) -> None:
        was_stopped = self._looked_ms is None
        self._looked_ms = self._cluster.clock.monotonic_ms()
        if was_stopped:
            self._fetches = LatestFetches(self._cluster)
            self._begin_sample()

    def _begin_sample(self) -> None:
        now_ms = self._cluster.clock.monotonic_ms()
        if now_ms - (self._looked_ms or 0) > _UNWATCHED_MS:
            self.stop()
            return
        self._cluster.timers.set(self, now_ms + _INTERVAL_MS, self._begin_sample)
        if self._sampling is None or self._sampling.done():
            self._sampling = asyncio.create_task(self._sample())

    async def _fetch_offsets(self) -> FetchOffsets:
        self_assigned = (
            (Consumer(each.client_id or "", each.peer.client_host), each.commits_to)
            for each in list(self._history.clients.open.values())
            if each.commits_to is not None
        )
        assert self._fetches is not None
        return await fetch_offsets(self._cluster, self._fetches, self_assigned)

    async def _sample(self) -> None:
        cluster, pace = self._cluster, Pace(self._cluster)
        number, time_ms = self._samples[-1][0] + 1 if self._samples else 0, cluster.clock.wall_ms()
        totals, lags = {}, {}
        async for topic in pace.each(list(cluster.topics)):
            now_ms, end_offsets, size_bytes = cluster.clock.monotonic_ms(), 0, 0
            async for partition in pace.each(topic.partitions):
                end_offsets += partition.high_watermark
                size_bytes += partition.log.size_bytes
            earlier = self._totals.get(topic.topic_id, ())
            totals[topic.topic_id] = (*earlier[1 - _RATE_SAMPLES :], (now_ms, end_offsets, size_bytes))
        fetched = await self._fetch_offsets()
        async for group in pace.each(list(cluster.groups.all_groups())):
            latest = _Change(number, {}, {})
            async for position in pace.each(positions(cluster, group.group_id)):
                name = sys.intern(str(position.place))
                latest.lags[name] = position.offset_lag
                if (behind := position.behind(fetched.get((group.group_id, position.place)))) is not None:
                    latest.behind[name] = behind
            lags[group.group_id] = _with_sample(self._lags.get(group.group_id, ()), latest)
        self._totals, self._lags = totals, lags
        self._samples.append((number, time_ms))


def _with_sample(changes: _Changes, latest: _Change) -> _Changes:
    if len(changes) > 1 and changes[1].sample_number <= latest.sample_number + 1 - _LAG_SAMPLES:
        changes = changes[1:]
    if latest.behind == latest.lags:  # as it is for most groups
        latest.behind = latest.lags
    is_same = changes and (changes[-1].lags, changes[-1].behind) == (latest.lags, latest.behind)
    return changes if is_same else (*changes, latest)


def _rate(earlier: _Totals, later: _Totals) -> Rate:
    elapsed_ms, record_count, grown_bytes = (after - before for before, after in zip(earlier, later, strict=True))
    elapsed_s = max(elapsed_ms, 1) / 1000
    return Rate(round(record_count / elapsed_s, 1), round(max(0, grown_bytes) / elapsed_s, 1))
