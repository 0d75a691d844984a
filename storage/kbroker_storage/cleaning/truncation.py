"""Takes back the end of a replicated log, where it differs from its leader's.

All that says how far the log was synced is lowered first, then the later segments go, and then one segment is cut. Each
step is on the disk before the next begins, so a crash leaves a prefix of the log, and nothing that looks like damage.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter, itemgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from kbroker_storage.cleaning.chores import Pacer
from kbroker_storage.cleaning.paced_reader import PacedReader
from kbroker_storage.errors import LastingFault
from kbroker_storage.log.partition_log import PartitionLog
from kbroker_storage.producers.snapshots import read_snapshot, snapshot_path
from kbroker_storage.producers.state import ProducerState
from kbroker_storage.recovery.progress import Progress, progress_path
from kbroker_storage.recovery.truncation_marks import CUTTING_NAME, commit_to_start_afresh, finish_starting_afresh
from kbroker_storage.segments.file_names import offsets_named
from kbroker_storage.segments.segment import Rebuilding, Segment
from kbroker_storage.segments.segment_swap import has_committed_swap


class _Cut(NamedTuple):
    """The segments that stay, and the size and end offset of the last one."""

    segments: list[Segment]
    size_bytes: int
    end_offset: int


async def truncate(log: PartitionLog, offset: int, pacer: Pacer, is_wanted: Callable[[], bool]) -> None:
    """Cuts the log after the last batch that lies wholly below `offset`. Hold off appends, syncs and other chores.

    An offset at or below the log start, or above the log end, starts the log afresh there. Raises KafkaError if the
    log is closed. Raises OSError with the log as it was, or LastingFault with the log given up until the next start.
    """
    log.require_open()
    if log.log_start_offset < offset <= log.log_end_offset:
        if offset == log.log_end_offset:
            return
        cut = await _find_cut(log, offset, pacer)
        if cut.end_offset >= log.log_start_offset:
            producers = await _producers_before(log, cut, pacer)
            await _sync_ahead(log, cut, pacer)
            if is_wanted():
                with _giving_up_if_it_fails(log):
                    _apply(log, cut, producers)
            return
        # The log start lies within the batch that goes, or in a gap before it.
        offset = cut.end_offset
    if is_wanted():
        with _giving_up_if_it_fails(log):
            _start_afresh(log, offset)


async def _find_cut(log: PartitionLog, offset: int, pacer: Pacer) -> _Cut:
    segments = log.segments[: bisect_right(log.segments, offset, key=attrgetter("base_offset"))]
    while True:
        try:
            return _Cut(segments, *segments[-1].end_below(offset))
        except Rebuilding:
            segments[-1].continue_rebuild()
            await pacer.pause()


async def _producers_before(log: PartitionLog, cut: _Cut, pacer: Pacer) -> ProducerState:
    """Only those that wrote after the cut are worked out again: the log may no longer hold what the others wrote."""
    now = log.producers
    rewound = {producer_id for producer_id, each in now.by_id.items() if each.last_offset >= cut.end_offset}
    if not rewound:
        return now
    start_offset, then = _newest_snapshot(log, cut.end_offset)
    reader = PacedReader(log, pacer)
    for segment, end_offset in log.segment_ranges()[: len(cut.segments)]:
        if max(segment.base_offset, start_offset) >= min(end_offset, cut.end_offset):
            continue
        for header, batch in reader.batches(segment, end_offset):
            if header.producer_id in rewound and start_offset <= header.base_offset < cut.end_offset:
                then.apply(header, batch)
            if header.last_offset + 1 >= cut.end_offset:
                break
            if reader.is_tired():
                await reader.rest()
    state = ProducerState()
    for producer_id in now.by_id:
        source = then if producer_id in rewound else now
        if producer_id in source.by_id:
            state.by_id[producer_id] = source.by_id[producer_id]
        if producer_id in source.open_transactions:
            state.open_transactions[producer_id] = source.open_transactions[producer_id]
    state.open_transactions = dict(sorted(state.open_transactions.items(), key=itemgetter(1)))
    return state


def _newest_snapshot(log: PartitionLog, end_offset: int) -> tuple[int, ProducerState]:
    # One that compaction has overtaken may hold a transaction open whose marker is gone.
    usable = range(max(log.segments[0].base_offset, log.progress.gaps_until_offset), end_offset + 1)
    pending = log.durability.pending_snapshot
    if pending and pending.offset in usable and (state := read_snapshot(pending.data)):
        return pending.offset, state
    for offset in reversed(offsets_named(log.files.names(), ".snapshot")):
        path = snapshot_path(log.folder, offset)
        if offset in usable and (state := read_snapshot(log.files.filesystem.read_file(path))):
            return offset, state
    return 0, ProducerState()


async def _sync_ahead(log: PartitionLog, cut: _Cut, pacer: Pacer) -> None:
    """The cut itself holds up the loop, so it should find little left to write."""
    filesystem = log.files.filesystem
    if filesystem.durable:
        try:
            for path in log.durability.paths_to_sync(cut.segments[-1]):
                await pacer.off_loop(partial(filesystem.sync, path))
        except OSError:
            log.durability.has_failed = True
            raise


def _apply(log: PartitionLog, cut: _Cut, producers: ProducerState) -> None:
    filesystem, folder, last = log.files.filesystem, log.folder, cut.segments[-1]
    filesystem.write_file(f"{folder}/{CUTTING_NAME}", b"")
    for offset in offsets_named(log.files.names(), ".snapshot"):
        if not log.progress.gaps_until_offset <= offset <= last.base_offset:
            filesystem.remove(snapshot_path(folder, offset))
    filesystem.sync(folder)
    stored = _rewind(log.durability.stored_progress, cut)
    if stored != log.durability.stored_progress:
        filesystem.replace_file(progress_path(folder), msgspec.json.encode(stored))
    if dropped := log.segments[len(cut.segments) :]:
        for segment in reversed(dropped):
            segment.file.cut_readers()
            segment.close()
            log.files.remove_segment(segment)
        filesystem.sync(folder)
    last.cut(cut.size_bytes, cut.end_offset)
    filesystem.sync(last.file.path)
    log.epochs.cut_to(cut.end_offset)
    log.durability.store_epochs(log.epochs.to_store(stored.log_start_offset))
    filesystem.remove(f"{folder}/{CUTTING_NAME}")
    progress = _rewind(log.progress, cut)
    log.resume(cut.segments, cut.end_offset, producers, stored if progress == stored else progress)
    log.durability.rewind(cut.end_offset, stored)


def _rewind(progress: Progress, cut: _Cut) -> Progress:
    active_offset = cut.segments[-1].base_offset
    abort_bytes = {offset: size for offset, size in progress.abort_bytes.items() if offset < active_offset}
    return replace(progress.cut_to(cut.segments, cut.end_offset), abort_bytes=abort_bytes)


def _start_afresh(log: PartitionLog, offset: int) -> None:
    filesystem = log.files.filesystem
    commit_to_start_afresh(filesystem, log.folder, offset)
    for segment in log.segments:
        segment.file.cut_readers()
        segment.close()
    finish_starting_afresh(filesystem, log.folder, offset)
    log.epochs.cut_to(0)
    log.resume([log.new_segment(offset)], offset, ProducerState(), Progress(offset))
    log.durability.start_afresh(log.progress)


@contextmanager
def _giving_up_if_it_fails(log: PartitionLog) -> Iterator[None]:
    """Its files may then be part of the way there, which only start-up can sort out."""
    log.require_open()
    try:
        # Start-up would finish it, and put back what was truncated.
        if has_committed_swap(log.files.names()):
            raise OSError("a compaction of it is unfinished")
        yield
    except OSError as error:
        loss = f"{log.folder} could not be truncated ({error}); restart its broker"
        log.give_up(loss)
        raise LastingFault(loss) from error
