"""Telling which batches were aborted, as a read_committed consumer does."""

from collections.abc import Iterable, Iterator

from kbroker_protocol.batch import BatchHeader
from kbroker_storage.log.readable_log import AbortedTransaction


def with_outcomes(
    batches: Iterable[tuple[BatchHeader, memoryview]], aborted: Iterable[AbortedTransaction]
) -> Iterator[tuple[BatchHeader, memoryview, bool]]:
    """Each batch, and whether it is part of one of the transactions. A marker never is."""
    upcoming = sorted(aborted, key=lambda transaction: transaction.first_offset, reverse=True)
    aborting: set[int] = set()
    for header, batch in batches:
        while upcoming and upcoming[-1].first_offset <= header.last_offset:
            aborting.add(upcoming.pop().producer_id)
        if header.is_control:
            aborting.discard(header.producer_id)
        yield header, batch, header.is_transactional and header.producer_id in aborting
