"""Share sessions: the partitions that each member fetches from, and the count that orders its requests.

ShareFetch and ShareAcknowledge use the one count. A session lasts until its member closes it, opens another, or loses
the connection on which it was opened. Sessions belong to one node, and none is stored.
"""

from collections.abc import Hashable, Iterable

import msgspec

from kbroker.broker.events import ShareSessionEnded
from kbroker.events import BrokerStopping, ConnectionClosed, EventBus
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.topic_partition import TopicIdPartition

OPENING_EPOCH = 0
CLOSING_EPOCH = -1
_MAX_EPOCH = 2**31 - 1


class ShareSession(msgspec.Struct, eq=False):
    group_id: str
    member_id: str
    connection: Hashable
    partitions: dict[TopicIdPartition, None] = {}
    has_read: set[TopicIdPartition] = set()
    """Kafka answers differently for these, once their topic or the group is deleted."""
    next_epoch: int = 1
    is_open: bool = True

    def update(self, added: Iterable[TopicIdPartition], forgotten: Iterable[TopicIdPartition]) -> None:
        self.partitions |= dict.fromkeys(added)
        for topic_partition in forgotten:
            self.partitions.pop(topic_partition, None)

    def rotated_partitions(self, epoch: int) -> list[TopicIdPartition]:
        """Each fetch begins one partition further on, so that a busy one cannot starve the rest."""
        partitions = list(self.partitions)
        turn = epoch % len(partitions) if partitions else 0
        return partitions[turn:] + partitions[:turn]


class ShareSessions:
    def __init__(self, node_id: int, max_count: int, events: EventBus) -> None:
        self._node_id = node_id
        self._events = events
        self._max_count = max_count
        self._sessions: dict[tuple[str, str], ShareSession] = {}
        events.subscribe(ConnectionClosed, self._on_connection_closed)
        # A restart is not the members' doing, and must not use up their records' deliveries.
        events.subscribe(BrokerStopping, lambda _: events.unsubscribe(ConnectionClosed, self._on_connection_closed))

    def open(self, group_id: str, member_id: str, connection: Hashable) -> ShareSession:
        """Takes the place of the member's last session, whose records it still holds."""
        if previous := self.find(group_id, member_id):
            self._forget(previous)
        if len(self._sessions) >= self._max_count:
            message = f"The broker has {self._max_count} share sessions, the limit in group.share.max.share.sessions."
            raise KafkaError(ErrorCode.SHARE_SESSION_LIMIT_REACHED, message)
        session = self._sessions[group_id, member_id] = ShareSession(group_id, member_id, connection)
        return session

    def find(self, group_id: str, member_id: str) -> ShareSession | None:
        return self._sessions.get((group_id, member_id))

    def resume(self, group_id: str, member_id: str, epoch: int) -> ShareSession:
        if epoch == OPENING_EPOCH:
            raise KafkaError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, "Only a ShareFetch can open a share session.")
        session = self.find(group_id, member_id)
        if session is None:
            raise KafkaError(ErrorCode.SHARE_SESSION_NOT_FOUND, "The member has no share session.")
        if epoch not in (session.next_epoch, CLOSING_EPOCH):
            message = f"The share session is at epoch {session.next_epoch}, not {epoch}."
            raise KafkaError(ErrorCode.INVALID_SHARE_SESSION_EPOCH, message)
        session.next_epoch = session.next_epoch % _MAX_EPOCH + 1
        return session

    def close(self, session: ShareSession) -> None:
        self._forget(session)
        self._events.publish(ShareSessionEnded(session.group_id, session.member_id, self._node_id))

    def _forget(self, session: ShareSession) -> None:
        session.is_open = False
        del self._sessions[session.group_id, session.member_id]

    def _on_connection_closed(self, event: ConnectionClosed) -> None:
        for session in [each for each in self._sessions.values() if each.connection is event.peer]:
            self.close(session)
