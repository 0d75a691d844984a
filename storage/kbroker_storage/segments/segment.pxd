# Offsets stay Python's integers: one that is read from a file's name may not fit in 64 bits.
cimport cython

from kbroker_storage.segments.indexes cimport SegmentIndexes


@cython.final
cdef class Segment:
    cdef readonly object file
    cdef readonly object base_offset
    cdef public long long size_bytes, index_interval_bytes
    cdef public object aborts, is_damaged, unchecked
    cdef SegmentIndexes _indexes
    cdef object _open_files, _rebuilt_bytes, _stem

    @cython.locals(indexes=SegmentIndexes, position=cython.longlong)
    cpdef bint append(self, batch, last_offset, max_timestamp_ms) except -1
