"""What happens to topics."""

from kbroker.events import Event


class TopicCreated(Event, frozen=True):
    name: str
    partition_count: int
    reason: str


class TopicDeleted(Event, frozen=True):
    name: str
    topic_id: bytes
