"""The assignors. Each gives every partition to exactly one of the members that subscribe to its topic."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kbroker.config.settings.groups import Assignor
from kbroker.groups.consumer.member import Member
from kbroker_protocol.topic_partition import TopicIdPartition

# One pass is enough when all subscribe alike. The bound is for long chains of overlapping subscriptions.
_MAX_BALANCING_PASSES = 20


class Pool(NamedTuple):
    """Topics that have the same subscribers, and whose partitions are thus interchangeable."""

    partition_counts: Mapping[bytes, int]
    subscribers: Sequence[Member]


Targets = dict[str, list[TopicIdPartition]]
"""By member id. A member that is left out gets nothing."""


def assign_ranges(pools: Sequence[Pool]) -> Targets:
    """Splits each topic into runs, so that topics of one size are split alike and can be joined by key.

    Static members come first, by instance id, and so keep their runs when they restart.
    """
    targets: Targets = {}
    for pool in pools:
        ordered = sorted(pool.subscribers, key=lambda one: (one.instance_id is None, one.instance_id or one.member_id))
        for topic_id, count in pool.partition_counts.items():
            length, longer_count = divmod(count, len(ordered))
            for rank, member in enumerate(ordered[:count]):
                start = rank * length + min(rank, longer_count)
                run = range(start, start + length + (rank < longer_count))
                targets.setdefault(member.member_id, []).extend(TopicIdPartition(topic_id, index) for index in run)
    return targets


def assign_uniformly(pools: Sequence[Pool]) -> Targets:
    """Leaves no partition that could go to a member with two fewer, and moves only as many as that takes."""
    shares = _kept_shares(pools)
    loads = {member.member_id: 0 for pool in pools for member in pool.subscribers}
    for share in shares:
        for member_id, partitions in share.items():
            loads[member_id] += len(partitions)
    # The partitions with the fewest takers go first, and the others fill in around them.
    for pool, share in sorted(zip(pools, shares, strict=True), key=lambda pair: len(pair[0].subscribers)):
        _hand_out_the_rest(pool, share, loads)
    for _ in range(_MAX_BALANCING_PASSES):
        if not sum(_even_out(share, loads) for share in shares):
            break
    targets: Targets = {member_id: [] for member_id in loads}
    for share in shares:
        for member_id, partitions in share.items():
            targets[member_id] += partitions
    return targets


def _kept_shares(pools: Sequence[Pool]) -> list[Targets]:
    """For each pool, what each subscriber already has of it."""
    shares: list[Targets] = [{member.member_id: [] for member in pool.subscribers} for pool in pools]
    share_of = {
        topic_id: share for pool, share in zip(pools, shares, strict=True) for topic_id in pool.partition_counts
    }
    for member_id, member in {member.member_id: member for pool in pools for member in pool.subscribers}.items():
        for partition in sorted(member.target):
            if (share := share_of.get(partition.topic_id)) and member_id in share:
                share[member_id].append(partition)
    return shares


def _hand_out_the_rest(pool: Pool, share: Targets, loads: dict[str, int]) -> None:
    taken = set().union(*share.values())
    lightest = sorted((loads[member_id], member_id) for member_id in share)
    for topic_id, count in pool.partition_counts.items():
        for index in range(count):
            if (topic_id, index) not in taken:
                _give(TopicIdPartition(topic_id, index), lightest, share, loads)


def _even_out(share: Targets, loads: dict[str, int]) -> int:
    """Moves partitions of one pool from the heaviest to the lightest, and says how many."""
    lightest = sorted((loads[member_id], member_id) for member_id in share)
    heaviest = sorted((-loads[member_id], member_id) for member_id, partitions in share.items() if partitions)
    moves = 0
    # The two ends only approach each other, so no member both gives and takes, and neither heap's top goes stale.
    while heaviest and -heaviest[0][0] >= lightest[0][0] + 2:
        _, giver = heapq.heappop(heaviest)
        _give(share[giver].pop(), lightest, share, loads)
        loads[giver] -= 1
        if share[giver]:
            heapq.heappush(heaviest, (-loads[giver], giver))
        moves += 1
    return moves


def _give(partition: TopicIdPartition, lightest: list[tuple[int, str]], share: Targets, loads: dict[str, int]) -> None:
    _, taker = lightest[0]
    share[taker].append(partition)
    loads[taker] += 1
    heapq.heapreplace(lightest, (loads[taker], taker))


ASSIGNORS: Mapping[Assignor, Callable[[Sequence[Pool]], Targets]] = {
    Assignor.UNIFORM: assign_uniformly,
    Assignor.RANGE: assign_ranges,
}
