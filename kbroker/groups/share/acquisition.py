"""Which records a fetch gets: first those that have come back, then new ones, as far as the window has room.

As in Kafka, a record that keeps coming back is delivered in ever smaller company, and for its last time alone. So one
that crashes its consumer does not take its neighbours to the delivery limit with it.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from kbroker.groups.share.window import Draft, Lock, RecordState, Span, Window


class LogBatch(NamedTuple):
    first_offset: int
    end_offset: int
    is_withheld: bool = False
    """Compaction has emptied it, or it was aborted and the group reads only what is committed."""


class AcquireRequest(NamedTuple):
    lock: Lock
    max_records: int
    is_exact: bool
    """Otherwise `max_records` is rounded up to whole batches."""
    bundle_size: int
    max_window_size: int
    delivery_limit: int


class Delivery(NamedTuple):
    first_offset: int
    last_offset: int
    delivery_count: int


def acquire(window: Window, batches: Sequence[LogBatch], request: AcquireRequest) -> tuple[Window, list[Delivery]]:
    """`batches` are consecutive in the log, from the first that reaches the window's next offset."""
    window = skip_to(window, batches[0].first_offset)
    room = request.max_window_size - (window.end_offset - window.start_offset)
    wanted = min(request.max_records, room) if room > 0 else request.max_records
    taken, is_throttled = _returned(window, batches, wanted, request)
    wanted -= sum(map(len, taken))
    draft = Draft(window)
    if room > 0 and wanted > 0 and not is_throttled and window.end_offset < batches[-1].end_offset:
        taken.append(_extend(draft, window.end_offset, batches, wanted, request))
    for offsets in taken:
        draft.change(offsets, lambda span: span.acquired(request.lock))
    for hole in _holes(batches):
        draft.change(hole, lambda span: span.archived() if span.lock is request.lock else span)
    spans = [span for offsets in taken for span in draft.spans[draft.cut(offsets.start) : draft.cut(offsets.stop)]]
    return draft.window(), _deliveries(spans)


def batches_holding(deliveries: Sequence[Delivery], batches: Sequence[LogBatch]) -> Iterator[LogBatch]:
    for batch in batches:
        index = bisect_left(deliveries, batch.first_offset, key=attrgetter("last_offset"))
        if index < len(deliveries) and deliveries[index].first_offset < batch.end_offset:
            yield batch


def skip_to(window: Window, offset: int) -> Window:
    """Gives up on what is available below the offset: compaction has left nothing there."""
    if offset <= window.start_offset:
        return window
    draft = Draft(window)
    draft.extend(offset)
    draft.change(
        range(window.start_offset, offset),
        lambda span: span.archived() if span.state is RecordState.AVAILABLE else span,
    )
    return draft.window()


def _returned(
    window: Window, batches: Sequence[LogBatch], wanted: int, request: AcquireRequest
) -> tuple[list[range], bool]:
    """The offsets to deliver again, and whether they must go without any others."""
    end_offset = batches[-1].end_offset
    available = (s for s in window.spans if s.state is RecordState.AVAILABLE and s.first_offset < end_offset)
    taken: list[range] = []
    for _, grouped in groupby(available, lambda span: span.bundle or span.first_offset):
        if wanted <= 0:
            break
        spans = list(grouped)
        is_suspect = any(span.delivery_count >= _suspect_count(request) for span in spans)
        if is_suspect and taken:
            return taken, True
        if spans[0].bundle:
            share = list(_share_of_bundle(spans, end_offset, wanted, request))
        else:
            share = [_new_bundle(spans[0], batches, wanted, request)]
        if is_suspect:
            return share, True
        taken += share
        wanted -= sum(map(len, share))
    return taken, False


def _share_of_bundle(spans: list[Span], end_offset: int, wanted: int, request: AcquireRequest) -> Iterator[range]:
    bundle_size = len(spans[0].bundle)
    limit, count, is_halved = wanted if request.is_exact else bundle_size, 0, False
    for span in spans:
        if request.delivery_limit > 2 and span.delivery_count >= request.delivery_limit - 1:
            limit = 1
        elif not is_halved and (failures := span.delivery_count - _suspect_count(request)) >= 0:
            limit, is_halved = min(limit, max(1, bundle_size >> (failures + 1))), True
        if count >= limit:
            return
        offsets = range(span.first_offset, min(span.end_offset, end_offset))[: limit - count]
        count += len(offsets)
        yield offsets


def _new_bundle(span: Span, batches: Sequence[LogBatch], wanted: int, request: AcquireRequest) -> range:
    """As many as a fetch would get of new records."""
    end_offset = min(span.first_offset + wanted, batches[-1].end_offset)
    if not request.is_exact:
        end_offset = batches[bisect_left(batches, end_offset, key=attrgetter("end_offset"))].end_offset
    return range(span.first_offset, min(end_offset, span.end_offset))


def _suspect_count(request: AcquireRequest) -> int:
    return max(2, (request.delivery_limit + 1) // 2)


def _extend(
    draft: Draft, first_offset: int, batches: Sequence[LogBatch], wanted: int, request: AcquireRequest
) -> range:
    """Brings whole batches into the window, and returns the offsets to deliver."""
    bundle_offset = end_offset = first_offset
    for batch in batches:
        if batch.end_offset <= first_offset:
            continue
        if end_offset - first_offset >= wanted:
            break
        if not request.is_exact and batch.first_offset - bundle_offset >= request.bundle_size:
            bundle_offset = batch.first_offset
            draft.extend(bundle_offset)
        end_offset = batch.end_offset
    draft.extend(end_offset)
    offsets = range(first_offset, end_offset)
    return offsets[:wanted] if request.is_exact else offsets


def _holes(batches: Sequence[LogBatch]) -> Iterator[range]:
    """Where there is nothing to deliver."""
    offset = batches[0].first_offset
    for batch in batches:
        if not batch.is_withheld:
            if offset < batch.first_offset:
                yield range(offset, batch.first_offset)
            offset = batch.end_offset
    yield range(offset, batches[-1].end_offset)


def _deliveries(spans: list[Span]) -> list[Delivery]:
    deliveries: list[Delivery] = []
    for span in spans:
        if span.is_finished:
            continue
        if deliveries and deliveries[-1][1:] == (span.first_offset - 1, span.delivery_count):
            deliveries[-1] = deliveries[-1]._replace(last_offset=span.end_offset - 1)
        else:
            deliveries.append(Delivery(span.first_offset, span.end_offset - 1, span.delivery_count))
    return deliveries
