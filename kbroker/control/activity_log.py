"""What the log says at `info`: changes to topics and groups, with their reasons. At `debug`: all that clients do."""

import logging

from kbroker.broker.cluster import Cluster
from kbroker.broker.events import AclChanged, BrokerConfigChanged
from kbroker.control.timeline import describe, error_codes
from kbroker.control.wording import listed, quoted
from kbroker.events import ConnectionClosed, ConnectionOpened, Event, Peer, RequestAnswered, RequestWatch
from kbroker.faults import api_name
from kbroker.groups.events import GroupDeleted, GroupEvent, OffsetsCommitted, RebalanceStarted
from kbroker.groups.share.events import DeliveryLimitReached
from kbroker.topics.events import PartitionsAdded, TopicConfigChanged, TopicCreated, TopicDeleted
from kbroker.transactions.events import AbortCause, TransactionAborted, TransactionEvent
from kbroker_protocol.errors import ErrorCode

logger = logging.getLogger(__name__)

_TOPIC_EVENTS = TopicCreated, TopicDeleted, PartitionsAdded, TopicConfigChanged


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
    if logger.isEnabledFor(logging.DEBUG):
        events.subscribe(ConnectionOpened, lambda event: logger.debug("%s connected", _address(event.peer)))
        events.subscribe(ConnectionClosed, lambda event: logger.debug("%s disconnected", _address(event.peer)))
        events.watch(RequestWatch(_log_request))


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
