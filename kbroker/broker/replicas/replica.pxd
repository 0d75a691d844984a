# Offsets stay Python's integers, which the modules that are not compiled read without a conversion.
cimport cython

from kbroker.broker.replicas.stored_log cimport StoredLog
from kbroker_storage.log.writable_log cimport WritableLog


cdef class Replica(StoredLog):
    cdef readonly object node_id, name, topic_id, state, leader_epoch, epoch_start_offset, followers
    cdef readonly object high_watermark, last_stable_offset
    cdef readonly bint is_internal, is_leader, is_deleted
    cdef readonly set watchers
    cdef object _replicate, _endings, _awaiting_deletion
    cdef list _hidden_from
    cdef bint _is_alone

    cpdef append(self, batch, must_start_at_zero=*, light_only=*, checked=*)

    @cython.locals(log=WritableLog)
    cpdef update_offsets(self)
