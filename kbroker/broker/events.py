"""What happens to the running broker, beyond its topics, groups and transactions."""

from kbroker.events import Event
from kbroker.faults import FaultRule


class RecordsAppended(Event, frozen=True):
    """Published only while an `AppendFeed` is open. Transaction markers take offsets too."""

    topic: str
    partition: int
    base_offset: int
    end_offset: int


class FaultFired(Event, frozen=True):
    rule: FaultRule
    client_id: str


class TimeAdvanced(Event, frozen=True):
    duration_ms: int
