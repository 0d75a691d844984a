"""What a member says of the records that it holds. A partition's acknowledgements succeed or fail together."""

import enum
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Protocol

from msgspec.structs import replace

from kbroker.groups.share.window import Change, Draft, Lock, Span, Window
from kbroker_protocol.errors import ErrorCode, KafkaError


class AcknowledgeType(enum.IntEnum):
    GAP = 0
    """The client found no record at the offset."""
    ACCEPT = 1
    RELEASE = 2
    REJECT = 3
    RENEW = 4


class AcknowledgementBatch(Protocol):
    first_offset: int
    last_offset: int
    acknowledge_types: list[int]
    """One for the whole batch, or one for each offset."""


def check_batches(batches: Sequence[AcknowledgementBatch], may_renew: bool) -> None:
    previous_offset = -1
    for batch in batches:
        types = batch.acknowledge_types
        if not previous_offset <= batch.first_offset <= batch.last_offset:
            problem = "are out of order"
        elif len(types) not in (1, batch.last_offset - batch.first_offset + 1):
            problem = f"have {len(types)} acknowledgement types"
        elif min(types) < min(AcknowledgeType) or max(types) > max(AcknowledgeType):
            problem = "have an unknown acknowledgement type"
        elif AcknowledgeType.RENEW in types and not may_renew:
            problem = "are renewed in a request that is not marked as a renewal"
        else:
            previous_offset = batch.last_offset
            continue
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"Offsets {batch.first_offset} to {batch.last_offset} {problem}.")


def acknowledge(window: Window, batches: Sequence[AcknowledgementBatch], lock: Lock, delivery_limit: int) -> Change:
    """`lock` names the member, and is what a renewal gets. Offsets below the window are finished already, and pass."""
    draft = Draft(window)
    for batch in batches:
        if batch.last_offset >= window.end_offset:
            code = ErrorCode.INVALID_REQUEST if window.spans else ErrorCode.INVALID_RECORD_STATE
            raise KafkaError(code, f"Offset {batch.last_offset} has not been delivered.")
        for offsets, ack_type in _runs(batch):
            draft.change(offsets, partial(_acknowledged, draft, ack_type, lock, delivery_limit))
    return Change(draft.window(), draft.given_up)


def _runs(batch: AcknowledgementBatch) -> Iterator[tuple[range, int]]:
    offset = batch.first_offset
    if len(batch.acknowledge_types) == 1:
        yield range(offset, batch.last_offset + 1), batch.acknowledge_types[0]
        return
    for ack_type, alike in groupby(batch.acknowledge_types):
        offsets = range(offset, offset + len(list(alike)))
        offset = offsets.stop
        yield offsets, ack_type


def _acknowledged(draft: Draft, ack_type: int, lock: Lock, delivery_limit: int, span: Span) -> Span:
    if span.lock is None or span.lock.member_id != lock.member_id:
        state = "held by another member" if span.lock else span.state.name.lower()
        message = f"Offset {span.first_offset} is {state}: its lock has expired, or this member never had it."
        raise KafkaError(ErrorCode.INVALID_RECORD_STATE, message)
    match ack_type:
        case AcknowledgeType.ACCEPT:
            return span.accepted()
        case AcknowledgeType.RELEASE:
            return draft.release(span, delivery_limit)
        case AcknowledgeType.RENEW:
            return replace(span, lock=lock)
        case _:
            return span.archived()
