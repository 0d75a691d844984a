"""What each error stands for on Kafka: who can get it, what has happened by then, and whether the work is done.

An error that is not here leaves nothing behind: Kafka refuses the request before it does any of the work. Some, such
as NOT_LEADER_OR_FOLLOWER and COORDINATOR_NOT_AVAILABLE, can also come after a write that may or may not survive. They
stand for the refusal here, and REQUEST_TIMED_OUT for the write that survives.
"""

import enum
from collections.abc import Callable
from typing import NamedTuple

from kbroker.api.dispatch.faults import causes, occasions
from kbroker.api.dispatch.faults.hits import Hit
from kbroker.api.dispatch.faults.occasions import Occasion, before, since
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.faults import FaultRule
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey


class Work(enum.Enum):
    REFUSED = enum.auto()
    DONE = enum.auto()
    """And then the error is given all the same."""
    FAILS_BY_ITSELF = enum.auto()
    """After the cause, the handler finds the error, if there is one."""


class RealEvent(NamedTuple):
    occasions: tuple[Occasion, ...] = ()
    """All must hold."""
    cause: Callable[[Hit], Steps[None] | None] | None = None
    work: Work = Work.REFUSED
    told_as: ErrorCode | None = None
    """If Kafka tells the client something else."""
    is_always_real: bool = False
    """It makes no sense otherwise, so it needs no `realistic`."""


def _only(*needed: Occasion, after: Callable[[Hit], Steps[None] | None] | None = None) -> RealEvent:
    return RealEvent(needed, after)


def _done(*needed: Occasion) -> RealEvent:
    return RealEvent(needed, work=Work.DONE)


def _always(needed: Occasion, after: Callable[[Hit], None] | None = None) -> RealEvent:
    return RealEvent((needed,), after, is_always_real=True)


_NOTHING = RealEvent()
_DONE = _done()
_TRANSACTIONAL = _only(occasions.TRANSACTIONAL)
_PARTITION_IS_AWAY = _only(after=causes.outlast_writes_in_flight)
_TIMED_OUT_TRANSACTION = _only(occasions.TRANSACTIONAL, after=causes.abort_transaction)
_EXPIRED_ID = _only(occasions.TRANSACTIONAL, after=causes.expire_transactional_id)
_EVICTED = _only(occasions.MEMBER, after=causes.remove_member)
_GROUP_IS_GONE = _only(after=causes.delete_group)
_REBALANCING = _only(after=causes.rebalance)
_FAILED_LOGIN = _always(occasions.LOGIN, causes.fail_login)

_Events = dict[str, RealEvent]

_LEADER_EPOCH: _Events = dict.fromkeys(
    ("FENCED_LEADER_EPOCH", "UNKNOWN_LEADER_EPOCH"), _only(occasions.KNOWS_LEADER_EPOCH)
)
_MEMBER: _Events = {
    "UNKNOWN_MEMBER_ID": _EVICTED,
    "FENCED_INSTANCE_ID": _only(occasions.STATIC_MEMBER, after=causes.remove_member),
}
_GENERATION: _Events = _MEMBER | {"ILLEGAL_GENERATION": _EVICTED, "REBALANCE_IN_PROGRESS": _REBALANCING}
_COMMIT: _Events = _GENERATION | {
    "ILLEGAL_GENERATION": _only(occasions.MEMBER, after=causes.remove_classic_member),
    "GROUP_ID_NOT_FOUND": _only(occasions.MEMBER, since(6), after=causes.delete_group),
}
_HEARTBEAT: _Events = {
    "FENCED_MEMBER_EPOCH": _only(occasions.MEMBER),  # it stays, and joins again under the same id
    "GROUP_MAX_SIZE_REACHED": _only(occasions.NEWCOMER),
    "GROUP_ID_NOT_FOUND": _GROUP_IS_GONE,
}
_CONSUMER_HEARTBEAT = (
    _MEMBER | _HEARTBEAT | {"UNRELEASED_INSTANCE_ID": _only(occasions.STATIC_MEMBER, occasions.NEWCOMER)}
)
_TRANSACTION: _Events = {
    "PRODUCER_FENCED": _only(after=causes.start_successor),
    "INVALID_PRODUCER_EPOCH": _only(before(2), after=causes.abort_transaction),  # PRODUCER_FENCED took its place
    "INVALID_PRODUCER_ID_MAPPING": _EXPIRED_ID,
    "TRANSACTION_ABORTABLE": _only(since(4)),
}
_SHARE_SESSION: _Events = {
    "SHARE_SESSION_NOT_FOUND": _only(occasions.IN_SHARE_SESSION, after=causes.end_share_session),
    "INVALID_SHARE_SESSION_EPOCH": _only(occasions.CONTINUES_SHARE_SESSION),
    "NOT_LEADER_OR_FOLLOWER": _only(after=causes.lose_locks_with_leader),
    "FENCED_LEADER_EPOCH": _only(after=causes.lose_locks_with_leader),
}

REAL_EVENTS: dict[ApiKey, _Events] = {
    ApiKey.PRODUCE: {
        # At acks=1 it is the client that runs out of time, and it reports this error too.
        "REQUEST_TIMED_OUT": _done(occasions.AWAITED),
        "NOT_ENOUGH_REPLICAS": _only(occasions.ACKS_ALL, after=causes.outlast_writes_in_flight),
        "NOT_ENOUGH_REPLICAS_AFTER_APPEND": _done(occasions.ACKS_ALL),
        "NOT_LEADER_OR_FOLLOWER": _PARTITION_IS_AWAY,
        "KAFKA_STORAGE_ERROR": _PARTITION_IS_AWAY,
        "UNKNOWN_TOPIC_OR_PARTITION": _PARTITION_IS_AWAY,
        "UNKNOWN_TOPIC_ID": _only(since(13), after=causes.outlast_writes_in_flight),
        "DUPLICATE_SEQUENCE_NUMBER": _done(occasions.IDEMPOTENT),
        "OUT_OF_ORDER_SEQUENCE_NUMBER": _only(occasions.IDEMPOTENT),
        "UNKNOWN_PRODUCER_ID": _only(occasions.IDEMPOTENT),
        "CLUSTER_AUTHORIZATION_FAILED": _only(occasions.IDEMPOTENT),
        "INVALID_PRODUCER_EPOCH": _only(occasions.IDEMPOTENT, after=causes.abort_transaction),
        "INVALID_PRODUCER_ID_MAPPING": _EXPIRED_ID,
        "INVALID_TXN_STATE": _TRANSACTIONAL,
        "TRANSACTIONAL_ID_AUTHORIZATION_FAILED": _TRANSACTIONAL,
        "TRANSACTION_ABORTABLE": _only(occasions.TRANSACTIONAL, since(11)),
        "CONCURRENT_TRANSACTIONS": _only(occasions.TRANSACTIONAL, since(12), after=causes.outlast_writes_in_flight),
        "UNSUPPORTED_COMPRESSION_TYPE": _only(before(7)),
    },
    ApiKey.FETCH: _LEADER_EPOCH
    | {
        "OFFSET_OUT_OF_RANGE": RealEvent((occasions.HAS_RECORD,), causes.expire_next_records, Work.FAILS_BY_ITSELF),
        "UNKNOWN_TOPIC_ID": _only(since(13)),
        "INCONSISTENT_TOPIC_ID": _only(since(13)),
        "KAFKA_STORAGE_ERROR": _only(since(6)),
        "UNSUPPORTED_COMPRESSION_TYPE": _only(before(10)),
        "FETCH_SESSION_ID_NOT_FOUND": _always(occasions.IN_FETCH_SESSION, causes.evict_fetch_session),
        "INVALID_FETCH_SESSION_EPOCH": _always(occasions.IN_FETCH_SESSION),
        "FETCH_SESSION_TOPIC_ID_ERROR": _always(occasions.IN_FETCH_SESSION),
    },
    ApiKey.LIST_OFFSETS: _LEADER_EPOCH
    | {
        "OFFSET_NOT_AVAILABLE": _only(since(5), occasions.LOOKS_PAST_LOG_START),
        "LEADER_NOT_AVAILABLE": _only(before(5), occasions.LOOKS_PAST_LOG_START),
    },
    ApiKey.OFFSET_FOR_LEADER_EPOCH: _LEADER_EPOCH,
    ApiKey.METADATA: {"LISTENER_NOT_FOUND": _always(since(6)), "UNKNOWN_TOPIC_ID": _only(since(12))},
    ApiKey.FIND_COORDINATOR: {
        "GROUP_AUTHORIZATION_FAILED": _only(occasions.SEEKS_GROUP),
        "TRANSACTIONAL_ID_AUTHORIZATION_FAILED": _only(occasions.SEEKS_TRANSACTION),
    },
    ApiKey.JOIN_GROUP: _MEMBER
    | {"REBALANCE_IN_PROGRESS": _REBALANCING, "GROUP_MAX_SIZE_REACHED": _only(after=causes.remove_member)},
    ApiKey.SYNC_GROUP: _GENERATION,
    ApiKey.HEARTBEAT: _GENERATION | {"COORDINATOR_LOAD_IN_PROGRESS": RealEvent(told_as=ErrorCode.NONE)},
    ApiKey.LEAVE_GROUP: _MEMBER,
    ApiKey.CONSUMER_GROUP_HEARTBEAT: _CONSUMER_HEARTBEAT,
    ApiKey.STREAMS_GROUP_HEARTBEAT: _CONSUMER_HEARTBEAT,
    ApiKey.SHARE_GROUP_HEARTBEAT: _HEARTBEAT
    | {"UNKNOWN_MEMBER_ID": _only(occasions.MEMBER, after=causes.remove_share_member)},
    ApiKey.OFFSET_COMMIT: _COMMIT
    | {
        "GROUP_ID_NOT_FOUND": _only(occasions.MEMBER, since(9), after=causes.delete_group),
        "ILLEGAL_GENERATION": _only(occasions.CLASSIC_MEMBER, after=causes.remove_member),
        "REBALANCE_IN_PROGRESS": _only(
            occasions.CLASSIC_MEMBER, occasions.IN_CLASSIC_GROUP, after=causes.overtake_commit
        ),
        "STALE_MEMBER_EPOCH": _only(occasions.CONSUMER_MEMBER),
        "UNKNOWN_TOPIC_ID": _only(since(10)),
    },
    ApiKey.OFFSET_FETCH: {
        "UNKNOWN_TOPIC_ID": _only(since(10)),
        "UNKNOWN_MEMBER_ID": _only(occasions.CONSUMER_MEMBER, after=causes.remove_member),
        "STALE_MEMBER_EPOCH": _only(occasions.CONSUMER_MEMBER),
        "UNSTABLE_OFFSET_COMMIT": _only(occasions.WANTS_STABLE_OFFSETS),
    },
    ApiKey.OFFSET_DELETE: {"GROUP_ID_NOT_FOUND": _GROUP_IS_GONE},
    ApiKey.DESCRIBE_GROUPS: {"GROUP_ID_NOT_FOUND": _only(since(6))},
    ApiKey.DELETE_GROUPS: {"GROUP_ID_NOT_FOUND": _GROUP_IS_GONE},
    ApiKey.DELETE_SHARE_GROUP_OFFSETS: {"GROUP_ID_NOT_FOUND": _GROUP_IS_GONE},
    ApiKey.SHARE_FETCH: _SHARE_SESSION
    | {
        "SHARE_SESSION_LIMIT_REACHED": _only(occasions.OPENS_SHARE_SESSION),
        "INVALID_RECORD_STATE": _always(occasions.ACKNOWLEDGES, causes.expire_locks),
    },
    ApiKey.SHARE_ACKNOWLEDGE: _SHARE_SESSION
    | {"INVALID_RECORD_STATE": _only(occasions.ACKNOWLEDGES, after=causes.expire_locks)},
    ApiKey.INIT_PRODUCER_ID: {
        "PRODUCER_FENCED": _only(occasions.TRANSACTIONAL, occasions.RESUMING, after=causes.start_successor),
        "INVALID_PRODUCER_EPOCH": _only(
            occasions.TRANSACTIONAL, occasions.RESUMING, before(4), after=causes.start_successor
        ),
        "INVALID_PRODUCER_ID_MAPPING": _EXPIRED_ID,
        "CONCURRENT_TRANSACTIONS": _TIMED_OUT_TRANSACTION,  # which the earlier producer left open
        "TRANSACTION_ABORTABLE": _only(occasions.TRANSACTIONAL, since(5)),
        "NOT_COORDINATOR": _TRANSACTIONAL,
        "COORDINATOR_NOT_AVAILABLE": _TRANSACTIONAL,
        "CLUSTER_AUTHORIZATION_FAILED": _only(occasions.NOT_TRANSACTIONAL),
        "INVALID_TXN_STATE": _TRANSACTIONAL,
        "INVALID_TRANSACTION_TIMEOUT": _TRANSACTIONAL,
        "TRANSACTIONAL_ID_AUTHORIZATION_FAILED": _TRANSACTIONAL,
    },
    ApiKey.ADD_PARTITIONS_TO_TXN: _TRANSACTION | {"TRANSACTION_ABORTABLE": _only(since(5))},
    ApiKey.ADD_OFFSETS_TO_TXN: _TRANSACTION,
    ApiKey.TXN_OFFSET_COMMIT: _COMMIT
    | _TRANSACTION
    | {
        # The group's coordinator answers as a partition's leader does, in every version.
        "PRODUCER_FENCED": RealEvent(cause=causes.start_successor, told_as=ErrorCode.INVALID_PRODUCER_EPOCH),
        "INVALID_PRODUCER_EPOCH": _TIMED_OUT_TRANSACTION,
        "COORDINATOR_LOAD_IN_PROGRESS": _only(since(2)),
        "STALE_MEMBER_EPOCH": _only(occasions.CONSUMER_MEMBER, since(6)),
        "UNKNOWN_TOPIC_ID": _only(since(6)),
    },
    ApiKey.END_TXN: _TRANSACTION | {"INVALID_TXN_STATE": _only(occasions.COMMITTING, after=causes.abort_transaction)},
    # Programs take "already there" and "already gone" for success, so what those claim must be true.
    ApiKey.CREATE_TOPICS: {"TOPIC_ALREADY_EXISTS": _DONE, "THROTTLING_QUOTA_EXCEEDED": _only(since(6))},
    ApiKey.CREATE_PARTITIONS: {"INVALID_PARTITIONS": _DONE, "THROTTLING_QUOTA_EXCEEDED": _only(since(3))},
    ApiKey.DELETE_TOPICS: {
        "UNKNOWN_TOPIC_OR_PARTITION": _done(occasions.DELETES_BY_NAME),
        "UNKNOWN_TOPIC_ID": _done(occasions.DELETES_BY_ID),
        "TOPIC_DELETION_DISABLED": _only(since(3)),
        "THROTTLING_QUOTA_EXCEEDED": _only(since(5)),
    },
    ApiKey.ELECT_LEADERS: {
        "ELECTION_NOT_NEEDED": _done(occasions.NAMES_PARTITIONS),
        "UNKNOWN_TOPIC_OR_PARTITION": _only(occasions.NAMES_PARTITIONS),
        "PREFERRED_LEADER_NOT_AVAILABLE": _only(occasions.ELECTS_PREFERRED),
        "ELIGIBLE_LEADERS_NOT_AVAILABLE": _only(occasions.ELECTS_UNCLEAN),
    },
    ApiKey.ALTER_PARTITION_REASSIGNMENTS: {"NO_REASSIGNMENT_IN_PROGRESS": _done(occasions.CANCELS_REASSIGNMENTS)},
    ApiKey.ALTER_USER_SCRAM_CREDENTIALS: {"RESOURCE_NOT_FOUND": _done(occasions.DELETES_CREDENTIALS)},
    ApiKey.SASL_HANDSHAKE: {"UNSUPPORTED_SASL_MECHANISM": _FAILED_LOGIN, "ILLEGAL_SASL_STATE": _FAILED_LOGIN},
    ApiKey.SASL_AUTHENTICATE: {"SASL_AUTHENTICATION_FAILED": _FAILED_LOGIN, "ILLEGAL_SASL_STATE": _FAILED_LOGIN},
}

# These tell the client that its records are stored, so they are, whatever the request and without `realistic` too.
_STORED = frozenset({ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND, ErrorCode.DUPLICATE_SEQUENCE_NUMBER})


def event_behind(rule: FaultRule) -> RealEvent:
    usual = _DONE if rule.code is ErrorCode.REQUEST_TIMED_OUT else _NOTHING  # nothing takes back what came too late
    event = REAL_EVENTS.get(rule.api_key, {}).get(rule.code.name, usual)
    if rule.realistic or event.is_always_real:
        return event
    return _DONE if rule.code in _STORED else _NOTHING
