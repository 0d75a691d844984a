"""What a scenario is: weighted actions, each of which makes a request out of random choices and earlier replies.

A step keeps its action and its seed, not its request. So a sequence still makes sense with steps taken out: the
sequence numbers, epochs and generations of those that remain follow the replies.
"""

from collections.abc import Callable
from random import Random

import msgspec

from kbroker_protocol.messages.create_topics import CreatableTopic, CreatableTopicConfig, CreateTopicsRequest
from kbroker_protocol.messages.metadata import MetadataResponse
from tests.conformance.differential.dialect import MADE_UP_TOPIC_ID

# For every time-out that a request sets: none may pass while a sequence is played.
LONG_MS = 600_000


class Step(msgspec.Struct):
    action: Callable
    seed: int


class Draw(Random):
    """One step's choices."""

    def __init__(self, seed, versions):
        super().__init__(seed)
        self._versions = versions
        self._version = None

    def version_of(self, request_type, allowed=lambda version: True):
        """The first call decides the version in which the step's request is sent."""
        if self._version is None:
            self._version = self.choice([one for one in self._versions[request_type.API_KEY] if allowed(one)])
        return self._version

    def mostly(self, usual, *others, odds=0.12):
        return self.choice(others) if self.random() < odds else usual

    def flip(self):
        return self.random() < 0.5

    def some(self, choices):
        """Usually one, and never the same twice."""
        return self.sample(choices, min(len(choices), self.mostly(1, 0, 2, 2, 3, odds=0.3)))


def action(weight):
    """Marks a method that takes a `Draw`, and returns a request or None."""

    def mark(method):
        method.weight = weight
        return method

    return mark


class Scenario:
    """Every name begins with `prefix`. The topics `a` and `b` exist from the start, with two partitions each."""

    STEP_COUNT = 60
    SUBJECTS = ()
    """The APIs that the usual seeds must send in every version, and see both succeed and fail."""

    def __init__(self, prefix, started_ms):
        self.prefix = prefix
        self.earlier_ms = started_ms - 3_600_000
        self.topics = [prefix + "a", prefix + "b"]
        self.topic_ids = {}
        self.parked = []

    @classmethod
    def steps(cls, seed):
        random = Random(f"{cls.__name__} {seed}")
        actions = [member for name in dir(cls) if hasattr(member := getattr(cls, name), "weight")]
        chosen = random.choices(actions, [one.weight for one in actions], k=cls.STEP_COUNT)
        return [Step(one, random.getrandbits(32)) for one in chosen]

    def opening(self):
        """The requests, with their versions, that come before the steps."""
        yield self.create({name: {} for name in self.topics[:2]})

    def ending(self):
        """The requests that look at what the steps have left."""
        return ()

    def learn(self, request, version, reply):
        """Called with each reply on which the brokers agree."""
        has_ids = isinstance(reply, MetadataResponse) and version >= 10
        if has_ids and {topic.name for topic in reply.topics} == set(self.topics):
            self.topic_ids = {topic.name: topic.topic_id for topic in reply.topics if not topic.error_code}

    def comparable(self, reply):
        """Without whatever depends on Kafka's timing."""
        return reply

    def is_premature(self, request, kafkas_reply):
        """Whether to ask Kafka again, since the reply shows that it has not yet done its background work."""
        return False

    def topics_created_by(self, reply):
        """Those that Kafka has still to create, in the background."""
        return ()

    def is_left_to_chance(self, exchange):
        return False

    def kafka_may_never_answer(self, exchange):
        return False

    def create(self, configs_by_topic):
        topics = [
            CreatableTopic(name, 2, 1, configs=[CreatableTopicConfig(*setting) for setting in configs.items()])
            for name, configs in configs_by_topic.items()
        ]
        return CreateTopicsRequest(topics, LONG_MS), 4

    def id_of(self, topic):
        return self.topic_ids.get(topic, MADE_UP_TOPIC_ID)

    def places(self, draw):
        """Some topics, each with some partitions. Now and then one does not exist."""
        topics = draw.some(self.topics + draw.mostly([], [self.prefix + "missing"]))
        return [(topic, draw.some([0, 1, *draw.mostly([], [2], [-1])])) for topic in topics]
