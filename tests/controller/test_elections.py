"""A partition's state through any run of events, and examples of what Kafka's controller decides."""

import contextlib
import random

import pytest

from kbroker.controller import elections, reassignment
from kbroker.controller.elections import Rules
from kbroker.controller.partition_state import NO_LEADER, PartitionState, without
from kbroker_protocol.errors import ErrorCode, KafkaError

NODES = (1, 2, 3, 4)
FULL = PartitionState((1, 2, 3), (1, 2, 3), 1)


def with_live(*live, minimum=1, unclean=False):
    return Rules(set(live), minimum, unclean)


def next_state(chance, state, rules):
    node_id = chance.choice(NODES)
    match chance.randrange(7):
        case 0 | 1:
            rules.live.symmetric_difference_update({node_id})
            is_back_from_crash = node_id in rules.live and chance.random() < 0.5
            return (
                elections.after_crash_of(state, node_id, rules)
                if is_back_from_crash
                else elections.review(state, rules)
            )
        case 2 if state.leader not in (NO_LEADER, node_id):
            return elections.with_in_sync(state, without(state.in_sync, node_id), rules)
        case 3 if state.leader != NO_LEADER and node_id in without(state.replicas, *state.in_sync):
            return elections.with_in_sync(state, (*state.in_sync, node_id), rules)
        case 4:
            return elections.elect(state, node_id, rules)
        case 5:
            return reassignment.reassign(state, tuple(chance.sample(NODES, chance.randint(1, 3))), rules)
        case 6:
            return reassignment.cancel(state, rules)
    return state


@pytest.mark.parametrize("minimum", [1, 2, 3])
def test_only_a_replica_with_every_committed_record_ever_leads(minimum):
    elections_of_eligible = 0
    for seed in range(60):
        chance, state, rules = random.Random(seed), FULL, with_live(*NODES, minimum=minimum)
        complete = {1, 2, 3}
        for _ in range(150):
            before = state
            with contextlib.suppress(KafkaError):
                state = next_state(chance, state, rules)
            complete = complete & set(state.replicas) | set(without(state.in_sync, state.leader))
            if before.is_being_reassigned and before.leader != NO_LEADER and before.leader not in state.replicas:
                complete |= set(state.in_sync)  # the last new replica has caught up
            where = f"seed {seed}: {before} became {state}"
            assert state.leader == NO_LEADER or state.leader in complete, where
            assert set(state.eligible) <= complete - set(state.in_sync), where
            assert state.leader in state.in_sync or (state.leader, state.in_sync) == (NO_LEADER, ()), where
            assert set(state.in_sync) <= set(state.replicas) & rules.live, where
            assert len(set(state.replicas)) == len(state.replicas), where
            assert not elections.is_unclean(before, state), where
            assert state.leader_epoch >= before.leader_epoch + (state.leader != before.leader), where
            assert state.partition_epoch == before.partition_epoch + (state != before), where
            elections_of_eligible += state.leader in before.eligible
            if len(state.in_sync) >= state.required_in_sync(minimum):
                complete = set(state.in_sync)  # a record is committed
    assert elections_of_eligible > 50


def test_next_replica_in_the_assignment_takes_over():
    state = elections.review(PartitionState((1, 2, 3), (3, 1, 2), 1), with_live(2, 3))
    assert (state.leader, state.leader_epoch, state.in_sync) == (2, 1, (3, 2))


def test_replica_that_left_a_set_that_was_then_too_small_can_lead_unless_it_crashed():
    state = FULL
    for live in [(1, 2), (1,), ()]:
        state = elections.review(state, with_live(*live, minimum=2))
    assert (state.leader, state.eligible) == (NO_LEADER, (1, 2))
    assert elections.review(state, with_live(3, minimum=2)).leader == NO_LEADER
    assert elections.review(state, with_live(2, minimum=2)).leader == 2
    assert elections.after_crash_of(state, 2, with_live(2, minimum=2)).leader == NO_LEADER


def test_unclean_election_takes_any_live_replica():
    leaderless = elections.review(PartitionState((1, 2), (1,), 1), with_live(2))
    by_setting = elections.review(leaderless, with_live(2, unclean=True))
    assert by_setting == elections.elect_unclean(leaderless, with_live(2))
    assert (leaderless.leader, by_setting.leader, elections.is_unclean(leaderless, by_setting)) == (NO_LEADER, 2, True)


@pytest.mark.parametrize(
    ("change", "state", "code"),
    [
        (elections.elect_preferred, FULL, ErrorCode.ELECTION_NOT_NEEDED),
        (elections.elect_preferred, PartitionState((1, 2), (2,), 2), ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE),
        (elections.elect_unclean, FULL, ErrorCode.ELECTION_NOT_NEEDED),
        (elections.elect_unclean, PartitionState((1,), (), NO_LEADER), ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE),
        (reassignment.cancel, FULL, ErrorCode.NO_REASSIGNMENT_IN_PROGRESS),
        (reassignment.cancel, PartitionState((2, 1), (2,), 2, adding=(2,)), ErrorCode.INVALID_REPLICA_ASSIGNMENT),
    ],
)
def test_refusals_have_kafkas_codes(change, state, code):
    with pytest.raises(KafkaError) as refusal:
        change(state, with_live(2, 3))
    assert refusal.value.code == code


def test_old_replicas_stay_until_the_new_ones_are_in_sync():
    rules = with_live(*NODES)
    moving = reassignment.reassign(FULL, (4, 2, 3), rules)
    assert (moving.replicas, moving.adding, moving.removing, moving.leader) == ((4, 2, 3, 1), (4,), (1,), 1)
    assert set(reassignment.cancel(moving, rules).replicas) == {1, 2, 3}
    moved = elections.with_in_sync(moving, (1, 2, 3, 4), rules)
    assert (moved.replicas, moved.is_being_reassigned, moved.leader) == ((4, 2, 3), False, 4)
