"""A leader's view of its followers in one leadership: how far each has come, and so the high watermark and the
in-sync set.

Followers here do not poll, so a follower's lag counts from when it first fell behind, not from its last fetch.
"""

from collections.abc import Container

import msgspec

from kbroker.controller.partition_state import NodeIds, PartitionState

_UNKNOWN = -1


class _Behind(msgspec.Struct, frozen=True):
    since_ms: int
    leader_end_offset: int
    """As it was then. Reaching it counts as catching up, or no follower of a busy leader would ever be in sync."""


class Followers:
    def __init__(self) -> None:
        self.end_offsets: dict[int, int] = {}
        """By node, for those that have fetched from this leader."""
        self.start_offsets: dict[int, int] = {}
        self._behind: dict[int, _Behind] = {}

    def high_watermark(self, state: PartitionState, leader_end_offset: int, min_insync_replicas: int) -> int:
        """How far it may rise. It stands still while the in-sync set is too small."""
        if len(state.in_sync) < state.required_in_sync(min_insync_replicas):
            return _UNKNOWN
        lowest = leader_end_offset
        for node_id in state.in_sync:
            if node_id != state.leader and (end_offset := self.end_offsets.get(node_id, _UNKNOWN)) < lowest:
                lowest = end_offset
        return lowest

    def low_watermark(self, state: PartitionState, leader_start_offset: int) -> int:
        """Below it, no in-sync replica has records."""
        followers = (self.start_offsets.get(each, 0) for each in state.in_sync if each != state.leader)
        return min([leader_start_offset, *followers])

    def note_lag(self, state: PartitionState, leader_end_offset: int, now_ms: int) -> int | None:
        """Returns when the in-sync follower that has been behind for longest fell behind, if any is."""
        behind = {}
        for node_id in state.in_sync:
            end_offset, earlier = self.end_offsets.get(node_id, _UNKNOWN), self._behind.get(node_id)
            if node_id != state.leader and end_offset < leader_end_offset:
                is_still_behind = earlier and end_offset < earlier.leader_end_offset
                behind[node_id] = earlier if earlier and is_still_behind else _Behind(now_ms, leader_end_offset)
        self._behind = behind
        return min(each.since_ms for each in behind.values()) if behind else None

    def in_sync(self, state: PartitionState, fetching: Container[int], joining_offset: int, cutoff_ms: int) -> NodeIds:
        """Without those that have been behind since `cutoff_ms`, and with those that are fetching and have come to
        `joining_offset`: the high watermark, or the start of this leadership if that is higher."""
        staying = [
            node_id
            for node_id in state.in_sync
            if node_id not in self._behind or self._behind[node_id].since_ms > cutoff_ms
        ]
        joining = [
            node_id
            for node_id in state.replicas
            if node_id in fetching and node_id not in state.in_sync and self.end_offsets[node_id] >= joining_offset
        ]
        return (*staying, *joining)
