"""Seeded runs of a group whose members change protocol, while replies are lost, writes fail and the broker restarts.

Ownership is judged from the members' side: what each believes it may read, given the replies that reached it.
"""

import itertools
import random
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest

from kbroker.groups.classic import commands
from kbroker.groups.classic.joining import Join
from kbroker.groups.events import Cause, GroupConverted, MemberRemoved
from kbroker.groups.step import Ticket
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.join_group import JoinGroupRequest
from kbroker_protocol.messages.sync_group import SyncGroupRequest
from tests.groups.classic_consumers import ClassicConsumer
from tests.groups.shell import GROUP, Broker
from tests.groups.simulated_consumer import NAMES, Client

TIMEOUT_MS = 30_000


class ClassicClient(ClassicConsumer):
    def __init__(self, broker, instance_id, is_cooperative):
        super().__init__(GROUP, NAMES, TIMEOUT_MS, instance_id, is_cooperative)
        self.broker, self.ticket = broker, None

    def beat(self, loses_reply=False):
        """Sends its next request, or looks for the reply to the last."""
        if self.owned - self.assigned:  # it is still busy with what it must give up
            return True
        reply = self.broker.replies.pop(self.ticket, None) if self.ticket else self._send()
        if isinstance(reply, Ticket):
            self.ticket = reply
        elif reply:
            self.ticket = None
            if not loses_reply:
                self.follow(reply)
        return True

    def let_go(self):
        self.owned &= self.assigned

    def leave(self):
        self.broker.attempt(lambda shard, step: shard.leave(step, GROUP, self.leave_request().members))

    def _send(self):
        request = self.request({topic.name: topic.partition_count for topic in self.broker.topics})
        if isinstance(request, JoinGroupRequest):
            command = partial(commands.join, Join(request, 9, "client", "/host", self.broker.rng.randbytes(16).hex()))
        else:
            command = partial(commands.sync if isinstance(request, SyncGroupRequest) else commands.heartbeat, request)
        try:
            result = self.broker.run(command)
        except KafkaError as error:
            result = error.code
        return SimpleNamespace(error_code=result) if isinstance(result, ErrorCode) else result


class Run:
    def __init__(self, seed, policy):
        self.rng = rng = random.Random(seed)
        settings = {
            "group.consumer.migration.policy": policy,
            "group.consumer.assignors": rng.choice(["uniform", "range"]),
            "group.consumer.assignment.interval.ms": rng.choice([0, 0, 1000]),
        }
        self.broker = Broker(rng, settings, "holders subscriptions classic_count")
        self.clients, self.numbers, self.is_cooperative = [], itertools.count(), seed % 2
        self.consumer_odds = (0.5, 0.3, 0)[seed % 3]
        for name in NAMES[:2]:
            self.broker.change_topic(name)
        if policy == "downgrade":  # only an empty group can become a consumer group then
            self.start(None, is_consumer=True)
            self.clients[0].beat()

    def act(self):
        rng, broker = self.rng, self.broker
        client = rng.choice(self.clients) if self.clients else None
        weights = {"beat": 120, "let go": 20, "start": 4, "roll": 6, "stop": 2}
        weights |= {"wait": 5, "grow": 1, "restart": 3, "force": 1}
        match rng.choices(list(weights), list(weights.values()))[0]:
            case "start" if len(self.clients) < 4:
                self.start(rng.choice([None, f"pod{next(self.numbers)}"]))
            case "beat" if client and not client.beat(loses_reply=rng.random() < 0.05):
                self.clients.remove(client)
            case "let go" if client:
                client.let_go()
            case ("roll" | "stop") as how if client:
                self.clients.remove(client)
                if rng.random() < 0.7 and not (client.instance_id and isinstance(client, ClassicClient)):
                    client.leave()
                if how == "roll":
                    self.start(client.instance_id)
            case "wait":
                self.advance(rng.choice([100, 1000, 3000, 15_000]))
            case "grow" if broker.group and broker.group.KIND == "consumer":  # a classic leader would see to it
                broker.topics["a1"].partition_count += 1
                broker.attempt(lambda shard, step: shard.on_topic_changed(step, "a1"))
            case "restart":
                self.restart()
            case "force" if broker.group:
                broker.attempt(lambda shard, step: shard.force_rebalance(step, GROUP))
        # The worst moment for an upgrade is also a rare one.
        if broker.group and broker.group.KIND == "classic" and any(one.owned - one.assigned for one in self.clients):
            self.start(None, is_consumer=True)
            if not self.clients[-1].beat():
                self.clients.pop()
        self.check()

    def start(self, instance_id, is_consumer=False):
        if is_consumer or self.rng.random() < self.consumer_odds:
            self.clients.append(Client(self.broker, f"m{next(self.numbers)}", instance_id, 0))
        else:
            self.clients.append(ClassicClient(self.broker, instance_id, self.is_cooperative))

    def restart(self):
        self.broker.restart()
        for client in self.clients:
            client.ticket = None

    def advance(self, duration_ms):
        """A member that overruns a timeout stops reading by its own clock, which is what the timeouts are for."""
        broker, seen = self.broker, len(self.broker.events)
        is_joining = broker.group and broker.group.state.value == "PreparingRebalance"
        broker.advance(duration_ms)
        late = {event.member_id for event in broker.events[seen:] if isinstance(event, MemberRemoved)}
        if is_joining and broker.group.state.value == "CompletingRebalance":  # static members keep their places
            late |= {client.member_id for client in self.clients if not getattr(client, "ticket", None)}
        for client in self.clients:
            if client.member_id in late:
                client.owned = client.assigned = frozenset()

    def owners(self):
        find = self.broker.topics.find
        return Counter((find(topic).name, index) for client in self.clients for topic, index in client.owned)

    def check(self):
        assert max(self.owners().values(), default=1) == 1
        if (group := self.broker.group) and group.KIND == "consumer":
            assert {timer.member_id for timer in self.broker.timers} == set(group.members)

    def converge(self):
        self.broker.failure_rate = 0
        for pause_ms in [TIMEOUT_MS // 4] * 14 + [1000] * 4:
            for _ in range(4):
                self.clients = [client for client in self.clients if client.beat()]
                self.check()
                for client in self.clients:
                    client.let_go()
            self.advance(pause_ms)


@pytest.mark.parametrize(
    ("policy", "seed_count", "conversions"),
    [
        ("bidirectional", 30, {"consumer", "classic"}),
        ("upgrade", 6, {"consumer"}),
        ("downgrade", 8, {"classic"}),
        ("disabled", 3, set()),
    ],
)
def test_no_partition_has_two_owners_and_in_the_end_each_has_one(policy, seed_count, conversions):
    events = []
    for seed in range(seed_count):
        run = Run(seed, policy)
        try:
            for _ in range(run.rng.randint(100, 700)):
                run.act()
            run.converge()
            if (group := run.broker.group) and group.members:
                assert group.is_settled
                assert len(run.owners()) == sum(topic.partition_count for topic in run.broker.topics)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        events += run.broker.events
    assert {event.kind for event in events if isinstance(event, GroupConverted)} == conversions
    assert {Cause.SESSION_TIMED_OUT, Cause.MEMBER_LEFT} <= {getattr(event, "cause", None) for event in events}
