"""The broker settings that bear on groups."""

import msgspec


class GroupLimits(msgspec.Struct, frozen=True, kw_only=True):
    min_session_timeout_ms: int
    max_session_timeout_ms: int
    initial_rebalance_delay_ms: int
    max_size: int
    offset_metadata_max_bytes: int
