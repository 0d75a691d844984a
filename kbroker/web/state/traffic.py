"""Counts and times requests for `/metrics`. That slows every request a little, so it begins at the first scrape."""

from bisect import bisect_left
from collections import Counter, defaultdict

from kbroker.broker.cluster import Cluster
from kbroker.events import RequestAnswered, RequestWatch
from kbroker.topics.events import TopicDeleted
from kbroker_protocol.messages.fetch import FetchResponse
from kbroker_protocol.messages.produce import ProduceRequest
from kbroker_protocol.messages.share_fetch import ShareFetchResponse

BUCKET_BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Latencies:
    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKET_BOUNDS_S) + 1)
        """For each bucket alone. The last has no bound."""
        self.total_s = 0.0


class Traffic:
    def __init__(self, cluster: Cluster) -> None:
        self.latencies: defaultdict[int, Latencies] = defaultdict(Latencies)
        """By API."""
        self.produced_bytes: Counter[str] = Counter()
        self.fetched_bytes: Counter[str] = Counter()
        self._cluster = cluster
        self._is_counting = False

    def begin(self) -> None:
        if not self._is_counting:
            self._is_counting = True
            self._cluster.events.watch(RequestWatch(self._on_request))
            self._cluster.events.subscribe(TopicDeleted, self._on_topic_deleted)

    def _on_request(self, event: RequestAnswered) -> None:
        elapsed_s = (self._cluster.clock.monotonic_ns() - event.started_ns) / 1e9
        latencies = self.latencies[event.request.API_KEY]
        latencies.counts[bisect_left(BUCKET_BOUNDS_S, elapsed_s)] += 1
        latencies.total_s += elapsed_s
        if isinstance(event.request, ProduceRequest):
            for sent in event.request.topic_data:
                size_bytes = sum(len(each.records or b"") for each in sent.partition_data)
                self._add(self.produced_bytes, sent.name or sent.topic_id, size_bytes)
        elif isinstance(event.response, FetchResponse):
            for fetched in event.response.responses:
                size_bytes = sum(len(each.records or b"") for each in fetched.partitions)
                self._add(self.fetched_bytes, fetched.topic or fetched.topic_id, size_bytes)
        elif isinstance(event.response, ShareFetchResponse):
            for shared in event.response.responses:
                self._add(
                    self.fetched_bytes, shared.topic_id, sum(len(each.records or b"") for each in shared.partitions)
                )

    def _add(self, counter: Counter[str], topic_name_or_id: str | bytes, size_bytes: int) -> None:
        """Only for topics that exist, or a client could make any number of series."""
        if topic := self._cluster.topics.find(topic_name_or_id):
            counter[topic.name] += size_bytes

    def _on_topic_deleted(self, event: TopicDeleted) -> None:
        del self.produced_bytes[event.name], self.fetched_bytes[event.name]
