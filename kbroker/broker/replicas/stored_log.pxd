cimport cython

from kbroker_storage.log.writable_log cimport WritableLog

cdef object _NEVER_MS


cdef class StoredLog:
    cdef readonly WritableLog log
    cdef readonly object config, stored_offset, cleaning
    cdef public object time_jumps
    cdef object _clock, _timers, _flusher, _awaiting_storage, _awaiting_replicas, _offset_to_sync
    cdef bint _has_sync_failed, _flush_timer_is_set
    cdef object __weakref__

    cpdef update_offsets(self)

    @cython.locals(log=WritableLog)
    cdef _after_append(self)
