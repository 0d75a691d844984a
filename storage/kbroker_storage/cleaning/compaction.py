"""Compaction: keeps each key's latest record, and never renumbers one.

A pass maps the keys of the dirty part, the offsets that no pass has seen, and then rewrites the log from its start to
there. It stops before the active segment and the last stable offset. Each new segment is swapped in alone and in
order, so after a crash at any step the log is a true one: compacted up to some point, and untouched from there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from kbroker_protocol.batch import read_header
from kbroker_protocol.record_filter import locate_records
from kbroker_storage.cleaning.batch_cleaner import BatchCleaner
from kbroker_storage.cleaning.chores import CleanupConfig, Pacer, TimeAt
from kbroker_storage.cleaning.compaction_schedule import cleanable_end_offset, is_compaction_due
from kbroker_storage.cleaning.key_map import KeyMap
from kbroker_storage.cleaning.paced_reader import PacedReader
from kbroker_storage.errors import LastingFault
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.recovery.progress import Horizon
from kbroker_storage.segments.indexes import MAX_RELATIVE
from kbroker_storage.segments.segment import Segment
from kbroker_storage.segments.segment_swap import DRAFT_TAG, Swap

# One sync of a whole segment would hold up the other logs' syncs, and perhaps their writes.
_DRAFT_SYNC_BYTES = 8 * 1024 * 1024
_KEYS_FREED_PER_RECORD = 32


async def compact_if_due(
    log: PartitionLog, config: CleanupConfig, time_at: TimeAt, pacer: Pacer, stable_offset: int
) -> None:
    """Raises OSError or KafkaError if the disk fails or a segment is damaged. Never call again after a LastingFault."""
    while is_compaction_due(log, config, time_at, stable_offset):
        end_offset = cleanable_end_offset(log, config, time_at, stable_offset)
        await _Pass(log, config, time_at, pacer).run(end_offset)
        # The keys may not all have fitted.
        while log.cleaner_offset < end_offset:
            await _Pass(log, config, time_at, pacer).run(end_offset)


class _Pass:
    def __init__(self, log: PartitionLog, config: CleanupConfig, time_at: TimeAt, pacer: Pacer) -> None:
        self._log = log
        self._config = config
        self._time_at = time_at
        self._pacer = pacer
        self._keys = KeyMap(config.key_memory_bytes)
        self._reader = PacedReader(log, pacer)

    async def run(self, end_offset: int) -> None:
        log = self._log
        end_offset = await self._map_keys(log.cleaner_offset, end_offset)
        horizons = await self._rewrite(end_offset) if end_offset > log.log_start_offset else []
        log.rewriting_until_offset = 0
        log.progress = replace(log.progress, cleaner_offset=end_offset, horizons=tuple(horizons))
        await self._pacer.sync(log)
        while (count := self._keys.free_some()) is not None:
            if self._reader.is_tired(count // _KEYS_FREED_PER_RECORD):
                await self._reader.rest()

    async def _map_keys(self, start_offset: int, end_offset: int) -> int:
        """Returns the offset that it reached. Aborted records never win a key."""
        reader = PacedReader(self._log, self._pacer)
        for segment, segment_end_offset in self._log.segment_ranges():
            if max(segment.base_offset, start_offset) >= min(segment_end_offset, end_offset):
                continue
            for header, batch in reader.batches(segment, segment_end_offset):
                if reader.is_tired():
                    await reader.rest()
                is_dirty = header.base_offset < end_offset and header.last_offset >= start_offset
                if not is_dirty or header.is_control or reader.abort_of(header):
                    continue
                for record in locate_records(header, await reader.record_data(header, batch)):
                    if reader.is_tired():
                        await reader.rest()
                    key = record.key
                    if key is not None and record.offset >= start_offset and not self._keys.put(key, record.offset):
                        return record.offset
        return end_offset

    async def _rewrite(self, end_offset: int) -> list[Horizon]:
        log = self._log
        # As they are before the sync: a power loss could take a batch that comes after it.
        last_batch_ends = log.producers.last_batch_ends()
        await self._allow_gaps_until(end_offset)
        cleaner = BatchCleaner(
            self._reader, last_batch_ends, self._keys, end_offset, self._config.delete_retention_ms, self._time_at
        )
        waiting = [found for found in log.segment_ranges() if found[0].base_offset < end_offset]
        while waiting:
            del waiting[: await self._replace_some(waiting, cleaner)]
        return cleaner.horizons

    async def _allow_gaps_until(self, end_offset: int) -> None:
        """The sync also keeps a power loss from taking a record or marker on whose word others are dropped."""
        log = self._log
        if end_offset > log.progress.gaps_until_offset:
            log.progress = replace(log.progress, gaps_until_offset=end_offset)
            log.reader.gaps_until_offset = end_offset
        # Or recovery would take a `.txnindex` that has shrunk for damage, and distrust the snapshots after it.
        log.rewriting_until_offset = end_offset
        untouched = {offset: size for offset, size in log.progress.abort_bytes.items() if offset >= end_offset}
        if untouched != log.progress.abort_bytes:
            log.progress = replace(log.progress, abort_bytes=untouched)
        is_synced = await self._pacer.sync(log)
        if log.durability.has_failed:
            raise LastingFault("a sync of it has failed")
        if not is_synced:
            raise OSError("it cannot be synced")

    async def _replace_some(self, waiting: list[tuple[Segment, int]], cleaner: BatchCleaner) -> int:
        """Makes one segment of the first few. Returns how many."""
        log = self._log
        draft = log.new_segment(waiting[0][0].base_offset, DRAFT_TAG)
        old: list[Segment] = []
        try:
            draft.file.create()
            draft.reset_indexes()
            for segment, end_offset in waiting:
                is_too_large = draft.size_bytes + segment.size_bytes > log.config.segment_bytes
                if old and (is_too_large or end_offset - draft.base_offset > MAX_RELATIVE):
                    break
                await self._copy(segment, end_offset, draft, cleaner)
                old.append(segment)
            draft.complete_indexes()
            for path in (draft.file.path, *draft.index_paths):
                await self._pacer.off_loop(partial(log.files.filesystem.sync, path))
        except Exception:
            draft.close()
            # The disk may well be full.
            with _lasting_if_it_fails():
                await self._pacer.off_loop(partial(log.files.remove_segment, draft))
            raise
        finally:
            draft.close()
        with _lasting_if_it_fails():
            await self._swap(old, draft, waiting[len(old) - 1][1])
        return len(old)

    async def _copy(self, segment: Segment, end_offset: int, draft: Segment, cleaner: BatchCleaner) -> None:
        reader = self._reader
        for header, batch in reader.batches(segment, end_offset):
            if reader.is_tired():
                await reader.rest()
            left = await cleaner.clean(header, batch)
            if left is None:
                continue
            max_timestamp_ms = header.max_timestamp_ms if left is batch else read_header(left).max_timestamp_ms
            draft.append(left, header.last_offset, max_timestamp_ms)
            if header.is_control and (abort := reader.abort_of(header)):
                draft.note_abort(abort)
            if draft.size_bytes % _DRAFT_SYNC_BYTES < len(left):
                await self._pacer.off_loop(partial(self._log.files.filesystem.sync, draft.file.path))

    async def _swap(self, old: list[Segment], draft: Segment, end_offset: int) -> None:
        log = self._log
        swap = Swap(log.files, old, draft, end_offset)
        await self._pacer.off_loop(swap.commit)
        log.durability.removal_count += 1
        swap.move_draft_in()
        new = log.new_segment(draft.base_offset)
        new.adopt_draft(draft)
        log.replace_segments(old, [new])
        await self._pacer.off_loop(swap.clear_away)


@contextmanager
def _lasting_if_it_fails() -> Iterator[None]:
    """For steps whose leftovers only start-up can sort out: another pass would mix its files with them."""
    try:
        yield
    except OSError as error:
        raise LastingFault(error) from error
