"""Seeded runs of a consumer group, with members that are slow, die and lose replies, and a broker that fails too.

Ownership is judged from the members' side: what each believes it may read, given the replies that reached it.
"""

import itertools
import random
from collections import Counter

import pytest

from kbroker.groups.consumer.assignors import Pool, assign_ranges, assign_uniformly
from kbroker.groups.consumer.member import NO_METADATA, Member
from kbroker.groups.events import Cause, MemberRemoved, RebalanceStarted, StaticMemberReplaced
from kbroker_protocol.topic_partition import by_topic
from tests.groups.shell import GROUP, Broker
from tests.groups.simulated_consumer import NAMES, SUBSCRIPTIONS, Client

SESSION_MS = 45_000
READS = [set(NAMES), {"a1"}, {"a2", "b1"}, {"a1", "a2"}, {"a1", "b1"}]


def broker_with(rng, assignor):
    settings = {"group.consumer.assignors": assignor, "group.consumer.assignment.interval.ms": rng.choice([0, 0, 1000])}
    return Broker(rng, settings, "matches holders subscriptions")


class Run:
    def __init__(self, seed, assignor):
        self.rng = random.Random(seed)
        self.broker = broker_with(self.rng, assignor)
        self.choices = range(1 if seed % 2 else len(SUBSCRIPTIONS))
        self.clients, self.numbers = [], itertools.count()
        for name in NAMES[:2]:
            self.broker.change_topic(name)

    def act(self):
        rng, broker = self.rng, self.broker
        client = rng.choice(self.clients) if self.clients else None
        weights = {"beat": 50, "let go": 20, "join": 7, "leave": 2, "die": 1, "resubscribe": 2}
        weights |= {"wait": 6, "topic": 2, "restart": 2, "force": 1}
        match rng.choices(list(weights), list(weights.values()))[0]:
            case "join" if len(self.clients) < 9:
                instance_id = rng.choice([None, None, "pod1", "pod2"])
                self.clients.append(Client(broker, f"m{next(self.numbers)}", instance_id, rng.choice(self.choices)))
            case "beat" if client and not client.beat(loses_reply=rng.random() < 0.1):
                self.clients.remove(client)
            case "let go" if client:
                client.let_go()
            case ("leave" | "die") as how if client:
                self.clients.remove(client)
                if how == "leave":
                    client.leave()
            case "resubscribe" if client:
                client.subscription, client.sends_everything = rng.choice(self.choices), True
            case "wait":
                self.advance(rng.choice([100, 1000, 3000, 15_000]))
            case "topic":
                broker.change_topic(rng.choice(NAMES))
            case "restart":
                broker.restart()
            case "force" if broker.group:
                broker.attempt(lambda shard, step: shard.force_rebalance(step, GROUP))
        self.check()

    def advance(self, duration_ms):
        """A member that overruns a timeout stops reading by its own clock, which is what the timeouts are for."""
        seen = len(self.broker.events)
        self.broker.advance(duration_ms)
        removed = {event.member_id for event in self.broker.events[seen:] if isinstance(event, MemberRemoved)}
        for client in self.clients:
            if client.member_id in removed:
                client.owned = client.assigned = frozenset()

    def check(self):
        owners = Counter(partition for client in self.clients for partition in client.owned)
        assert max(owners.values(), default=1) == 1
        members = self.broker.group.members if self.broker.group else {}
        assert {timer.member_id for timer in self.broker.timers} == set(members)

    def converge(self):
        self.broker.failure_rate = 0
        for pause_ms in [SESSION_MS // 4] * 5 + [1000] * 6:
            self.clients = [client for client in self.clients if client.beat()]
            self.check()
            for client in self.clients:
                client.let_go()
            self.advance(pause_ms)


@pytest.mark.parametrize("assignor", ["uniform", "range"])
def test_no_partition_has_two_owners_and_the_group_converges_on_a_balanced_assignment(assignor):
    met = Counter()
    for seed in range(20):
        run = Run(seed, assignor)
        for _ in range(250):
            run.act()
        run.converge()
        clients, topics, group = run.clients, list(run.broker.topics), run.broker.group
        assert (group.is_settled, set(group.members)) == (True, {client.member_id for client in clients}), seed
        assert {client.epoch for client in clients} <= {group.generation}, seed
        for topic in topics:
            readers = [client for client in clients if topic.name in READS[client.subscription]]
            shares = [[index for topic_id, index in one.owned if topic_id == topic.topic_id] for one in readers]
            assert sorted(itertools.chain(*shares)) == list(range(topic.partition_count if readers else 0)), seed
            loads = [
                len(one.owned if assignor == "uniform" else share) for one, share in zip(readers, shares, strict=True)
            ]
            assert all(load <= min(loads) + 1 for load, share in zip(loads, shares, strict=True) if share), seed
        read = {name for client in clients for name in READS[client.subscription]}
        assert sum(len(client.owned) for client in clients) == sum(t.partition_count for t in topics if t.name in read)
        met.update(event.cause for event in run.broker.events if isinstance(event, MemberRemoved | RebalanceStarted))
        met.update(map(type, run.broker.events))
    wanted = Cause.SESSION_TIMED_OUT, Cause.REVOCATION_TIMED_OUT, Cause.MEMBER_LEFT, Cause.TOPICS_CHANGED, Cause.FORCED
    assert all(met[each] for each in (*wanted, StaticMemberReplaced)), met


def test_a_crowd_that_joins_at_once_costs_records_in_proportion_to_its_size():
    broker = broker_with(random.Random(0), "uniform")
    broker.failure_rate = 0
    broker.change_topic("a1")
    broker.topics["a1"].partition_count = 1000
    clients = [Client(broker, f"m{number}", None, 0) for number in range(200)]
    for _ in range(5):
        for client in clients:
            broker.advance(10)
            client.beat()
            client.let_go()
    assert {len(client.owned) for client in clients} == {5}
    assert len(broker.log) < 10 * len(clients)


def test_uniform_moves_only_what_a_newcomer_takes_or_a_leaver_had():
    counts, members = {b"a": 61, b"b": 40, b"c": 1}, []

    def reassign():
        """Returns how many partitions changed hands."""
        targets = assign_uniformly([Pool(counts, members)])
        gained = sum(len(set(targets[member.member_id]) - member.target) for member in members)
        for member in members:
            member.target = frozenset(targets[member.member_id])
        sizes = sorted(len(member.target) for member in members)
        assert (sum(sizes), sizes[-1] - sizes[0] <= 1) == (102, True)
        return gained

    for number in range(1, 110):
        members.append(Member(f"m{number}", NO_METADATA))
        assert reassign() == 102 // number
    while len(members) > 1:
        leaver = members.pop(len(members) // 2)
        assert reassign() == len(leaver.target)


def test_range_gives_a_member_the_same_partitions_of_topics_of_one_size():
    members = [Member(name, NO_METADATA) for name in ("y", "x")]
    assert {name: by_topic(target) for name, target in assign_ranges([Pool({b"a": 3, b"b": 3}, members)]).items()} == {
        "x": [(b"a", [0, 1]), (b"b", [0, 1])],
        "y": [(b"a", [2]), (b"b", [2])],
    }
