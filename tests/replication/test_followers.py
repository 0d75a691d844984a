import random

from kbroker.controller.partition_state import PartitionState
from kbroker.replication.followers import Followers

FULL = PartitionState((1, 2, 3), (1, 2, 3), 1)
WITHOUT_3 = PartitionState((1, 2, 3), (1, 2), 1)
MAX_LAG_MS = 30


def followers_at(**end_offsets):
    followers = Followers()
    followers.end_offsets = {int(name[-1]): offset for name, offset in end_offsets.items()}
    return followers


def test_high_watermark_is_what_the_slowest_in_sync_replica_has():
    followers = followers_at(node2=7, node3=4)
    assert followers.high_watermark(FULL, 9, 1) == 4
    assert followers.high_watermark(WITHOUT_3, 9, 2) == 7
    assert followers.high_watermark(WITHOUT_3, 5, 2) == 5


def test_high_watermark_cannot_rise_without_enough_replicas_or_before_each_has_fetched():
    assert followers_at(node2=7, node3=7).high_watermark(WITHOUT_3, 9, 3) < 0
    assert followers_at(node2=7).high_watermark(FULL, 9, 1) < 0
    assert followers_at(node2=7, node3=7).high_watermark(FULL, 9, 5) == 7


def test_follower_joins_once_it_fetches_and_has_come_far_enough():
    followers = followers_at(node2=7, node3=6)
    assert followers.in_sync(WITHOUT_3, {3}, 7, 0) == (1, 2)
    assert followers.in_sync(WITHOUT_3, set(), 6, 0) == (1, 2)
    assert followers.in_sync(WITHOUT_3, {3}, 6, 0) == (1, 2, 3)


def test_follower_that_trails_a_busy_leader_stays_and_one_that_stalls_leaves_on_time():
    for seed in range(50):
        chance, followers, end_offset = random.Random(seed), followers_at(node2=0, node3=0), 0
        stalled_ms = chance.randrange(50)
        for now_ms in range(100):
            followers.end_offsets[2] = end_offset
            if now_ms <= stalled_ms:
                followers.end_offsets[3] = end_offset
            end_offset += chance.randint(1, 5)
            followers.note_lag(FULL, end_offset, now_ms)
            expected = (1, 2, 3) if now_ms < stalled_ms + MAX_LAG_MS else (1, 2)
            assert followers.in_sync(FULL, {2}, 0, now_ms - MAX_LAG_MS) == expected, f"seed {seed}"
