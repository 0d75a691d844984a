"""Clients that join, leave, crash and misbehave at random, against a shard whose disk sometimes fails.

A failure replays from its seed.
"""

import itertools
import random
from collections import Counter
from functools import partial

import pytest

from kbroker.config import BrokerConfig
from kbroker.groups.classic import commands
from kbroker.groups.classic.group import GroupState
from kbroker.groups.classic.joining import Join
from kbroker.groups.events import Cause, MemberRemoved, RebalanceStarted
from kbroker.groups.group import GroupContext
from kbroker.groups.kinds import decode_record, load_rules
from kbroker.groups.records import encode_record
from kbroker.groups.shard import GroupShard
from kbroker.groups.step import Step, TimerKind
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse
from kbroker_protocol.messages.leave_group import MemberIdentity
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment

GROUP = "g"
SESSION_MS = 10_000
PROTOCOL_CHOICES = [["range"], ["range", "sticky"], ["sticky", "range"]]


class Cluster:
    """A shell with no I/O, which checks the shard after every step."""

    def __init__(self, rng, initial_delay_ms):
        self.rng = rng
        settings = {
            "group.min.session.timeout.ms": 1,
            "group.max.session.timeout.ms": SESSION_MS,
            "group.initial.rebalance.delay.ms": initial_delay_ms,
            "group.max.size": 5,
            "offset.metadata.max.bytes": 10,
        }
        self.context = GroupContext(BrokerConfig.from_mapping(settings), topics=None, config_of=None)
        self.shard = GroupShard(self.context, load_rules)
        self.now_ms = 0
        self.failure_rate = 0.05
        self.log = []
        self.timers = {}
        self.waiting = {}
        self.numbers = itertools.count()
        self.acknowledged_offsets = {}
        self.causes = Counter()

    @property
    def group(self):
        return self.shard.groups.get(GROUP)

    def run(self, command):
        step = Step(self.now_ms, self.now_ms)
        try:
            result = command(step)
        except KafkaError:
            assert step == Step(self.now_ms, self.now_ms)
            raise
        failed = step.records and self.rng.random() < self.failure_rate
        if failed:
            self.shard.abandon(step)
        self.log += map(encode_record, step.records)
        for record in step.records:
            self.shard.apply(record)
        self.timers = {timer: due_ms for timer, due_ms in (self.timers | step.timers).items() if due_ms is not None}
        self.causes.update(event.cause for event in step.events if isinstance(event, RebalanceStarted | MemberRemoved))
        for ticket, response in step.replies.items():
            self.waiting.pop(ticket).receive(response)
        self.check(stored=bool(step.records))
        if failed:
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        return result

    def ask(self, client, command):
        tickets = []

        def park(step):
            tickets.append(command(self.shard, step))
            self.waiting[tickets[0]] = client

        try:
            self.run(park)
        except KafkaError:
            for ticket in tickets:
                self.waiting.pop(ticket, None)
            raise

    def advance(self, duration_ms):
        end_ms = self.now_ms + duration_ms
        while self.timers and min(self.timers.values()) <= end_ms:
            timer = min(self.timers, key=self.timers.get)
            self.now_ms = self.timers.pop(timer)
            try:
                self.run(lambda step, timer=timer: self.shard.on_timer(step, timer))
            except KafkaError as error:
                if error.code != ErrorCode.NOT_COORDINATOR:
                    raise
        self.now_ms = end_ms

    def replayed(self):
        shard = GroupShard(self.context, load_rules)
        for key, value in self.log:
            shard.apply(decode_record(key, value))
        return shard

    def restart(self):
        self.shard, self.timers, self.waiting = self.replayed(), {}, {}
        self.run(self.shard.resume)

    def check(self, stored):
        group = self.group
        if group is None:
            return
        members = group.members.values()
        parked = [ticket for m in members for ticket in (m.parked_join, m.parked_sync) if ticket is not None]
        assert sorted(parked, key=id) == sorted(self.waiting, key=id)
        assert group.leader_id in (group.members or [None])
        assert max(Counter(m.instance_id for m in members if m.instance_id).values(), default=1) == 1
        self.check_timers(group)
        if stored:
            self.check_replay(group)

    def check_timers(self, group):
        sessions = {timer.member_id for timer in self.timers if timer.kind is TimerKind.SESSION}
        unparked = {m.member_id for m in group.members.values() if m.parked_join is None and m.parked_sync is None}
        assert unparked | group.pending_ids.keys() <= sessions <= group.members.keys() | group.pending_ids.keys()
        assert (group.timer(TimerKind.JOIN_PHASE) in self.timers) == (group.state is GroupState.PREPARING_REBALANCE)
        assert (group.timer(TimerKind.SYNC_PHASE) in self.timers) == any(m.owes_sync for m in group.members.values())

    def check_replay(self, group):
        replayed = self.replayed()
        assert list(replayed.offsets) == list(self.shard.offsets)
        if group.state is GroupState.STABLE:
            assert replayed.groups[GROUP].to_record() == group.to_record()


class Client:
    """Follows the protocol as a consumer does, one request for each call of `work`."""

    def __init__(self, cluster, instance_id):
        self.cluster = cluster
        self.instance_id = instance_id
        self.version = cluster.rng.choice([5, 9] if instance_id else [0, 3, 4, 9])
        self.protocols = cluster.rng.choice(PROTOCOL_CHOICES)
        self.rebalance_timeout_ms = cluster.rng.choice([5_000, 30_000])
        self.subscription = b"orders"
        self.member_id = ""
        self.joined = None
        self.assignment = None

    def work(self):
        if self in self.cluster.waiting.values():
            return
        self.attempt(self.join if self.joined is None else self.sync if self.assignment is None else self.heartbeat)

    def attempt(self, action):
        try:
            action()
        except KafkaError as error:
            self.on_error(error.code)

    def on_error(self, code):
        self.joined = self.assignment = None
        if code in (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_INSTANCE_ID, ErrorCode.GROUP_MAX_SIZE_REACHED):
            self.member_id = ""
        elif code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL:
            # After a restart a group knows only its chosen protocol, as in Kafka, and refuses those that lack it.
            self.protocols = PROTOCOL_CHOICES[-1]

    def receive(self, response):
        if response.error_code == ErrorCode.MEMBER_ID_REQUIRED:
            self.member_id = response.member_id
        elif response.error_code:
            self.on_error(response.error_code)
        elif isinstance(response, JoinGroupResponse):
            self.member_id, self.joined, self.assignment = response.member_id, response, None
        else:
            self.assignment = response.assignment
            assert self.assignment.startswith(b"%d/" % self.cluster.group.generation)

    def join(self):
        protocols = [JoinGroupRequestProtocol(name, self.subscription) for name in self.protocols]
        request = JoinGroupRequest(
            GROUP, SESSION_MS, self.rebalance_timeout_ms, self.member_id, self.instance_id, "consumer", protocols
        )
        suffix = str(next(self.cluster.numbers))
        join = Join(request=request, version=self.version, client_id="c", client_host="/h", id_suffix=suffix)
        self.cluster.ask(self, partial(commands.join, join))

    def sync(self):
        generation = self.joined.generation_id
        shares = [
            SyncGroupRequestAssignment(member.member_id, b"%d/%d" % (generation, share))
            for share, member in enumerate(self.joined.members)
        ]
        request = SyncGroupRequest(GROUP, generation, self.member_id, self.instance_id, assignments=shares)
        self.cluster.ask(self, partial(commands.sync, request))

    def heartbeat(self):
        request = HeartbeatRequest(GROUP, self.joined.generation_id, self.member_id, self.instance_id)
        if code := self.cluster.run(lambda step: commands.heartbeat(request, self.cluster.shard, step)):
            self.on_error(code)

    def resubscribe(self):
        self.subscription += b"+"
        self.join()

    def leave(self):
        leaver = MemberIdentity(self.member_id, self.instance_id)
        self.cluster.run(lambda step: self.cluster.shard.leave(step, GROUP, [leaver]))
        self.on_error(ErrorCode.UNKNOWN_MEMBER_ID)

    def commit(self):
        cluster = self.cluster
        index, offset = cluster.rng.randrange(3), next(cluster.numbers)
        topics = [OffsetCommitRequestTopic("orders", partitions=[OffsetCommitRequestPartition(index, offset)])]
        generation = self.joined.generation_id if self.joined else -1
        request = OffsetCommitRequest(GROUP, generation, self.member_id, self.instance_id, topics=topics)
        assert cluster.run(lambda step: cluster.shard.commit(step, request, 9, {"orders": b"t" * 16})) == [0]
        cluster.acknowledged_offsets[index] = offset


def stir(cluster, clients, rounds):
    rng = cluster.rng
    for _ in range(rounds):
        place = rng.randrange(len(clients))
        client, draw = clients[place], rng.random()
        if draw < 0.8:
            client.work()
        elif draw < 0.9:
            client.attempt(rng.choice([client.commit] * 4 + [client.leave, client.resubscribe, client.join]))
        elif draw < 0.92:
            clients[place] = Client(cluster, client.instance_id)
        elif draw < 0.925 and cluster.group:
            client.attempt(lambda: cluster.run(lambda step: cluster.shard.force_rebalance(step, GROUP)))
        elif draw < 0.995:
            cluster.advance(rng.choice([10, 1_000, 1_000, 6_000]))
        else:
            cluster.restart()


def simulate(seed):
    rng = random.Random(seed)
    cluster = Cluster(rng, initial_delay_ms=rng.choice([0, 3_000]))
    clients = [Client(cluster, rng.choice([None, None, f"static-{n}"])) for n in range(rng.randint(1, 6))]
    stir(cluster, clients, rounds=600)
    return cluster, clients


@pytest.mark.parametrize("seed", range(100))
def test_a_group_settles_after_any_history_and_empties_once_its_clients_are_gone(seed):
    cluster, clients = simulate(seed)
    cluster.failure_rate = 0
    survivors = clients[:3]
    for _ in range(150):
        for client in survivors:
            client.work()
        cluster.advance(1_000)

    assert cluster.group.state is GroupState.STABLE
    assert cluster.group.members.keys() == {client.member_id for client in survivors}
    assert len({client.assignment for client in survivors} - {None}) == len(survivors)

    cluster.advance(2 * SESSION_MS)
    assert (cluster.group.state, cluster.timers, cluster.waiting) == (GroupState.EMPTY, {}, {})
    replayed = cluster.replayed()
    assert replayed.groups == cluster.shard.groups
    assert {key.partition: value.offset for key, value in replayed.offsets} == cluster.acknowledged_offsets


def test_the_simulation_meets_every_cause_of_a_rebalance_or_a_removal():
    causes = sum((simulate(seed)[0].causes for seed in range(20)), Counter())
    of_newer_protocols = {Cause.DOWNGRADED, Cause.SETTINGS_CHANGED, Cause.REVOCATION_TIMED_OUT, Cause.TOPICS_CHANGED}
    assert causes.keys() >= set(Cause) - of_newer_protocols - {Cause.GROUP_TOO_LARGE}
