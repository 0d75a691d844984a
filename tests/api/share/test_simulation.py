"""Seeded histories of a share group, judged only by what its members are told."""

from collections import Counter
from random import Random

import pytest

from kbroker.groups.share.assignor import assign
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.topic_partition import TopicIdPartition
from tests.support.batches import batch_of
from tests.support.share import ACCEPT, CLOSE, REJECT, RELEASE, RENEW, share_offsets

LOCK_MS = 60_000
TICK_MS = 25_000  # so a lock lasts until the third tick, and real time may add ten seconds
LOCK_TICKS = 3
DELIVERY_LIMIT = 4


class History:
    """What must be true of each record, given the replies so far."""

    def __init__(self, broker, join, random):
        self.broker, self.join, self.random = broker, join, random
        self.wire = broker.connect()
        self.members = [join() for _ in range(3)]
        self.end_offset = self.tick = 0
        self.holders = {}
        self.returns = Counter()
        self.finished = set()

    def produce(self):
        count = self.random.randint(1, 6)
        self.wire.produce("jobs", batch_of(*[b"job"] * count))
        self.end_offset += count

    def fetch(self):
        member, limit, mode = self.random.choice(self.members), self.random.choice([1, 4, 50]), self.random.randrange(2)
        runs = member.acquire(max_records=limit, share_acquire_mode=mode, batch_size=self.random.choice([2, 50]))
        delivered = {offset: count for first, last, count in runs for offset in range(first, last + 1)}
        assert not delivered.keys() & self.holders.keys(), "a record has two holders"
        assert not delivered.keys() & self.finished, "a finished record came back"
        assert delivered == {offset: self.returns[offset] + 1 for offset in delivered}
        assert not mode or len(delivered) <= limit
        self.holders |= dict.fromkeys(delivered, (member, self.tick))

    def acknowledge(self, verdicts=(ACCEPT, ACCEPT, REJECT, RELEASE, RELEASE, RELEASE, RENEW)):
        member = self.random.choice(self.members)
        chosen = {
            offset: self.random.choice(verdicts) for offset in self._held_by(member) if self.random.random() < 0.7
        }
        if not chosen:
            return
        assert member.acknowledge(*[(at, at, chosen[at]) for at in chosen], is_renew_ack=True) == ErrorCode.NONE
        for offset, verdict in chosen.items():
            if verdict == RENEW:
                self.holders[offset] = member, self.tick
            elif verdict == RELEASE:
                self._give_back([offset])
            else:
                del self.holders[offset]
                self.finished.add(offset)

    def acknowledge_what_it_lacks(self):
        member = self.random.choice(self.members)
        others = sorted(set(range(self.end_offset)) - self.finished - set(self._held_by(member)))
        if others and member.session_epoch:
            offset = self.random.choice(others)
            assert member.acknowledge((offset, offset, ACCEPT)) != ErrorCode.NONE

    def replace_member(self):
        member = self.members.pop(self.random.randrange(3))
        if member.session_epoch:
            assert member.acknowledge(share_session_epoch=CLOSE) == ErrorCode.NONE
        member.leave()
        self._give_back(self._held_by(member))
        self.members.append(self.join())

    def pass_time(self):
        self.broker.advance(TICK_MS)
        self.tick += 1
        self._give_back([offset for offset, (_, tick) in self.holders.items() if self.tick - tick >= LOCK_TICKS])

    def crash(self):
        self.wire = self.broker.restart(crash=True)
        self.holders.clear()
        self.members = [self.join() for _ in range(3)]

    def lag(self):
        return share_offsets(self.wire, "g")["jobs", 0][1]

    def _held_by(self, member):
        return sorted(offset for offset, (holder, _) in self.holders.items() if holder is member)

    def _give_back(self, offsets):
        for offset in offsets:
            del self.holders[offset]
            self.returns[offset] += 1
            if self.returns[offset] == DELIVERY_LIMIT:
                self.finished.add(offset)


@pytest.mark.parametrize(
    "group_settings",
    [
        {
            "share.record.lock.duration.ms": LOCK_MS,
            "share.delivery.count.limit": DELIVERY_LIMIT,
            "share.partition.max.record.locks": 30,
        }
    ],
)
@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 20))])
def test_no_record_has_two_holders_none_comes_back_once_finished_and_none_is_lost(broker, join, seed):
    history = History(broker, join, random := Random(seed))
    weights = {
        history.produce: 8,
        history.fetch: 30,
        history.acknowledge: 30,
        history.acknowledge_what_it_lacks: 4,
        history.pass_time: 8,
        history.replace_member: 2,
        history.crash: 1,
    }
    history.fetch()
    for act in random.choices(list(weights), weights.values(), k=300):
        act()
        assert history.lag() == history.end_offset - len(history.finished)
    for _ in range(1000):
        if len(history.finished) == history.end_offset:
            break
        history.fetch()
        history.acknowledge([ACCEPT])
    assert share_offsets(history.wire, "g") == {("jobs", 0): (history.end_offset, 0)}


@pytest.mark.parametrize("seed", range(10))
def test_assignments_are_whole_balanced_and_sticky(seed):
    random, assigned = Random(seed), {}
    counts, members = {b"a": 1, b"b": 2}, ["m"]
    for step in range(60):
        if random.random() < 0.1:
            counts[random.choice(list(counts))] += 1
        elif len(members) > 1 and random.random() < 0.35:
            members.remove(random.choice(members))
        else:
            members.insert(random.randrange(len(members)), f"m{step}")
        subscriptions = dict.fromkeys(members, frozenset(counts))
        assigned = assign(subscriptions, counts, assigned)
        readers = Counter(place for places in assigned.values() for place in places)
        loads = sorted(map(len, assigned.values()))
        assert readers.keys() == {TopicIdPartition(topic, index) for topic in counts for index in range(counts[topic])}
        assert len(set(readers.values())) == 1
        assert 1 <= loads[0] >= loads[-1] - 1
        assert assign(dict(reversed(subscriptions.items())), counts, assigned) == assigned


def test_a_member_is_assigned_only_what_it_subscribes_to():
    assigned = assign(
        {"x": {b"a"}, "y": {b"a", b"b"}, "z": set()}, {b"a": 1, b"b": 2}, {"z": {TopicIdPartition(b"a", 0)}}
    )
    assert assigned == {"x": {(b"a", 0)}, "y": {(b"a", 0), (b"b", 0), (b"b", 1)}, "z": set()}
