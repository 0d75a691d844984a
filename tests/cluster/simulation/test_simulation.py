"""Kafka's promises hold through a random run of failures. To replay a failure, pass its seed to `simulate`."""

import asyncio
from collections import Counter

import pytest

from kbroker.broker.replicas import replica_manager
from kbroker.broker.replicas.replica import Replica
from kbroker.broker.replication import replicator
from kbroker.broker.runtime.flusher import Flusher
from kbroker.replication.followers import Followers
from kbroker.system import new_event_loop
from tests.cluster.simulation.invariants import Ledger, Outcome, check_at_rest
from tests.cluster.simulation.workloads import all_clients
from tests.cluster.simulation.world import TOPICS, World, on_the_loop

SHAPES = [
    {"cluster.brokers": 3},
    {"cluster.brokers": 4},
    {"cluster.brokers": 3, "log.flush.interval.messages": 1},
    {"cluster.brokers": 2},
]
COMMON_CASES = [
    *("crash", "stop", "isolate", "hold", "jump", "reassign", "move_leader"),
    *("acks=all write", "offset commit", "share acknowledgement", "record read", "records deleted"),
    *(f"transaction {end} in flow {flow}" for end in ("committed", "aborted") for flow in (1, 2)),
    *(f"{topic} moved" for topic in ("strict", "__consumer_offsets", "__transaction_state")),
    *("NOT_LEADER_OR_FOLLOWER", "NOT_COORDINATOR"),
]
RARE_CASES = [
    *("kill", "recreate_topic", "cancel_reassignment", "reassignment completed", "__share_group_state moved"),
    *("acks=1 write lost", "unclean election", "eligible replica elected", "follower fell behind"),
    *("NOT_ENOUGH_REPLICAS", "REQUEST_TIMED_OUT", "LEADER_NOT_AVAILABLE", "CONCURRENT_TRANSACTIONS"),
]


@pytest.fixture(autouse=True)
def _no_disk_threads(monkeypatch):
    monkeypatch.setattr(Flusher, "off_loop", on_the_loop)


def simulate(folder, seed, steps):
    """Returns how often each interesting case came up."""
    world = World(folder / str(seed), seed, SHAPES[seed % len(SHAPES)])
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(_run(world, steps))
    except Exception as failure:
        raise AssertionError("\n".join([*world.history[-20:], f"seed {seed}, {steps} steps: {failure!r}"])) from failure
    return world.met


async def _run(world, steps):
    await world.start()
    for name in TOPICS:
        world.create_topic(name)
    clients, ledger = all_clients(world), Ledger(world)
    tasks = [asyncio.create_task(client.run()) for client in clients]

    async def take_steps(count, **options):
        for _ in range(count):
            await world.step(**options)
            ledger.check()
            for task in tasks:
                if task.done() and not task.cancelled():
                    task.result()

    try:
        await take_steps(5, is_calm=True)
        await take_steps(steps)
        await world.mend()
        await take_steps(5, is_calm=True)
        for task in tasks:
            task.cancel()
        for _ in range(3):  # for what is in flight, then for the transactions that it leaves open, then their markers
            world.advance(30_000)
            await take_steps(5, is_calm=True)
            await world.cluster.replicator.catch_up()
        check_at_rest(world.cluster)
        outcome = Outcome(world.cluster)
        for client in clients:
            client.check_outcome(outcome)
    finally:
        for task in tasks:
            task.cancel()
        await world.server.stop()
    assert not world.bugs


def test_promises_hold_through_a_short_run(tmp_path):
    met = simulate(tmp_path, 0, 200)
    assert [case for case in COMMON_CASES if not met[case]] == []


@pytest.mark.full
@pytest.mark.timeout(600)  # for a loaded machine
def test_promises_hold_through_thousands_of_steps(tmp_path):
    met = sum((simulate(tmp_path, seed, 250) for seed in range(1, 9)), Counter())
    assert [case for case in COMMON_CASES + RARE_CASES if not met[case]] == []


class HastyReplica(Replica):
    def when_safe(self, end_offset=None, timeout_ms=None):
        return None


@pytest.mark.full
@pytest.mark.parametrize(
    ("owner", "name", "fault", "finding"),
    [
        (replica_manager, "Replica", HastyReplica, "lost|OUT_OF_ORDER|delivered again"),
        (replicator, "_agreed_offset", lambda *pair: min(each.log.log_end_offset for each in pair), "differ"),
        (Followers, "high_watermark", lambda _self, _state, end_offset, _minimum: end_offset, "may lose records"),
    ],
    ids=["no wait for followers", "no truncation by epoch", "early high watermark"],
)
def test_simulation_finds_a_planted_fault(tmp_path, monkeypatch, owner, name, fault, finding):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=rf"seed 0, .*({finding})"):
        simulate(tmp_path, 0, 250)
