"""The records of `__share_group_state`, in Kafka's format.

Each is a whole window, so compaction leaves one for each group and partition. Kafka also writes updates between its
snapshots, and kbroker never does. A delivery that is still open is stored as if it had not begun.
"""

import struct

from kbroker.groups.share.window import NO_BUNDLE, RecordState, Span, Window
from kbroker_protocol import codec
from kbroker_protocol.messages.share_state_records import ShareSnapshotKey, ShareSnapshotValue, StateBatch

NOT_STARTED = -1
"""The start offset until the first fetch, which applies share.auto.offset.reset."""

_KEY_PREFIX = struct.pack(">h", ShareSnapshotKey.RECORD_TYPE)
_VALUE_PREFIX = struct.pack(">h", 0)


def durable_part(window: Window) -> tuple[int, list[StateBatch]]:
    """What a restart must not forget: the start offset, and the records that are finished or have come back."""
    batches: list[StateBatch] = []
    for span in window.spans:
        state, count = (
            (RecordState.AVAILABLE, span.delivery_count - 1) if span.lock else (span.state, span.delivery_count)
        )
        if state is RecordState.AVAILABLE and not count:
            continue
        last = batches[-1] if batches else None
        if last and (last.last_offset + 1, last.delivery_state, last.delivery_count) == (
            span.first_offset,
            state,
            count,
        ):
            last.last_offset = span.end_offset - 1
        else:
            batches.append(StateBatch(span.first_offset, span.end_offset - 1, state, count))
    return window.start_offset, batches


def encode_snapshot(key: ShareSnapshotKey, window: Window | None, wall_ms: int) -> tuple[bytes, bytes | None]:
    """No window makes a tombstone."""
    encoded_key = _KEY_PREFIX + codec.encode(key, 0)
    if window is None:
        return encoded_key, None
    start_offset, batches = durable_part(window)
    value = ShareSnapshotValue(
        start_offset=start_offset,
        delivery_complete_count=window.finished_count,
        create_timestamp=wall_ms,
        write_timestamp=wall_ms,
        state_batches=batches,
    )
    return encoded_key, _VALUE_PREFIX + codec.encode(value, 0)


def decode_snapshot(key: bytes, value: bytes | None) -> tuple[ShareSnapshotKey, Window]:
    if value is None or not key.startswith(_KEY_PREFIX):
        raise ValueError("not a snapshot")
    decoded_key = codec.decode(ShareSnapshotKey, key[len(_KEY_PREFIX) :], 0)
    snapshot = codec.decode(ShareSnapshotValue, value[len(_VALUE_PREFIX) :], 0)
    spans, offset = [], snapshot.start_offset
    for batch in snapshot.state_batches:
        if not offset <= batch.first_offset <= batch.last_offset or batch.delivery_state == RecordState.ACQUIRED:
            raise ValueError("not a window")
        if offset < batch.first_offset:
            spans.append(Span(offset, batch.first_offset, NO_BUNDLE))
        offset = batch.last_offset + 1
        bundle = range(batch.first_offset, offset)
        spans.append(Span(bundle.start, offset, bundle, RecordState(batch.delivery_state), batch.delivery_count))
    return decoded_key, Window.of(snapshot.start_offset, spans)
