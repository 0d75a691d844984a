"""How a partition's state changes when nodes come and go, its in-sync set changes, or an election is asked for.

Every change ends in `settle`, which picks the leader and raises the epochs. A change that alters nothing returns the
state that it was given.
"""

from collections.abc import Container

import msgspec
from msgspec.structs import replace

from kbroker.controller.partition_state import NO_LEADER, NodeIds, PartitionState, without
from kbroker_protocol.errors import ErrorCode, KafkaError


class Rules(msgspec.Struct, frozen=True):
    """All that an election reads besides the partition's own state."""

    live: Container[int]
    min_insync_replicas: int
    allows_unclean: bool


def first_state(replicas: NodeIds, live: Container[int]) -> PartitionState:
    """Raises KafkaError if none of the replicas is live."""
    in_sync = tuple(node_id for node_id in replicas if node_id in live)
    if not in_sync:
        raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"None of the brokers {list(replicas)} is running.")
    return PartitionState(replicas, in_sync, in_sync[0])


def review(state: PartitionState, rules: Rules) -> PartitionState:
    """Drops the nodes that are not live from the in-sync set, and elects a leader if one is needed."""
    return with_in_sync(state, state.in_sync, rules)


def with_in_sync(state: PartitionState, in_sync: NodeIds, rules: Rules) -> PartitionState:
    return settle(state, replace(state, in_sync=tuple(each for each in in_sync if each in rules.live)), rules)


def after_crash_of(state: PartitionState, node_id: int, rules: Rules) -> PartitionState:
    """For a node that returns from a crash, in which it may have lost the end of its log."""
    return settle(state, replace(state, eligible=without(state.eligible, node_id)), rules)


def after_loss_on(state: PartitionState, node_id: int, rules: Rules) -> PartitionState:
    """For a replica that has lost its whole log. It may lead again only if no other can."""
    lost = replace(state, in_sync=without(state.in_sync, node_id), eligible=without(state.eligible, node_id))
    return replace(settle(lost, lost, rules), partition_epoch=state.partition_epoch + 1)


def after_restart(state: PartitionState, rules: Rules) -> PartitionState:
    return replace(review(state, rules), leader_epoch=state.leader_epoch + 1, partition_epoch=state.partition_epoch + 1)


def can_return_to_preferred(state: PartitionState) -> bool:
    return state.replicas[0] in without(state.in_sync, state.leader) and not state.is_being_reassigned


def elect_preferred(state: PartitionState, rules: Rules) -> PartitionState:
    if state.leader == state.replicas[0]:
        raise KafkaError(ErrorCode.ELECTION_NOT_NEEDED)
    if state.replicas[0] not in state.in_sync:
        message = f"The preferred leader, broker {state.replicas[0]}, is not in sync."
        raise KafkaError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, message)
    return elect(state, state.replicas[0], rules)


def elect_unclean(state: PartitionState, rules: Rules) -> PartitionState:
    if state.leader != NO_LEADER:
        raise KafkaError(ErrorCode.ELECTION_NOT_NEEDED)
    elected = review(state, msgspec.structs.replace(rules, allows_unclean=True))
    if elected.leader == NO_LEADER:
        raise KafkaError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, "None of the partition's replicas is running.")
    return elected


def elect(state: PartitionState, node_id: int, rules: Rules) -> PartitionState:
    if node_id not in state.in_sync:
        message = f"Broker {node_id} cannot lead the partition: the replicas in sync are {list(state.in_sync)}."
        raise KafkaError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, message)
    return settle(state, replace(state, leader=node_id), rules)


def is_unclean(before: PartitionState, after: PartitionState) -> bool:
    """Whether the new leader may lack committed records."""
    if before.leader in before.removing and before.leader not in after.replicas:
        return False  # the new leader caught up, which ended a reassignment
    return after.leader not in (NO_LEADER, before.leader, before.last_leader, *before.in_sync, *before.eligible)


def settle(before: PartitionState, wanted: PartitionState, rules: Rules) -> PartitionState:
    state = _with_leader(_with_eligible(before, _completed_if_ready(wanted), rules), rules)
    if state == before:
        return before
    # A new epoch also tells a replica that has been removed to stop.
    has_new_epoch = state.leader != before.leader or not set(before.replicas) <= set(state.replicas)
    return replace(state, leader_epoch=before.leader_epoch + has_new_epoch, partition_epoch=before.partition_epoch + 1)


def _completed_if_ready(state: PartitionState) -> PartitionState:
    """A reassignment ends when the new replicas are in sync, and ending it would not shrink the in-sync set."""
    replicas, in_sync = without(state.replicas, *state.removing), without(state.in_sync, *state.removing)
    if not state.is_being_reassigned or not in_sync or not set(state.adding) <= set(in_sync):
        return state
    if len(state.adding) < len(state.removing) and len(in_sync) < len(replicas):
        return state
    return replace(state, replicas=replicas, in_sync=in_sync, adding=(), removing=())


def _with_eligible(before: PartitionState, state: PartitionState, rules: Rules) -> PartitionState:
    if len(state.in_sync) >= state.required_in_sync(rules.min_insync_replicas):
        return replace(state, eligible=())
    complete = {*state.eligible, *before.in_sync}
    return replace(state, eligible=tuple(each for each in without(state.replicas, *state.in_sync) if each in complete))


def _with_leader(state: PartitionState, rules: Rules) -> PartitionState:
    if state.leader in state.in_sync:
        return state
    if state.in_sync:
        return replace(state, leader=next(each for each in state.replicas if each in state.in_sync))
    last_leader = state.last_leader if state.leader == NO_LEADER else state.leader
    complete = state.eligible or (last_leader,)
    live = [each for each in state.replicas if each in rules.live]
    if leaders := [each for each in live if each in complete]:
        has_enough = state.required_in_sync(rules.min_insync_replicas) == 1
        eligible = () if has_enough else without(state.eligible, leaders[0])
        return replace(state, leader=leaders[0], in_sync=(leaders[0],), eligible=eligible, last_leader=NO_LEADER)
    if live and rules.allows_unclean:
        return replace(state, leader=live[0], in_sync=(live[0],), eligible=(), last_leader=NO_LEADER)
    return replace(state, leader=NO_LEADER, last_leader=last_leader)
