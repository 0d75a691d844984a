cimport cython

from kbroker.network.outbox cimport Outbox
from kbroker.network.receive_buffer cimport ReceiveBuffer

cdef int _FRAMES_PER_LOOK_AT_CLOCK


cdef class Connection:
    cdef public object session, last_active_ms
    # SecuredConnection, which is not compiled, uses these.
    cdef public object _cluster, _node, _dispatcher, _dispatch, _listener, _transport
    cdef public ReceiveBuffer _buffer
    cdef public Outbox _outbox

    cdef object _open_connections, _parked, _closing_reason, _seen_backlog_bytes
    cdef bint _client_is_behind, _client_has_finished
    cdef long long _noted_buffer_bytes
    cdef object __weakref__

    @cython.locals(frame_count=cython.int)
    cdef _serve(self, finish_parked=*)

    cpdef _take(self, reply)
    cdef bint _is_blocked(self) except -1
    cdef _give_way_if_due(self)
    cdef _regulate_reading(self)
