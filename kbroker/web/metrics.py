"""`/metrics`, in Prometheus's text format. Its library does the writing, and so the escaping of labels."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from kbroker.broker.broker import Broker
from kbroker.control.groups import committed_offsets, share_partitions
from kbroker.faults import api_name
from kbroker.web.console import CONSOLE, Console
from kbroker.web.traffic import BUCKET_BOUNDS_S, Traffic
from kbroker.web.trends import offset_lags
from kbroker_protocol.errors import ErrorCode

routes = web.RouteTableDef()

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Samples = Iterable[tuple[tuple[object, ...], float]]
"""Each value after its labels."""


@routes.get("/metrics")
async def scrape(request: web.Request) -> web.Response:
    console = request.app[CONSOLE]
    console.traffic.begin()
    return web.Response(body=generate_latest(_BrokerCollector(console)), headers={"Content-Type": _CONTENT_TYPE})


class _BrokerCollector(Collector):
    def __init__(self, console: Console) -> None:
        self._console = console

    def collect(self) -> Iterator[Metric]:
        console = self._console
        yield _gauge("connections", "Open connections of Kafka clients.", "", [((), len(console.history.open))])
        errors = (((api_name(key), ErrorCode(code).name), n) for (key, code), n in console.history.error_counts.items())
        yield _counter("request_errors", "Responses that held this error.", "api error", errors)
        yield from _traffic(console.traffic)
        yield from _logs(console.broker)
        yield from _groups(console.broker)


def _traffic(traffic: Traffic) -> Iterator[Metric]:
    counts = (((api_name(key),), sum(latencies.counts)) for key, latencies in traffic.latencies.items())
    yield _counter("requests", "Requests answered.", "api", counts)
    durations = HistogramMetricFamily(
        "kbroker_request_duration_seconds", "From a request to its response, with any wait.", labels=["api"]
    )
    bounds = [*(str(float(bound)) for bound in BUCKET_BOUNDS_S), "+Inf"]
    for key, latencies in traffic.latencies.items():
        buckets = list(zip(bounds, accumulate(latencies.counts), strict=True))
        durations.add_metric([api_name(key)], buckets, latencies.total_s)
    yield durations
    produced = (((name,), size) for name, size in traffic.produced_bytes.items())
    yield _counter("produced_bytes", "Record batches that producers sent.", "topic", produced)
    fetched = (((name,), size) for name, size in traffic.fetched_bytes.items())
    yield _counter("fetched_bytes", "Record batches that consumers were sent.", "topic", fetched)


def _logs(broker: Broker) -> Iterator[Metric]:
    logs = [((topic.name, index), each.log) for topic in broker.topics for index, each in enumerate(topic.partitions)]
    labels = "topic partition"
    yield _gauge("log_size_bytes", "The size of the log.", labels, ((at, log.size_bytes) for at, log in logs))
    yield _gauge("log_start_offset", "The first offset.", labels, ((at, log.log_start_offset) for at, log in logs))
    yield _gauge("log_end_offset", "The next offset.", labels, ((at, log.log_end_offset) for at, log in logs))


def _groups(broker: Broker) -> Iterator[Metric]:
    sizes = {group.group_id: len(group.members) for group in broker.groups.all_groups()}
    yield _gauge("group_members", "Members of the group.", "group", (((name,), size) for name, size in sizes.items()))
    labels = "group topic partition"
    commits = (((name, *at), offset) for name in sizes for at, offset in committed_offsets(broker, name).items())
    yield _gauge("group_committed_offset", "The group's committed offset.", labels, commits)
    lags = (((name, *at), lag) for name in sizes for at, lag in offset_lags(broker, name))
    yield _gauge("group_lag", "Offsets beyond the group's commit.", labels, lags)
    shares = (((name, *at), share) for name in sizes for at, share in share_partitions(broker, name).items())
    locks = ((at, share.window.acquired_count) for at, share in shares)
    yield _gauge("group_acquired_records", "Records that a share group's members hold.", labels, locks)


def _gauge(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"kbroker_{name}", meaning, labels=labels.split()), samples)


def _counter(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"kbroker_{name}", meaning, labels=labels.split()), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples:
        family.add_metric([str(label) for label in labels], value)
    return family
