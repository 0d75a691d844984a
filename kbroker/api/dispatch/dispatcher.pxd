cimport cython

cdef Py_ssize_t _HEADER_BYTES


cdef class Dispatcher:
    cdef object _cluster, _routes, _max_elements, _sessions, _enforcer, _versions, _quotas

    @cython.locals(client_id_size=cython.int, position=cython.Py_ssize_t)
    cpdef dispatch(self, session, frame)

    cdef _conclude(self, exchange, answer)
