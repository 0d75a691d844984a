# Timestamps and offsets stay Python's integers: their sums may not fit in 64 bits.
cimport cython

from kbroker_protocol.validation cimport validate_batch
from kbroker_storage.log.readable_log cimport ReadableLog
from kbroker_storage.segments.indexes cimport SegmentIndexes
from kbroker_storage.segments.segment cimport Segment

cdef object _place


cdef class WritableLog(ReadableLog):
    cdef readonly object durability
    # PartitionLog, which is not compiled, uses these.
    cdef public Segment _active
    cdef public object _config, _limits, _needs_trim, _needs_closing_sync

    cdef object _open_files, _active_since_ms

    cpdef append(self, batch, leader_epoch, now_ms, must_start_at_zero=*, light_only=*, checked=*)
    cdef _store(self, header, batch, leader_epoch, now_ms)

    @cython.locals(indexes=SegmentIndexes)
    cdef _write(self, header, batch, now_ms)
