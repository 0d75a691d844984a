"""What happens to topics."""

from kbroker.events import Event


class TopicCreated(Event, frozen=True):
    name: str
    partition_count: int
    reason: str


class PartitionsAdded(Event, frozen=True):
    name: str
    previous_count: int
    partition_count: int


class TopicConfigChanged(Event, frozen=True):
    name: str
    configs: dict[str, str]
    """All that the topic now overrides."""


class TopicDeleted(Event, frozen=True):
    name: str
    topic_id: bytes
