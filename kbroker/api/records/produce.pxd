cimport cython

from kbroker.broker.replicas.replica cimport Replica

cdef int HEADER_BYTES, _NO_ACKS, _ALL_ACKS, _LEADER_ACKS, _BATCHES_PER_STEP, _FLAGS_POSITION

@cython.locals(replica=Replica, version=cython.int, acks=cython.int)
cdef _append(call, request, named, data, list unsafe, checked=*)
