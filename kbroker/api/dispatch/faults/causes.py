"""What has happened by the time that Kafka gives an error. Each makes that so, or raises KafkaError if it is so."""

from collections.abc import Callable

from msgspec.structs import replace

from kbroker.api.dispatch.faults.hits import Hit
from kbroker.api.dispatch.faults.occasions import (
    CLASSIC_MEMBER,
    acknowledged,
    is_joining,
    next_records,
    sequenced_batches,
)
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.faults import Effect, FaultRule, Target
from kbroker.transactions.events import AbortCause
from kbroker.transactions.transaction import IDLE, NO_PRODUCER
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.topic_partition import TopicIdPartition, TopicPartition

_LEAVING_EPOCH = -1
_MAX_WRITES_BEHIND = 4  # an idempotent producer has at most five in flight


def outlast_writes_in_flight(hit: Hit) -> None:
    """Were only a producer's first batch refused, the log would take its second, and then refuse the first for good."""
    topics = hit.call.cluster.topics
    first_writes = {
        (name, header.producer_id) for name, header in sequenced_batches(hit.partitions) if not header.base_sequence
    }

    def is_unknown(name: TopicPartition, producer_id: int) -> bool:
        partition = topics.find_partition(name)
        return partition is not None and producer_id not in partition.log.producers.by_id

    def is_out_of_turn(target: Target) -> bool:
        return any(
            header.base_sequence and (name, header.producer_id) in first_writes and is_unknown(name, header.producer_id)
            for name, header in sequenced_batches(target.partitions())
        )

    def lasts() -> bool:
        return any(is_unknown(*each) for each in first_writes)

    _prolong(hit, hit.rule.code, is_out_of_turn, lasts, times=_MAX_WRITES_BEHIND)


def expire_next_records(hit: Hit) -> None:
    for leader, offset in list(next_records(hit)):
        leader.raise_log_start(offset + 1)


def evict_fetch_session(hit: Hit) -> None:
    hit.call.node.fetch_sessions.close(hit.call.session)


def remove_member(hit: Hit) -> None:
    for group_id, member_id in hit.members:
        hit.call.cluster.groups.dismiss_member(group_id, member_id)


def remove_classic_member(hit: Hit) -> None:
    """To a member of another kind, an illegal generation says only that its epoch is stale."""
    if CLASSIC_MEMBER.holds(hit):
        remove_member(hit)


def remove_share_member(hit: Hit) -> None:
    hit.handler.handle(hit.call, replace(hit.request, member_epoch=_LEAVING_EPOCH))


def rebalance(hit: Hit) -> None:
    for group_id in hit.groups:
        hit.call.cluster.groups.force_rebalance(group_id)


def overtake_commit(hit: Hit) -> None:
    """The member must rejoin, or a commit that beat its next heartbeat would be taken, and undo the fault."""
    groups, group_id, committer = hit.call.cluster.groups, hit.request.group_id, hit.target.committer
    _, generation = committer

    def lasts() -> bool:
        """A failover forgets the rebalance, and leaves the group stable in the same generation."""
        group = groups.find(group_id)
        return group is not None and not group.is_settled and group.generation == generation

    rebalance(hit)
    _prolong(hit, ErrorCode.REBALANCE_IN_PROGRESS, lambda target: target.committer == committer, lasts, times=None)


def delete_group(hit: Hit) -> None:
    """To a member that is joining, the error says only that the id belongs to another kind of group."""
    groups = hit.call.cluster.groups
    for group_id in () if is_joining(hit) else filter(groups.find, hit.groups):
        groups.dismiss_members(group_id)
        groups.delete(group_id)


def abort_transaction(hit: Hit) -> Steps[None]:
    """As its time-out would."""
    transactional_id = hit.transactional_id
    if transactional_id and (aborting := hit.call.cluster.transactions.abort(transactional_id, AbortCause.INJECTED)):
        yield aborting


def start_successor(hit: Hit) -> Steps[None]:
    """Another producer takes the transactional id."""
    coordinator, transactional_id = hit.call.cluster.transactions, hit.transactional_id or ""
    yield from abort_transaction(hit)
    yield from coordinator.init_producer(transactional_id, NO_PRODUCER, coordinator.get(transactional_id).timeout_ms)


def expire_transactional_id(hit: Hit) -> Steps[None]:
    coordinator, transactional_id = hit.call.cluster.transactions, hit.transactional_id or ""
    yield from abort_transaction(hit)
    if coordinator.get(transactional_id).state in IDLE:
        coordinator.forget(transactional_id)


def end_share_session(hit: Hit) -> None:
    sessions = hit.call.node.share_sessions
    if session := sessions.find(hit.request.group_id, hit.request.member_id):
        sessions.close(session)


def expire_locks(hit: Hit) -> None:
    _release(hit, acknowledged(hit))


def lose_locks_with_leader(hit: Hit) -> None:
    _release(hit, list(hit.partitions))


def fail_login(hit: Hit) -> None:
    """Its connection is closed after the reply."""
    if login := hit.call.session.login:
        login.give_up(f"a fault was set: {hit.rule}")


def _release(hit: Hit, names: list[TopicPartition]) -> None:
    cluster = hit.call.cluster
    shares = cluster.shares.partitions_of(hit.request.group_id)
    for partition in filter(None, map(cluster.topics.find_partition, names)):
        if share := shares.get(TopicIdPartition(partition.topic.topic_id, partition.name.partition)):
            cluster.shares.release(share, hit.request.member_id)


def _prolong(
    hit: Hit, code: ErrorCode, applies_to: Callable[[Target], bool], lasts: Callable[[], bool], *, times: int | None
) -> None:
    """The real event would meet these later requests too, even if the rule is spent by then."""
    faults, rule = hit.call.cluster.faults, hit.rule

    def condition(target: Target) -> bool:
        if lasts():
            return applies_to(target)
        faults.remove(sequel)
        return False

    sequel = FaultRule(
        rule.api_key, Effect.ERROR, code, topic=rule.topic, partition=rule.partition, times=times, condition=condition
    )
    if lasts():
        faults.add(sequel, first=True)
