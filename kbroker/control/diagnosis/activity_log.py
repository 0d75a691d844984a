"""What the log says at `info`: changes to topics, groups and brokers, with reasons. At `debug`: all clients do."""

import logging
from collections import defaultdict
from collections.abc import Iterator

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import AclChanged, BrokerConfigChanged, NodeChanged, PartitionChanged
from kbroker.control.diagnosis.timeline import describe, error_codes
from kbroker.control.wording import joined, listed, quoted
from kbroker.controller.partition_state import NO_LEADER, PartitionState, without
from kbroker.events import (
    BrokerStopping,
    ConnectionClosed,
    ConnectionOpened,
    Event,
    Peer,
    RequestAnswered,
    RequestWatch,
)
from kbroker.faults import api_name
from kbroker.groups.events import GroupDeleted, GroupEvent, OffsetsCommitted, RebalanceStarted
from kbroker.groups.share.events import DeliveryLimitReached
from kbroker.topics.events import PartitionsAdded, TopicConfigChanged, TopicCreated, TopicDeleted
from kbroker.transactions.events import AbortCause, TransactionAborted, TransactionEvent
from kbroker_protocol.errors import ErrorCode

logger = logging.getLogger(__name__)

_TOPIC_EVENTS = TopicCreated, TopicDeleted, PartitionsAdded, TopicConfigChanged
_GATHERING_MS = 250


def log_activity(cluster: Cluster) -> None:
    events = cluster.events
    for event_type in (
        *_TOPIC_EVENTS,
        AclChanged,
        BrokerConfigChanged,
        GroupEvent,
        DeliveryLimitReached,
        TransactionEvent,
    ):
        events.subscribe(event_type, _log_event)
    _ReplicationLog(cluster)
    if logger.isEnabledFor(logging.DEBUG):
        events.subscribe(ConnectionOpened, lambda event: logger.debug("%s connected", _address(event.peer)))
        events.subscribe(ConnectionClosed, lambda event: logger.debug("%s disconnected", _address(event.peer)))
        events.watch(RequestWatch(_log_request))


class _ReplicationLog:
    """One crash changes every partition of a broker, so those that change alike at about one time share a line."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._gathered: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        """Partitions, by what happened to them and why."""
        cluster.events.subscribe(PartitionChanged, self._gather)
        cluster.events.subscribe(NodeChanged, self._log_node)
        cluster.events.subscribe(BrokerStopping, lambda _: self._flush())

    def _gather(self, event: PartitionChanged) -> None:
        if not self._gathered:
            self._cluster.timers.set(self, self._cluster.clock.monotonic_ms() + _GATHERING_MS, self._flush)
        for what in _partition_changes(event.before, event.after):
            self._gathered[what, event.cause].append(str(event.name))

    def _log_node(self, event: NodeChanged) -> None:
        """Its effects on partitions are published before it, and are logged after it."""
        text = f"broker {event.node_id} {event.change}"
        self._flush(except_cause=text)
        logger.info("%s", text)
        self._flush()

    def _flush(self, except_cause: str | None = None) -> None:
        for what, cause in [key for key in self._gathered if key[1] != except_cause]:
            logger.info("%s %s, because %s", what, joined(self._gathered.pop((what, cause))), cause)


def _partition_changes(before: PartitionState, after: PartitionState) -> Iterator[str]:
    """Each is followed by the partitions' names."""
    if after.leader != before.leader:
        yield "no broker leads" if after.leader == NO_LEADER else f"broker {after.leader} was elected to lead"
    for node_ids, what in (
        (without(after.replicas, *before.replicas), "was given a replica of"),
        (without(after.in_sync, *before.in_sync), "joined the in-sync set of"),
        (without(before.in_sync, *after.in_sync), "left the in-sync set of"),
        (without(before.replicas, *after.replicas), "gave up its replica of"),
    ):
        yield from (f"broker {node_id} {what}" for node_id in node_ids)


def _log_event(event: Event) -> None:
    level = logging.DEBUG if _is_routine(event) else logging.INFO
    if logger.isEnabledFor(level) and (text := _describe(event)):
        logger.log(level, "%s", text)


def _is_routine(event: Event) -> bool:
    if isinstance(event, TransactionAborted):
        return event.cause is AbortCause.REQUESTED
    return isinstance(event, OffsetsCommitted | TransactionEvent)


def _describe(event: Event) -> str | None:
    """Adds what a test's timeline has no room for."""
    match event:
        case RebalanceStarted():
            own_words = f" (its client says {quoted(event.client_reason)})" if event.client_reason else ""
            return f"group {quoted(event.group_id)} began to rebalance, because {event.cause.value}{own_words}"
        case GroupDeleted():
            return f"group {quoted(event.group_id)} was deleted"
        case TopicConfigChanged():
            overrides = listed([f"{name}={value}" for name, value in event.configs.items()])
            return f"topic {quoted(event.name)} now overrides {overrides or 'nothing'}"
        case BrokerConfigChanged():
            return f"the {'cluster' if event.node_id is None else 'broker'}'s settings were changed"
    return describe(event)


def _log_request(event: RequestAnswered) -> None:
    what = f"{api_name(event.request.API_KEY)} v{event.version}"
    errors = ", ".join(ErrorCode(code).name for code in sorted(set(error_codes(event.response))) if code)
    logger.debug("%s, client %s: %s: %s", _address(event.peer), quoted(event.client_id), what, errors or "ok")


def _address(peer: Peer) -> str:
    return f"{peer.client_host}:{peer.client_port}"
