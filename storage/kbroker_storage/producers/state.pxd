# Sequences and offset deltas are stored in 32 bits, so their sums fit in 64.
cimport cython

cdef long long CONTROL_FLAG, SEQUENCE_MASK, TRANSACTIONAL_FLAG, _REMEMBERED_BATCHES


@cython.final
@cython.no_gc
cdef class StoredBatch:
    cdef readonly long long base_sequence, last_offset_delta
    cdef readonly object base_offset, max_timestamp_ms


@cython.final
cdef class Producer:
    cdef readonly list batches
    cdef public object epoch, coordinator_epoch, last_offset, last_timestamp_ms


@cython.final
cdef class ProducerState:
    cdef public dict by_id, open_transactions

    @cython.locals(producer=Producer, batch=StoredBatch, sequence=cython.longlong, expected=cython.longlong)
    cpdef check(self, header, must_start_at_zero)

    @cython.locals(producer=Producer, attributes=cython.longlong)
    cpdef apply(self, header, batch)
