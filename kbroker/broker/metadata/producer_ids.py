"""Hands out producer ids, never the same one twice: a second holder's first batches would pass as duplicates."""

import msgspec

from kbroker.broker.metadata.metadata_log import MetadataLog

_BLOCK_SIZE = 1000
_RECORD_NAME = "reserved"


class ProducerIdBlock(msgspec.Struct, frozen=True):
    """Ids below this one may have been handed out."""

    end_id: int


class ProducerIds:
    def __init__(self, metadata: MetadataLog) -> None:
        self._table, blocks = metadata.open_table("producer-ids", ProducerIdBlock)
        self._next_id = self._end_id = blocks.get(_RECORD_NAME, ProducerIdBlock(0)).end_id

    def allocate(self) -> int:
        if self._next_id == self._end_id:
            self._table.store(_RECORD_NAME, ProducerIdBlock(self._end_id + _BLOCK_SIZE))
            self._end_id += _BLOCK_SIZE
        self._next_id += 1
        return self._next_id - 1
