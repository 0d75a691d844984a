"""Likely causes of "my consumer gets nothing", and of failures to come on Kafka 4, each given only on evidence.

Only the first few requests of each kind on a connection are watched, which is when a consumer chooses its topics and
its place in them. After that, fetches cost what they always do, and produce requests are never looked at.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, cast

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import DroppedVersionUsed, PartitionChanged
from kbroker.control.diagnosis.hint import WATCHED_REQUESTS, Hint, remember
from kbroker.control.pacing import Pace
from kbroker.control.wording import quoted
from kbroker.events import ConnectionOpened, RequestAnswered, RequestWatch
from kbroker.faults import api_name
from kbroker.groups.events import RebalanceCompleted
from kbroker.groups.share.events import StartedAtEnd
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey

if TYPE_CHECKING:
    from kbroker.control.diagnosis.consumer_hints import ConsumerHints
    from kbroker_protocol.messages.metadata import MetadataResponse

_WATCHED_APIS = frozenset({ApiKey.METADATA, ApiKey.LIST_OFFSETS, ApiKey.FETCH})
_FRESH_MS = 600_000


class Hints:
    def __init__(self, cluster: Cluster) -> None:
        self.has_had_clients = False
        self._cluster = cluster
        self._losses: dict[str, str] = {}
        """By topic name, and only the latest few."""
        self._fresh_since_ms: dict[Hint, int | None] = {}
        """When each hint that holds was first gathered, or None once it has been dismissed."""
        self._dropped_version: DroppedVersionUsed | None = None
        cluster.events.subscribe(DroppedVersionUsed, self._on_dropped_version)
        cluster.events.subscribe(ConnectionOpened, self._on_connection)
        cluster.events.subscribe(RebalanceCompleted, lambda event: self._consumers.note_rebalance(event))
        cluster.events.subscribe(PartitionChanged, self._on_partition_change)
        cluster.events.subscribe(StartedAtEnd, lambda event: self._consumers.note_share_start(event))
        cluster.events.watch(RequestWatch(self._on_request, _WATCHED_APIS, first=WATCHED_REQUESTS))

    @cached_property
    def _consumers(self) -> "ConsumerHints":
        from kbroker.control.diagnosis.consumer_hints import ConsumerHints

        return ConsumerHints(self._cluster)

    def current(self) -> list[Hint]:
        """Without a pause, for a broker that is stopping or a test that has failed."""
        return [hint for hint in self._search() if hint]

    async def gather(self) -> list[Hint]:
        hints = [hint async for hint in Pace(self._cluster).each(self._search()) if hint]
        self._fresh_since_ms = {hint: self._fresh_since_ms.get(hint, self._cluster.clock.wall_ms()) for hint in hints}
        return hints

    def fresh(self) -> list[Hint]:
        """For a page that stays open: those gathered last, without any that are old or have been dismissed."""
        since, age_ms = self._fresh_since_ms.items(), self._cluster.clock.age_ms
        return [hint for hint, since_ms in since if since_ms is not None and age_ms(since_ms) < _FRESH_MS]

    def dismiss(self, text: str) -> None:
        self._fresh_since_ms |= {hint: None for hint in self._fresh_since_ms if hint.text == text}

    def forget(self) -> None:
        self._fresh_since_ms.clear()
        self._losses.clear()
        self._consumers.forget()
        self._dropped_version = None

    def note_reader(self, topic_name: str, who: str, *, uncommitted: bool = False) -> None:
        """For whoever reads without a connection."""
        self._consumers.note_reader(topic_name, who, uncommitted=uncommitted)

    def _search(self) -> Iterator[Hint | None]:
        """Yields None where it may be paused."""
        yield from self._consumers.late_starts()
        yield from [Hint(("loss", name), text) for name, text in self._losses.items()]
        yield from self._troubled_partitions()
        yield from self._consumers.near_misses()
        yield from self._consumers.open_transactions()
        yield from self._consumers.lost_assignments()
        if self._dropped_version:
            yield Hint("dropped version", dropped_version_hint(self._dropped_version))

    def _on_dropped_version(self, event: DroppedVersionUsed) -> None:
        self._dropped_version = self._dropped_version or event

    def _on_connection(self, _: ConnectionOpened) -> None:
        self.has_had_clients = True

    def _on_request(self, event: RequestAnswered) -> None:
        if event.request.API_KEY != ApiKey.METADATA:
            self._consumers.note_request(event)
        elif event.response:
            for topic in cast("MetadataResponse", event.response).topics:
                if topic.name and topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                    self.note_reader(topic.name, f"client {quoted(event.client_id)} asked for", uncommitted=True)

    def _on_partition_change(self, event: PartitionChanged) -> None:
        from kbroker.control.diagnosis.cluster_hints import describe_loss

        if text := describe_loss(self._cluster, event):
            remember(self._losses, event.name.topic, text)

    def _troubled_partitions(self) -> Iterator[Hint | None]:
        """One for each kind of trouble, since a node that fails takes many partitions with it."""
        from kbroker.control.diagnosis.cluster_hints import find_trouble

        cluster, kinds = self._cluster, set()
        topics = sorted(cluster.topics, key=lambda topic: topic.is_internal) if len(cluster.links.nodes) > 1 else []
        for partition in (partition for topic in topics for partition in topic.partitions):
            if not partition.is_deleted and (found := find_trouble(cluster, partition)) and found[0] not in kinds:
                kinds.add(found[0])
                yield Hint((found[0], partition.name), found[1])
            yield None


def dropped_version_hint(used: DroppedVersionUsed) -> str:
    return (
        f"client {quoted(used.client_id)} sent {api_name(used.api_key)} v{used.version}, which works here but "
        "which Kafka 4 refuses; upgrade the client, or set kafka.release to the release that you run"
    )


def no_client_hint(address: str) -> str:
    return f"no client has connected to {address}; check that the application is given this as bootstrap.servers"
