"""Decides what compaction keeps of each batch.

Tombstones, and markers whose transactions have left nothing, go in two steps: one pass gives their batch a delete
horizon, and the first pass after that time drops them. Until then a consumer that is catching up still sees them.
"""

from msgspec.structs import replace

from kbroker_protocol.batch import DELETE_HORIZON_FLAG, HEADER_BYTES, BatchHeader, Buffer
from kbroker_protocol.record_filter import RecordPlace, assemble_batch, empty_batch, locate_records, restamp
from kbroker_protocol.records import wrap_int64
from kbroker_storage.cleaning.chores import FOR_EVER_MS, TimeAt
from kbroker_storage.cleaning.key_map import KeyMap
from kbroker_storage.cleaning.paced_reader import PacedReader
from kbroker_storage.recovery.progress import Horizon


class BatchCleaner:
    """For one pass, which shows it every batch in order. `keys` covers the log up to `end_offset`."""

    def __init__(
        self,
        reader: PacedReader,
        last_batch_ends: set[int],
        keys: KeyMap,
        end_offset: int,
        delete_retention_ms: int,
        time_at: TimeAt,
    ) -> None:
        self.horizons: list[Horizon] = []
        self._reader = reader
        self._last_batch_ends = last_batch_ends
        self._keys = keys
        self._end_offset = end_offset
        self._delete_retention_ms = delete_retention_ms
        self._time_at = time_at
        # The producers whose current transaction has kept a batch, and so needs its marker.
        self._needing_markers: set[int] = set()

    async def clean(self, header: BatchHeader, batch: memoryview) -> Buffer | None:
        """What is left of the batch."""
        if header.base_offset >= self._end_offset:
            return batch
        if header.is_control:
            return await self._clean_marker(header, batch)
        left = None if self._reader.abort_of(header) else await self._clean_records(header, batch)
        if left is None and self._is_landmark(header):
            left = empty_batch(header)
        if left is not None and header.is_transactional:
            self._needing_markers.add(header.producer_id)
        return left

    def _is_landmark(self, header: BatchHeader) -> bool:
        """The last batch of the pass lets a consumer reach the end, and a producer's last keeps its sequence."""
        return header.last_offset + 1 == self._end_offset or header.last_offset in self._last_batch_ends

    def _is_past_horizon(self, header: BatchHeader) -> bool:
        has_horizon = bool(header.attributes & DELETE_HORIZON_FLAG)
        return has_horizon and header.base_timestamp_ms <= self._time_at(header.base_offset)

    async def _clean_marker(self, header: BatchHeader, batch: memoryview) -> Buffer | None:
        if header.producer_id in self._needing_markers:
            self._needing_markers.remove(header.producer_id)
            return batch
        if self._is_past_horizon(header):
            return batch if self._is_landmark(header) else None
        data = bytes(batch[HEADER_BYTES:])
        return await self._rebuild(header, batch, data, list(locate_records(header, data)), needs_horizon=True)

    async def _clean_records(self, header: BatchHeader, batch: memoryview) -> Buffer | None:
        reader = self._reader
        data = await reader.record_data(header, batch)
        drops_tombstones = self._is_past_horizon(header)
        has_tombstones = False
        kept = []
        for record in locate_records(header, data):
            if reader.is_tired():
                await reader.rest()
            if record.offset < self._end_offset:
                # As in Kafka, a record with no key, from before the topic was compacted, is dropped.
                if record.key is None or self._keys.is_superseded(record.key, record.offset):
                    continue
                if record.is_tombstone and drops_tombstones:
                    continue
                has_tombstones |= record.is_tombstone
            kept.append(record)
        if not kept:
            return None
        # A horizon is for the whole batch, so it waits until a pass has covered every key in it.
        needs_horizon = has_tombstones and header.last_offset < self._end_offset
        return await self._rebuild(header, batch, data, kept, needs_horizon=needs_horizon)

    async def _rebuild(
        self, header: BatchHeader, batch: memoryview, data: bytes, kept: list[RecordPlace], *, needs_horizon: bool
    ) -> Buffer:
        new = replace(header, record_count=len(kept))
        if needs_horizon:
            self._set_horizon(new)
        if new == header:
            return batch
        is_restamped = new.base_timestamp_ms != header.base_timestamp_ms
        encoded = bytearray()
        latest_ms = -FOR_EVER_MS
        for record in kept:
            if self._reader.is_tired():
                await self._reader.rest()
            latest_ms = max(latest_ms, wrap_int64(record.timestamp_ms))
            encoded += (
                restamp(data, record, new.base_timestamp_ms) if is_restamped else data[record.start : record.stop]
            )
        if not header.has_log_append_time:
            new.max_timestamp_ms = latest_ms
        return assemble_batch(new, await self._reader.payload(new, bytes(encoded)))

    def _set_horizon(self, header: BatchHeader) -> None:
        if not header.attributes & DELETE_HORIZON_FLAG:
            header.attributes |= DELETE_HORIZON_FLAG
            header.base_timestamp_ms = min(self._time_at(header.base_offset) + self._delete_retention_ms, FOR_EVER_MS)
        if not self.horizons or header.base_timestamp_ms < self.horizons[-1].time_ms:
            self.horizons.append(Horizon(header.base_offset, header.base_timestamp_ms))
