"""The real server, its clients and its bad luck, all on one loop and driven by one seed.

Time moves only when a step moves it, and the disk's work is done on the loop, so a seed plays the same way each time.
"""

import asyncio
import contextlib
import random
from collections import Counter

from kbroker.broker.events import PartitionChanged
from kbroker.clock import Clock
from kbroker.config import BrokerConfig
from kbroker.control import brokers
from kbroker.controller import elections
from kbroker.events import BugFound
from kbroker.server import Server
from kbroker_protocol.errors import KafkaError

_SMALL_SEGMENTS = {"internal.segment.bytes": "1024"}
TOPICS = {
    "strict": {"min.insync.replicas": "2"},
    "loose": {},
    "compacted": {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01", **_SMALL_SEGMENTS},
    "trimmed": {"retention.bytes": "1024", **_SMALL_SEGMENTS},
    "unclean": {"unclean.leader.election.enable": "true"},
    "fleeting": {"min.insync.replicas": "2"},
}
PARTITIONS = 2
_SETTINGS = {
    "listeners": "PLAINTEXT://127.0.0.1:0",
    "connections.max.idle.ms": -1,
    "auto.create.topics.enable": False,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "share.coordinator.state.topic.num.partitions": 1,
    "leader.imbalance.check.interval.seconds": 60,
}


class SteppedClock(Clock):
    now_ms = 0
    _readings = 0

    def wall_ms(self):
        self._readings += 1  # a jump in time waits for the next millisecond
        return 1_800_000_000_000 + self.now_ms + self._readings // 50

    def monotonic_ms(self):
        return self.now_ms

    def monotonic_ns(self):
        return self.now_ms * 1_000_000


def on_the_loop(_flusher, work):
    """In place of `Flusher.off_loop`, whose threads would finish when they please."""

    async def later():
        return work()

    return asyncio.ensure_future(later())


class World:
    def __init__(self, data_dir, seed, settings):
        self.random = random.Random(seed)
        self.clock = SteppedClock()
        self.config = BrokerConfig.from_mapping({"log.dirs": str(data_dir), **_SETTINGS, **settings})
        self.node_ids = []
        self.server = None
        self.bugs = []
        self.met = Counter()
        """How often each interesting case came up."""
        self.history = []
        self.uncleanly_elected = set()
        self.next_step = asyncio.Event()

    @property
    def cluster(self):
        return self.server.cluster

    async def start(self):
        self.server = Server(self.config, durable=False, clock=self.clock)
        self.server.events.subscribe(BugFound, self.bugs.append)
        self.server.events.subscribe(PartitionChanged, self._note_change)
        await self.server.start()
        self.node_ids = list(self.cluster.links.nodes)

    def create_topic(self, name):
        self.cluster.topics.create(name, PARTITIONS, TOPICS[name], reason="the simulation needs it")

    async def step(self, *, is_calm=False):
        """Each client may send a request, and bad luck strikes somewhere on its way."""
        stepping, self.next_step = self.next_step, asyncio.Event()
        stepping.set()
        await self._turns(self.random.randrange(8))
        if not is_calm and self.random.random() < 0.5:
            [event] = self.random.choices(list(_EVENTS), list(_EVENTS.values()))
            with contextlib.suppress(KafkaError):  # the cluster may refuse, as when a node is down
                await event(self)
                self.met[event.__name__] += 1
        await self._turns(8 if is_calm else self.random.randrange(8))
        self.advance(self.random.choice([1, 10, 100, 1000]))

    def advance(self, duration_ms):
        self.clock.now_ms += duration_ms
        self.cluster.timers.run_due()

    async def mend(self):
        for node_id in self.node_ids:
            await self._mend(node_id)

    async def _turns(self, count):
        for _ in range(count):
            await asyncio.sleep(0)

    def _note_change(self, event):
        before, after = event.before, event.after
        self.history.append(f"{event.name}: {after}, as {event.cause}")
        if elections.is_unclean(before, after):
            self.uncleanly_elected.add(event.name)
        self.met["unclean election"] += elections.is_unclean(before, after)
        self.met["eligible replica elected"] += after.leader in before.eligible
        self.met["follower fell behind"] += event.cause == "a follower fell behind"
        self.met["reassignment completed"] += before.is_being_reassigned and event.cause == "a follower caught up"
        self.met[f"{event.name.topic} moved"] += after.leader != before.leader

    async def _act(self, action, node_id=None):
        node_id = self.random.choice(self.node_ids) if node_id is None else node_id
        self.history.append(f"{action} {node_id}")
        await brokers.ACTIONS[action](self.cluster, node_id)

    async def _mend(self, node_id):
        for action in ("start", "reconnect", "release-replication"):
            await self._act(action, node_id)

    def _any_partition(self, *topics):
        return self.random.choice([p for p in self.cluster.topics.partitions() if not topics or p.name.topic in topics])

    async def crash(self):
        await self._act("crash")

    async def stop(self):
        await self._act("stop")

    async def isolate(self):
        await self._act("isolate")

    async def hold(self):
        await self._act("hold-replication")

    async def mend_one(self):
        await self._mend(self.random.choice(self.node_ids))

    async def jump(self):
        self.history.append("jump")
        await self.cluster.time_jumps.advance(self.random.choice([5000, 10_000, 31_000]))

    async def kill(self):
        self.history.append("kill -9")
        await self.server.crash()
        await self.start()

    async def move_leader(self):
        self.cluster.controller.move_leader(self._any_partition(), self.random.choice(self.node_ids))

    async def elect_preferred(self):
        displaced = [each for each in self.cluster.topics.partitions() if elections.can_return_to_preferred(each.state)]
        self.cluster.controller.change(displaced, elections.elect_preferred, "it was asked for")

    async def elect_unclean(self):
        self.cluster.controller.change([self._any_partition("fleeting")], elections.elect_unclean, "it was asked for")

    async def reassign(self):
        replicas = self.random.sample(self.node_ids, min(self.random.choice([1, 2, 3, 3]), len(self.node_ids)))
        self.cluster.controller.reassign(self._any_partition(), tuple(replicas))

    async def cancel_reassignment(self):
        moving = [each for each in self.cluster.topics.partitions() if each.state.is_being_reassigned]
        self.cluster.controller.reassign(self.random.choice(moving or [self._any_partition()]), None)

    async def recreate_topic(self):
        if self.cluster.links.live:
            self.history.append("recreate fleeting")
            self.cluster.topics.delete(self.cluster.topics.get("fleeting"))
            self.create_topic("fleeting")


_EVENTS = {
    World.crash: 5,
    World.stop: 2,
    World.isolate: 4,
    World.hold: 5,
    World.mend_one: 20,
    World.mend: 3,
    World.jump: 4,
    World.kill: 1,
    World.move_leader: 6,
    World.elect_preferred: 2,
    World.elect_unclean: 2,
    World.reassign: 8,
    World.cancel_reassignment: 3,
    World.recreate_topic: 1,
}
