"""Runs retention and compaction straight through, with no loop and no threads."""

from kbroker_storage.cleaning.chores import CleanupConfig
from kbroker_storage.cleaning.compaction import compact_if_due
from kbroker_storage.cleaning.retention import apply_retention
from kbroker_storage.cleaning.truncation import truncate
from tests.storage.disks import NOW_MS


class InlinePacer:
    """Calls `meanwhile` wherever the broker would serve requests."""

    def __init__(self, meanwhile=lambda: None):
        self.meanwhile = meanwhile

    async def pause(self):
        self.meanwhile()

    async def off_loop(self, work):
        self.meanwhile()
        result = work()
        self.meanwhile()
        return result

    async def sync(self, log):
        sync = log.begin_sync()
        try:
            await self.off_loop(sync.run)
        except OSError:
            sync.finish(False)
            return False
        sync.finish(True)
        return True


def run(chore):
    try:
        chore.send(None)
    except StopIteration as finished:
        return finished.value
    raise AssertionError("a chore awaited something other than its pacer")


def cut(log, offset, *, pacer=None, is_wanted=lambda: True):
    run(truncate(log, offset, pacer or InlinePacer(), is_wanted))


def retain(log, now_ms=NOW_MS, *, time_at=None, pacer=None, **settings):
    time_at = time_at or (lambda _: now_ms)
    run(apply_retention(log, CleanupConfig(**settings), time_at, pacer or InlinePacer(), log.log_end_offset))


def compact(log, now_ms=NOW_MS, *, time_at=None, pacer=None, **settings):
    time_at = time_at or (lambda _: now_ms)
    run(compact_if_due(log, CleanupConfig(**settings), time_at, pacer or InlinePacer(), log.stable_offset))
