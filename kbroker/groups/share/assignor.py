"""The `simple` assignor: every partition gets a member, and every member a partition.

Topics with the same subscribers are pooled. Where a pool has more members than partitions, each partition gets equally
many members. Within a pool, loads differ by at most one, and members keep what they had as far as that allows.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping

from kbroker_protocol.topic_partition import TopicIdPartition

ASSIGNOR_NAME = "simple"


def assign(
    subscriptions: Mapping[str, Collection[bytes]],
    partition_counts: Mapping[bytes, int],
    previous: Mapping[str, Collection[TopicIdPartition]],
) -> dict[str, frozenset[TopicIdPartition]]:
    """By member id. Subscriptions name only topics that exist, by id."""
    pools: dict[tuple[str, ...], list[TopicIdPartition]] = {}
    for topic_id, count in partition_counts.items():
        if subscribers := tuple(member_id for member_id in subscriptions if topic_id in subscriptions[member_id]):
            pools.setdefault(subscribers, []).extend(TopicIdPartition(topic_id, index) for index in range(count))
    assigned = dict.fromkeys(subscriptions, frozenset[TopicIdPartition]())
    for subscribers, partitions in pools.items():
        for member_id, share in _share_out(subscribers, partitions, previous).items():
            assigned[member_id] |= share
    return assigned


def _share_out(
    member_ids: tuple[str, ...],
    partitions: list[TopicIdPartition],
    previous: Mapping[str, Collection[TopicIdPartition]],
) -> dict[str, set[TopicIdPartition]]:
    members_each = -(-len(member_ids) // len(partitions))
    vacancies = Counter(dict.fromkeys(partitions, members_each))
    quota, spare = divmod(vacancies.total(), len(member_ids))
    shares: dict[str, set[TopicIdPartition]] = {}
    for member_id in member_ids:
        kept = sorted(topic_partition for topic_partition in previous.get(member_id, ()) if vacancies[topic_partition])[
            : quota + (spare > 0)
        ]
        spare -= len(kept) > quota
        vacancies.subtract(kept)
        shares[member_id] = set(kept)
    by_load = sorted((len(share), member_id) for member_id, share in shares.items())
    for topic_partition in vacancies.elements():
        holders = []
        while topic_partition in shares[by_load[0][1]]:
            holders.append(heapq.heappop(by_load))
        load, member_id = by_load[0]
        shares[member_id].add(topic_partition)
        heapq.heapreplace(by_load, (load + 1, member_id))
        for holder in holders:
            heapq.heappush(by_load, holder)
    return shares
