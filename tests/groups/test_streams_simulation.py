"""Seeded runs of a streams group, with members that are slow, die and lose replies, and a broker that fails too.

Ownership is judged from the members' side: what each believes it may run, given the replies that reached it.
"""

import random
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest

from kbroker.groups.epochs.member import CurrentAssignment
from kbroker.groups.streams.assignor import assign_tasks
from kbroker.groups.streams.commands import heartbeat
from kbroker.groups.streams.heartbeat import read_heartbeat
from kbroker.groups.streams.member import Member
from kbroker.groups.streams.tasks import Role, Task, by_subtopology, flattened
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.streams_group_heartbeat import StreamsGroupHeartbeatRequest, TaskIds
from kbroker_protocol.messages.streams_group_records import StreamsGroupMemberMetadataValue
from tests.groups.shell import GROUP, Broker
from tests.groups.streams import NO_TASKS, counting

PARTITIONS = 5
TASKS = {Task(name, index) for name in "01" for index in range(PARTITIONS)}


class Thread:
    """It takes up new tasks at once, and takes its time over giving any up."""

    def __init__(self, broker, member_id, process_id, instance_id):
        self.broker, self.member_id, self.process_id, self.instance_id = broker, member_id, process_id, instance_id
        self.epoch, self.owned, self.assigned = 0, frozenset(), frozenset()

    def beat(self, loses_reply=False):
        lists = ([TaskIds(*ids) for ids in by_subtopology(self.owned, role)] for role in Role)
        fields = dict(zip(NO_TASKS, lists, strict=True))
        if not self.epoch:
            fields |= {"rebalance_timeout_ms": 20_000, "topology": counting(), "process_id": self.process_id}
        reply = self._send(self.epoch, **fields)
        if reply and not loses_reply:
            self.epoch = reply.member_epoch
            if reply.active_tasks is not None:
                self.assigned = flattened(reply.active_tasks, reply.standby_tasks, reply.warmup_tasks)
                self.owned |= self.assigned

    def leave(self):
        self._send(-2 if self.instance_id else -1)

    def _send(self, epoch, **fields):
        request = StreamsGroupHeartbeatRequest(GROUP, self.member_id, epoch, 0, self.instance_id, **fields)
        try:
            return self.broker.run(partial(heartbeat, read_heartbeat(request, 1, "client", "/host"))).response
        except KafkaError as error:
            assert error.code != ErrorCode.INVALID_REQUEST, error  # noqa: PT017
            if error.code != ErrorCode.NOT_COORDINATOR:
                self.epoch, self.owned, self.assigned = 0, frozenset(), frozenset()


def assert_no_task_is_shared(group, threads):
    """A member that has been removed is fenced by its commits, whatever it believes."""
    held = [(one, task) for one in threads if one.member_id in group.members for task in one.owned]
    actives = Counter(task for _, task in held if task.role is Role.ACTIVE)
    in_process = Counter((one.process_id, task) for one, task in {(one, task[:2]) for one, task in held})
    assert max([*actives.values(), *in_process.values()], default=1) == 1


@pytest.mark.parametrize("seed", range(12))
def test_no_task_is_ever_shared_and_the_group_settles_with_every_task_and_standby(seed):
    rng = random.Random(seed)
    settings = {"num.standby.replicas": seed % 3, "initial.rebalance.delay.ms": seed % 2 * 3000}
    stored = "basis topology.value active_holders held_in_process"
    broker = Broker(rng, {f"group.streams.{name}": value for name, value in settings.items()}, stored)
    for name in ("orders", "repartition", "changelog"):
        broker.topics[name] = SimpleNamespace(name=name, topic_id=rng.randbytes(16), partition_count=PARTITIONS)
    threads = []
    for number in range(400):
        choice, thread = rng.random(), rng.choice(threads or [None])
        if thread is None or (choice < 0.06 and len(threads) < 6):
            instance_id = rng.choice([None, None, *{"s1"} - {one.instance_id for one in threads}])
            threads.append(Thread(broker, f"m{number}", instance_id or rng.choice("pqr"), instance_id))
        elif choice < 0.10:
            threads.remove(thread)
            if choice < 0.09:
                thread.leave()
        elif choice < 0.12:
            broker.restart()
        elif choice < 0.13 and broker.group:
            broker.attempt(lambda shard, step: shard.force_rebalance(step, GROUP))
        elif choice < 0.25:
            broker.advance(rng.choice([250, 5000]))
        elif choice < 0.5:
            thread.owned = thread.assigned
        else:
            thread.beat(loses_reply=choice < 0.56)
        if broker.group:
            assert_no_task_is_shared(broker.group, threads)

    broker.failure_rate = 0
    threads.append(Thread(broker, "last", "p", None))
    for _ in range(20):
        broker.advance(4000)
        for thread in threads:
            thread.beat()
            thread.owned = thread.assigned
    copies = min(seed % 3, len({thread.process_id for thread in threads}) - 1)
    standbys = [task.as_a(Role.STANDBY) for task in TASKS if task.subtopology_id == "1"] * copies
    assert Counter(task for thread in threads for task in thread.owned) == Counter([*TASKS, *standbys])
    assert broker.group.is_settled


@pytest.mark.parametrize("seed", range(10))
def test_the_assignor_keeps_loads_even_and_moves_no_more_active_tasks_than_that_takes(seed):
    rng, members = random.Random(seed), []
    counts = {"0": rng.randint(1, 20), "1": rng.randint(1, 20)}
    for number in range(20):
        if len(members) > 1 and rng.random() < 0.3:
            members.pop(rng.randrange(len(members)))
        else:
            members.append(Member(f"m{number}", StreamsGroupMemberMetadataValue(process_id=f"p{number}")))
        targets = assign_tasks(members, counts, {"1"}, seed % 2)
        before, after = (
            [{task for task in tasks if task.role is Role.ACTIVE} for tasks in by_member]
            for by_member in ([member.current.assigned for member in members], targets.values())
        )
        share, remainder = divmod(sum(counts.values()), len(members))
        assert sorted(map(len, after)) == [share] * (len(members) - remainder) + [share + 1] * remainder
        most = sum(min(len(had), share) for had in before) + min(remainder, sum(len(had) > share for had in before))
        assert sum(len(had & has) for had, has in zip(before, after, strict=True)) == most
        for member in members:
            member.current = CurrentAssignment(assigned=dict.fromkeys(targets[member.member_id], 0))
