"""The requests to which Kafka can give an error. A realistic fault lets the others pass, and waits for one of these."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from kbroker.api.dispatch.faults.hits import Hit
from kbroker.broker.replicas.replica import Replica
from kbroker.groups.records import GroupKind
from kbroker_protocol.batch import HEADER_BYTES, MAGIC, BatchHeader, read_header
from kbroker_protocol.topic_partition import TopicPartition

_ALL_ACKS, _NO_ACKS = -1, 0
_FIRST_EPOCH = 0
_LOG_START_TIMESTAMPS = frozenset({-2, -4})  # the earliest offset, and the earliest on the broker's own disk
_GROUP_KEY, _TRANSACTION_KEY = 0, 1
_PREFERRED, _UNCLEAN = 0, 1


class Occasion(NamedTuple):
    words: str
    """Ends "Kafka gives it only to ...", for a fault that never fired."""
    holds: Callable[[Hit], bool]


def since(version: int) -> Occasion:
    return Occasion(f"version {version} or later of the request", lambda hit: hit.call.version >= version)


def before(version: int) -> Occasion:
    return Occasion(f"version {version - 1} or earlier of the request", lambda hit: hit.call.version < version)


def sequenced_batches(partitions: Mapping[TopicPartition, Any]) -> Iterator[tuple[TopicPartition, BatchHeader]]:
    """Those of a Produce that come from an idempotent producer."""
    for name, data in partitions.items():
        header = read_header(data.records) if len(data.records or b"") >= HEADER_BYTES else None
        if header and header.magic == MAGIC and header.producer_id >= 0:
            yield name, header


def next_records(hit: Hit) -> Iterator[tuple[Replica, int]]:
    """The leader and the offset of each record that a Fetch would begin with."""
    for name, wanted in hit.partitions.items():
        leader = hit.call.node.replicas.find(*name)
        if leader and leader.is_leader and not leader.is_internal:
            offset = max(wanted.fetch_offset, leader.log.log_start_offset)
            if offset < leader.high_watermark:
                yield leader, offset


def acknowledged(hit: Hit) -> list[TopicPartition]:
    return [name for name, part in hit.partitions.items() if part and part.acknowledgement_batches]


def is_joining(hit: Hit) -> bool:
    """By a heartbeat, in which a member gives its own id."""
    return getattr(hit.request, "member_epoch", None) == _FIRST_EPOCH


def _is_static(hit: Hit) -> bool:
    """A heartbeat of the consumer protocol names its instance only as it joins."""
    groups = ((hit.call.cluster.groups.find(group_id), member_id) for group_id, member_id in hit.members)
    members = (group.members.get(member_id) for group, member_id in groups if group)
    is_named = getattr(hit.request, "group_instance_id", None) or getattr(hit.request, "instance_id", None)
    return bool(is_named) or any(member and member.instance_id for member in members)


def _is_in_classic_group(hit: Hit) -> bool:
    groups = (hit.call.cluster.groups.find(group_id) for group_id, _ in hit.members)
    return any(group and group.KIND is GroupKind.CLASSIC for group in groups)


def _member_of(*kinds: GroupKind) -> Occasion:
    def holds(hit: Hit) -> bool:
        groups = ((hit.call.cluster.groups.find(group_id), member_id) for group_id, member_id in hit.members)
        return any(
            (group.protocol_of(member_id) if member_id in group.members else group.KIND) in kinds
            for group, member_id in groups
            if group
        )

    return Occasion(f"a member with group.protocol={' or '.join(kinds)}", holds)


ACKS_ALL = Occasion("a write with acks=all", lambda hit: hit.request.acks == _ALL_ACKS)
AWAITED = Occasion("a write with acks=all or acks=1", lambda hit: hit.request.acks != _NO_ACKS)
IDEMPOTENT = Occasion("an idempotent producer", lambda hit: any(sequenced_batches(hit.partitions)))
TRANSACTIONAL = Occasion("a transactional producer", lambda hit: hit.transactional_id is not None)
NOT_TRANSACTIONAL = Occasion("a producer without a transactional id", lambda hit: hit.transactional_id is None)
RESUMING = Occasion("a producer that already has an epoch", lambda hit: hit.request.producer_epoch >= _FIRST_EPOCH)
COMMITTING = Occasion("a commit", lambda hit: hit.request.committed)

HAS_RECORD = Occasion("a consumer that has a record left to read", lambda hit: any(next_records(hit)))
KNOWS_LEADER_EPOCH = Occasion(
    "a client that sends the leader's epoch",
    lambda hit: any(part.current_leader_epoch >= _FIRST_EPOCH for part in hit.partitions.values()),
)
LOOKS_PAST_LOG_START = Occasion(
    "a request for the latest offset, or for one by time",
    lambda hit: any(part.timestamp not in _LOG_START_TIMESTAMPS for part in hit.partitions.values()),
)
IN_FETCH_SESSION = Occasion("a fetch in a session", lambda hit: hit.request.session_epoch > _FIRST_EPOCH)
WANTS_STABLE_OFFSETS = Occasion("a consumer that asks for stable offsets", lambda hit: hit.request.require_stable)

SEEKS_GROUP = Occasion("a search for a group's coordinator", lambda hit: hit.request.key_type == _GROUP_KEY)
SEEKS_TRANSACTION = Occasion(
    "a search for a transaction's coordinator", lambda hit: hit.request.key_type == _TRANSACTION_KEY
)

MEMBER = Occasion("a member of the group", lambda hit: bool(hit.members) and not is_joining(hit))
NEWCOMER = Occasion("a member that is joining", is_joining)
STATIC_MEMBER = Occasion("a member with a group.instance.id", _is_static)
CLASSIC_MEMBER = _member_of(GroupKind.CLASSIC)
IN_CLASSIC_GROUP = Occasion("a member of a group in which all have group.protocol=classic", _is_in_classic_group)
CONSUMER_MEMBER = _member_of(GroupKind.CONSUMER, GroupKind.STREAMS)

OPENS_SHARE_SESSION = Occasion("a session's first fetch", lambda hit: hit.request.share_session_epoch == _FIRST_EPOCH)
IN_SHARE_SESSION = Occasion("a request in a session", lambda hit: not OPENS_SHARE_SESSION.holds(hit))
CONTINUES_SHARE_SESSION = Occasion(
    "a request that neither opens nor closes its session", lambda hit: hit.request.share_session_epoch > _FIRST_EPOCH
)
ACKNOWLEDGES = Occasion("a request that acknowledges records", lambda hit: bool(acknowledged(hit)))

LOGIN = Occasion("a client on a SASL listener", lambda hit: hit.call.session.login is not None)
DELETES_BY_ID = Occasion("a deletion by topic id", lambda hit: any(each.name is None for each in hit.request.topics))
DELETES_BY_NAME = Occasion("a deletion by name", lambda hit: not DELETES_BY_ID.holds(hit))
NAMES_PARTITIONS = Occasion("an election that names its partitions", lambda hit: bool(hit.request.topic_partitions))
ELECTS_PREFERRED = Occasion("a preferred election", lambda hit: hit.request.election_type == _PREFERRED)
ELECTS_UNCLEAN = Occasion("an unclean election", lambda hit: hit.request.election_type == _UNCLEAN)
DELETES_CREDENTIALS = Occasion("a request that only deletes", lambda hit: not hit.request.upsertions)
CANCELS_REASSIGNMENTS = Occasion(
    "a request that only cancels",
    lambda hit: all(part.replicas is None for topic in hit.request.topics for part in topic.partitions),
)
