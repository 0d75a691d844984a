cimport cython

cdef long long _GATHERED_BYTES, _TURN_BYTES


cdef class Outbox:
    cdef readonly object waiting
    cdef public bytearray _gathered
    cdef object _transport, _socket_fd, _on_room, _on_failure, _position, _waiting_bytes

    @cython.locals(index=cython.Py_ssize_t, turn_bytes=cython.longlong)
    cpdef add(self, list chunks)

    cpdef flush(self)
    cpdef _send(self, data)
    cdef bint _can_write_directly(self) except -1
    cdef Py_ssize_t _write_directly(self, data) except -1
