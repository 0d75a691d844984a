cimport cython

cdef Py_ssize_t MIN_SENDFILE_BYTES, SHORT_STRING_BYTES, _HEADER_BYTES
cdef object _unpack_header


@cython.final
cdef class _Route:
    cdef readonly object handler, has_error
    cdef object handle, response_type, read, _write, _pack_prefix
    cdef bint is_flexible
    cdef Py_ssize_t _header_bytes

    @cython.locals(chunks=list)
    cpdef list frame(self, correlation_id, response)


cdef class Dispatcher:
    cdef object _cluster, _routes, _max_elements, _sessions, _enforcer, _versions, _quotas

    @cython.locals(client_id_size=cython.int, position=cython.Py_ssize_t, route=_Route)
    cpdef dispatch(self, session, frame)

    cdef _conclude(self, exchange, answer)
