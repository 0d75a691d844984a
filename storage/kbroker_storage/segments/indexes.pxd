# Timestamps and offsets stay Python's integers.
cimport cython


cdef long long _BUFFERED_ENTRIES, _OFFSET_ENTRY_BYTES, _TIME_ENTRY_BYTES


@cython.final
cdef class Index:
    cdef readonly object file
    cdef readonly long long count
    cdef long long _stored_count
    cdef bytearray _buffer
    cdef object _entry

    cpdef append(self, first, second)


@cython.final
cdef class SegmentIndexes:
    cdef readonly Index offsets, times
    cdef readonly object max_timestamp_ms, max_timestamp_offset
    cdef object _indexed_timestamp_ms
    cdef long long _indexed_position

    cpdef bint note_batch(self, relative_offset, long long position, max_timestamp_ms, long long interval_bytes) except -1
    cpdef bint is_full(self, long long max_bytes) except -1
    cdef _index_max_timestamp(self)
