from collections import Counter
from itertools import chain, islice

import pytest

from kbroker.controller.placement import placements


def placed(racks, factor, count, live=None, first=0):
    by_node = dict(enumerate(racks, 1))
    return list(islice(placements(by_node, live or by_node, factor, first), count))


@pytest.mark.parametrize("racks", [*([None] * count for count in range(1, 10)), "abc", "abab", "abcabc", "abcabcabc"])
def test_every_node_gets_as_many_leaders_and_replicas(racks):
    for factor in range(1, len(racks) + 1):
        for first in (0, len(racks), 5 * len(racks)):
            partitions = placed(racks, factor, len(racks), first=first)
            assert all(len(set(each)) == factor for each in partitions)
            assert sorted(each[0] for each in partitions) == list(range(1, len(racks) + 1))
            assert set(Counter(chain(*partitions)).values()) == {factor}, (factor, first)


@pytest.mark.parametrize("racks", ["abc", "aab", "abab", "aaab", "abcab", "abcabcabc"])
def test_replicas_use_as_many_racks_as_they_can(racks):
    for factor in range(1, len(racks) + 1):
        for replicas in placed(racks, factor, 30):
            assert len({racks[node_id - 1] for node_id in replicas}) == min(factor, len(set(racks)))


def test_failed_nodes_partitions_go_to_all_the_others():
    assert Counter(each[1] for each in placed([None] * 4, 3, 12) if each[0] == 1) == {2: 1, 3: 1, 4: 1}


def test_node_that_is_down_gets_a_replica_only_if_the_factor_needs_it():
    assert set(chain(*placed("abc", 2, 6, live={1, 3}))) == {1, 3}
    assert {each[2] for each in placed("abc", 3, 6, live={1, 3})} == {2}
