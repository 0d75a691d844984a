"""`/metrics`, in Prometheus's text format. Its library does the writing, and so the escaping of labels."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from http import HTTPStatus
from itertools import accumulate, chain, islice

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.topic import Partition
from kbroker.control.consumers.groups import committed_offsets, share_partitions
from kbroker.control.consumers.lag import offset_lags
from kbroker.control.pacing import Pace
from kbroker.control.topics.replicas import replicas_of
from kbroker.controller.partition_state import NO_LEADER
from kbroker.faults import api_name
from kbroker.web.http.long_replies import Body
from kbroker.web.http.openapi import answers
from kbroker.web.routes.brokers import BrokerView, broker_views
from kbroker.web.state.console import CONSOLE, Console
from kbroker.web.state.traffic import BUCKET_BOUNDS_S, Traffic
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.topic_partition import TopicPartition
from kbroker_storage.log.partition_log import PartitionLog

routes = web.RouteTableDef()

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SAMPLES_AT_ONCE = 100

Samples = Iterable[tuple[tuple[object, ...], float] | None]
"""Each value after its labels. None counts work that may have given no sample."""


@routes.get("/metrics")
@answers(str, HTTPStatus.OK, "text/plain")
async def scrape(request: web.Request) -> web.Response:
    """The metrics, for Prometheus."""
    console = request.app[CONSOLE]
    console.traffic.begin()
    pace, body, name = Pace(console.cluster), Body(), None
    parts = _parts(console)
    if len(console.cluster.links.nodes) > 1:
        parts = chain(parts, _brokers(await broker_views(console)), _replication(console))
    async for part in pace.each(parts):
        text = generate_latest(_SingleMetric(part))
        body.add(text.split(b"\n", 2)[2] if part.name == name else text)  # HELP and TYPE come once
        name = part.name
    return body.response(pace, _CONTENT_TYPE)


class _SingleMetric(Collector):
    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def collect(self) -> Iterator[Metric]:
        yield self._metric


def _parts(console: Console) -> Iterator[Metric]:
    """Each metric, a few samples at a time. The broker may change between them."""
    yield from _gauge(
        "connections", "Open connections of Kafka clients.", "", [((), len(console.history.clients.open))]
    )
    errors = [
        ((api_name(key), ErrorCode(code).name), n) for (key, code), n in console.history.clients.error_counts.items()
    ]
    yield from _counter("request_errors", "Responses that held this error.", "api error", errors)
    yield from _traffic(console.traffic)
    yield from _logs(console.cluster)
    yield from _groups(console.cluster)


def _traffic(traffic: Traffic) -> Iterator[Metric]:
    counts = [((api_name(key),), sum(latencies.counts)) for key, latencies in traffic.latencies.items()]
    yield from _counter("requests", "Requests answered.", "api", counts)
    durations = HistogramMetricFamily(
        "kbroker_request_duration_seconds", "From a request to its response, with any wait.", labels=["api"]
    )
    bounds = [*(str(float(bound)) for bound in BUCKET_BOUNDS_S), "+Inf"]
    for key, latencies in traffic.latencies.items():
        buckets = list(zip(bounds, accumulate(latencies.counts), strict=True))
        durations.add_metric([api_name(key)], buckets, latencies.total_s)
    yield durations
    produced = (((name,), size) for name, size in traffic.produced_bytes.copy().items())
    yield from _counter("produced_bytes", "Record batches that producers sent.", "topic", produced)
    fetched = (((name,), size) for name, size in traffic.fetched_bytes.copy().items())
    yield from _counter("fetched_bytes", "Record batches that consumers were sent.", "topic", fetched)


def _logs(cluster: Cluster) -> Iterator[Metric]:
    topics, labels = list(cluster.topics), "topic partition"

    def samples(value_of: Callable[[PartitionLog], int]) -> Samples:
        for topic in topics:
            yield from (((topic.name, index), value_of(each.log)) for index, each in enumerate(topic.partitions))

    yield from _gauge("log_size_bytes", "The size of the log.", labels, samples(lambda log: log.size_bytes))
    yield from _gauge("log_start_offset", "The first offset.", labels, samples(lambda log: log.log_start_offset))
    yield from _gauge("log_end_offset", "The next offset.", labels, samples(lambda log: log.log_end_offset))


def _brokers(views: list[BrokerView]) -> Iterator[Metric]:
    for name, field, meaning in (
        ("running", "is_running", "1 if the broker is running."),
        ("controller", "is_controller", "1 if it is the controller."),
        ("isolated", "is_isolated", "1 if it is cut off from the other brokers."),
        ("fenced", "is_fenced", "1 if the controller does not count on it."),
        ("replication_held", "is_replication_held", "1 if a test keeps it from copying records."),
    ):
        yield from _gauge(f"broker_{name}", meaning, "broker", [((each.id,), getattr(each, field)) for each in views])


def _replication(console: Console) -> Iterator[Metric]:
    cluster, labels = console.cluster, "topic partition"
    partitions = cluster.topics.partitions()

    def samples(value_of: Callable[[Partition], int]) -> Samples:
        return ((each.name, value_of(each)) for each in partitions)

    leaders = samples(lambda each: each.state.leader if each.has_leader else NO_LEADER)
    yield from _gauge("partition_leader", "The leader's broker id, or -1.", labels, leaders)
    epochs = samples(lambda each: each.state.leader_epoch)
    yield from _gauge("partition_leader_epoch", "The leader epoch.", labels, epochs)
    for name, field, meaning in (
        ("in_sync", "is_in_sync", "1 if the replica is in the in-sync set."),
        ("start_offset", "start_offset", "The replica's first offset."),
        ("high_watermark", "high_watermark", "The replica's high watermark."),
        ("end_offset", "end_offset", "The replica's next offset."),
    ):
        values = (
            ((*at.name, it.broker_id), getattr(it, field)) for at in partitions for it in replicas_of(cluster, at)
        )
        yield from _gauge(f"replica_{name}", meaning, f"{labels} broker", values)
    elections = [((kind,), count) for kind, count in console.history.election_counts.items()]
    yield from _counter("leader_elections", "Elections that gave a partition a new leader.", "kind", elections)


def _groups(cluster: Cluster) -> Iterator[Metric]:
    groups, labels = list(cluster.groups.all_groups()), "group topic partition"

    def samples(values_of: Callable[[str], Iterable[tuple[TopicPartition, int]]]) -> Samples:
        for group in groups:
            yield from (((group.group_id, *place), value) for place, value in values_of(group.group_id))
            yield None

    sizes = (((group.group_id,), len(group.members)) for group in groups)
    yield from _gauge("group_members", "Members of the group.", "group", sizes)
    commits = samples(partial(committed_offsets, cluster))
    yield from _gauge("group_committed_offset", "The group's committed offset.", labels, commits)
    yield from _gauge("group_lag", "Offsets beyond the group's commit.", labels, samples(partial(offset_lags, cluster)))
    locks = samples(lambda name: ((at, it.window.acquired_count) for at, it in share_partitions(cluster, name)))
    yield from _gauge("group_acquired_records", "Records that a share group's members hold.", labels, locks)


def _gauge(name: str, meaning: str, labels: str, samples: Samples) -> Iterator[Metric]:
    return _filled(partial(GaugeMetricFamily, f"kbroker_{name}", meaning, labels=labels.split()), samples)


def _counter(name: str, meaning: str, labels: str, samples: Samples) -> Iterator[Metric]:
    return _filled(partial(CounterMetricFamily, f"kbroker_{name}", meaning, labels=labels.split()), samples)


def _filled(new_family: Callable[[], GaugeMetricFamily | CounterMetricFamily], samples: Samples) -> Iterator[Metric]:
    yield new_family()
    remaining = iter(samples)
    while some := list(islice(remaining, _SAMPLES_AT_ONCE)):
        family = new_family()
        for labels, value in filter(None, some):
            family.add_metric([str(label) for label in labels], value)
        yield family
