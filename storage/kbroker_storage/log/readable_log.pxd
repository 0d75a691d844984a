from kbroker_storage.producers.state cimport ProducerState


cdef class ReadableLog:
    cdef public object log_start_offset, log_end_offset, on_rebuilding
    cdef public ProducerState producers
    cdef readonly object segments, files, reader, epochs
    cdef object _last_fault
