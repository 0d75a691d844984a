"""What happens to the records of a share group."""

from kbroker.events import Event


class ShareProgressed(Event, frozen=True):
    """Some of its start offsets or finished records have changed."""

    group_id: str


class StartedAtEnd(Event, frozen=True):
    """A group has begun on a partition by share.auto.offset.reset=latest."""

    group_id: str
    topic: str
    partition: int
    offset: int


class DeliveryLimitReached(Event, frozen=True):
    """Records have come back once too often, and the group will not get them again."""

    group_id: str
    topic: str
    partition: int
    first_offset: int
    count: int
