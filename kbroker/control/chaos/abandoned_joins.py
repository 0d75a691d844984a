"""Under chaos, a member id that its client hung up on is forgotten, as it would be by a coordinator that moved.

A client that is told that it has no coordinator closes its connection to it, even if its first join is in flight. Every
rebalance would then wait a whole session for the id that the client never read.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from kbroker.broker.cluster import Cluster
from kbroker.events import ConnectionClosed, Peer, RequestAnswered, RequestWatch
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages import ApiKey


class AbandonedJoins:
    def __init__(self, cluster: Cluster, is_chaos_on: Callable[[], bool]) -> None:
        self._cluster = cluster
        self._is_chaos_on = is_chaos_on
        self._given_ids: dict[Peer, list[tuple[str, str]]] = {}
        cluster.events.watch(RequestWatch(self._on_join, {ApiKey.JOIN_GROUP}))
        cluster.events.subscribe(ConnectionClosed, self._on_disconnection)

    def _on_join(self, answered: RequestAnswered) -> None:
        request: Any = answered.request
        response: Any = answered.response
        if self._is_chaos_on() and response and response.error_code == ErrorCode.MEMBER_ID_REQUIRED:
            self._given_ids.setdefault(answered.peer, []).append((request.group_id, response.member_id))

    def _on_disconnection(self, event: ConnectionClosed) -> None:
        for group_id, member_id in self._given_ids.pop(event.peer, ()):
            with contextlib.suppress(KafkaError):  # The coordinator is down, and so has forgotten the id.
                group = self._cluster.groups.find(group_id)
                if group and member_id not in group.members:
                    self._cluster.groups.dismiss_member(group_id, member_id)
