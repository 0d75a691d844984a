"""A coordinator with no I/O, whose writes fail at random, for the simulations of groups with member epochs."""

from operator import attrgetter
from types import SimpleNamespace

from kbroker.config import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.groups.group import GroupContext
from kbroker.groups.kinds import decode_record, load_rules
from kbroker.groups.records import encode_record
from kbroker.groups.shard import GroupShard, Then
from kbroker.groups.step import Step
from kbroker_protocol.errors import ErrorCode, KafkaError

GROUP = "g"


class Topics(dict):
    def __iter__(self):
        return iter(self.values())

    def find(self, name_or_id):
        return next((topic for topic in self if name_or_id in (topic.name, topic.topic_id)), None)


class Broker:
    """A shell with no I/O."""

    def __init__(self, rng, settings, stored_fields):
        config = BrokerConfig.from_mapping(settings)
        group_config = GroupConfig(config, {})
        self.rng, self.topics = rng, Topics()
        self.context = GroupContext(config, self.topics, lambda _: group_config)
        self.shard = GroupShard(self.context, load_rules)
        self.now_ms, self.failure_rate = 10**6, 0.04
        self.log, self.timers, self.events, self.replies = [], {}, [], {}
        self.stored_fields = f"generation assignment_epoch state members static_members stable_counts {stored_fields}"

    @property
    def group(self):
        return self.shard.groups.get(GROUP)

    def run(self, command):
        step = Step(self.now_ms, self.now_ms)
        result = command(self.shard, step)
        if failed := step.records and self.rng.random() < self.failure_rate:
            self.shard.abandon(step)
        self.log += map(encode_record, step.records)
        self.shard.apply_step(step)
        self.timers = {timer: due_ms for timer, due_ms in (self.timers | step.timers).items() if due_ms is not None}
        self.events += step.events + step.events_once_stored
        self.replies |= step.replies
        if failed:
            raise KafkaError(ErrorCode.NOT_COORDINATOR)
        return self.run(result.command) if isinstance(result, Then) else result

    def attempt(self, command):
        try:
            self.run(command)
        except KafkaError as error:
            assert error.code == ErrorCode.NOT_COORDINATOR  # noqa: PT017

    def advance(self, duration_ms):
        end_ms = self.now_ms + duration_ms
        while self.timers and min(self.timers.values()) <= end_ms:
            timer = min(self.timers, key=self.timers.get)
            self.now_ms = self.timers.pop(timer)
            self.attempt(lambda shard, step, timer=timer: shard.on_timer(step, timer))
        self.now_ms = end_ms

    def change_topic(self, name):
        topic = self.topics.get(name)
        if topic is None:
            self.topics[name] = SimpleNamespace(
                name=name, topic_id=self.rng.randbytes(16), partition_count=self.rng.randint(1, 7)
            )
        elif self.rng.random() < 0.7:
            topic.partition_count += 1
        else:
            del self.topics[name]
        self.attempt(lambda shard, step: shard.on_topic_changed(step, name))

    def restart(self):
        """Compacts some of the log first, as the cleaner may have: older records go, and not all of them."""
        before, clean_end = self.stored_state(), self.rng.randint(0, len(self.log))
        latest = {key: position for position, (key, _) in enumerate(self.log[:clean_end])}
        kept = [entry for position, entry in enumerate(self.log[:clean_end]) if latest[entry[0]] == position]
        self.log[:clean_end] = [entry for entry in kept if entry[1] is not None or self.rng.random() < 0.5]
        self.shard, self.timers = GroupShard(self.context, load_rules), {}
        for entry in self.log:
            self.shard.apply(decode_record(*entry))
        assert self.stored_state() == before
        self.attempt(GroupShard.resume)

    def stored_state(self):
        is_stored_whole = self.group and self.group.KIND != "classic"
        return [attrgetter(name)(self.group) for name in self.stored_fields.split()] if is_stored_whole else None
