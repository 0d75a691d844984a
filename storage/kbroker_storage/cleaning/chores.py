"""What retention and compaction are given: their settings, the time, and a way to give way.

A chore is a coroutine that runs on the log's own thread, one at a time for each log. It awaits only its Pacer, so
storage needs no event loop, and a test can run a chore straight through.
"""

from collections.abc import Callable
from typing import Protocol, TypeVar

import msgspec

from kbroker_storage.log.partition_log import PartitionLog

ResultT = TypeVar("ResultT")

TimeAt = Callable[[int], int]
"""The time by which the records at an offset are judged. It never rises with the offset.

A test's jump in time ages only the records that exist already, so there is no single "now".
"""

_DAY_MS = 24 * 60 * 60 * 1000
FOR_EVER_MS = 2**63 - 1


class CleanupConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults are Kafka's. A retention below 0 is no limit."""

    retention_ms: int = 7 * _DAY_MS
    retention_bytes: int = -1
    delete_retention_ms: int = _DAY_MS
    min_dirty_ratio: float = 0.5
    min_compaction_lag_ms: int = 0
    max_compaction_lag_ms: int = FOR_EVER_MS
    key_memory_bytes: int = 128 * 1024 * 1024


class Pacer(Protocol):
    """Each method raises LogClosed if the log was closed while it waited."""

    async def pause(self) -> None:
        """Lets requests be served."""

    async def off_loop(self, work: Callable[[], ResultT]) -> ResultT:
        """Runs slow work on another thread."""

    async def sync(self, log: PartitionLog) -> bool:
        """Runs a Sync of the log, after any that is under way. Returns whether it succeeded."""
