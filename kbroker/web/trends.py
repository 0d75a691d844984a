"""Rates and lag over time, sampled from when somebody looks until ten minutes after the last look."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from kbroker.broker.broker import Broker
from kbroker.broker.partition import Partition
from kbroker.broker.topic_manager import Topic
from kbroker.control import groups
from kbroker_protocol.topic_partition import TopicPartition

_INTERVAL_MS = 2000
_UNWATCHED_MS = 600_000
_RATE_SAMPLES = 31
_LAG_SAMPLES = 150


class _Totals(NamedTuple):
    monotonic_ms: int
    end_offsets: int
    size_bytes: int


class Rate(NamedTuple):
    records_per_s: float
    bytes_per_s: float


class LagSample(NamedTuple):
    time_ms: int
    lags: dict[TopicPartition, int]


class Trends:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._totals: dict[bytes, deque[_Totals]] = {}  # by topic id
        self._lags: dict[str, deque[LagSample]] = {}
        self._looked_ms: int | None = None

    def rates(self, topic: Topic) -> list[Rate]:
        """Oldest first. Bytes are the log's growth, so an interval in which a segment was deleted shows too few."""
        self._note_look()
        totals = self._totals.get(topic.topic_id, ())
        return [_rate(*pair) for pair in pairwise(totals)]

    def lags(self, group_id: str) -> list[LagSample]:
        self._note_look()
        return list(self._lags.get(group_id, ()))

    def stop(self) -> None:
        self._broker.timers.cancel(self)
        self._totals, self._lags, self._looked_ms = {}, {}, None

    def _note_look(self) -> None:
        was_stopped = self._looked_ms is None
        self._looked_ms = self._broker.clock.monotonic_ms()
        if was_stopped:
            self._sample()

    def _sample(self) -> None:
        broker, now_ms = self._broker, self._broker.clock.monotonic_ms()
        if now_ms - (self._looked_ms or 0) > _UNWATCHED_MS:
            self.stop()
            return
        broker.timers.set(self, now_ms + _INTERVAL_MS, self._sample)
        earlier_totals, earlier_lags, self._totals, self._lags = self._totals, self._lags, {}, {}
        for topic in broker.topics:
            totals = self._totals[topic.topic_id] = earlier_totals.get(topic.topic_id) or deque(maxlen=_RATE_SAMPLES)
            totals.append(_Totals(now_ms, sum(each.high_watermark for each in topic.partitions), size_bytes(topic)))
        for group in broker.groups.all_groups():
            samples = self._lags[group.group_id] = earlier_lags.get(group.group_id) or deque(maxlen=_LAG_SAMPLES)
            lags = dict(offset_lags(broker, group.group_id))
            # An idle group's samples share one dictionary.
            samples.append(
                LagSample(broker.clock.wall_ms(), samples[-1].lags if samples and samples[-1].lags == lags else lags)
            )


def size_bytes(topic: Topic) -> int:
    return sum(partition.log.size_bytes for partition in topic.partitions)


def offsets_beyond(partition: Partition, offset: int) -> int:
    """Counting offsets, as Kafka's tools do, takes no reading. Transaction markers and compacted records count too."""
    return max(0, partition.high_watermark - max(offset, partition.log.log_start_offset))


def offset_lags(broker: Broker, group_id: str) -> Iterator[tuple[TopicPartition, int]]:
    finished = {
        place: share.window.finished_count for place, share in groups.share_partitions(broker, group_id).items()
    }
    for place, partition, offset in groups.positions(broker, group_id):
        yield place, offsets_beyond(partition, offset) - finished.get(place, 0)


def _rate(earlier: _Totals, later: _Totals) -> Rate:
    elapsed_s = (later.monotonic_ms - earlier.monotonic_ms) / 1000
    grown_bytes = max(0, later.size_bytes - earlier.size_bytes)
    return Rate(round((later.end_offsets - earlier.end_offsets) / elapsed_s, 1), round(grown_bytes / elapsed_s, 1))
