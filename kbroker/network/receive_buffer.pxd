cimport cython

cdef long long _PREFIX_BYTES
cdef object _unpack_prefix


cdef class ReceiveBuffer:
    cdef readonly long long grown_bytes
    cdef object _view, _limit_name
    cdef long long _start, _end, _awaited_bytes, _max_frame_bytes

    @cython.locals(capacity=cython.longlong, held_bytes=cython.longlong)
    cpdef free_space(self)

    cpdef received(self, long long size_bytes)

    @cython.locals(start=cython.longlong, size_bytes=cython.longlong)
    cpdef next_frame(self)
