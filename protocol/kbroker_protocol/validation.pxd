# Timestamps stay Python's integers: their sums and differences may not fit in 64 bits.
cimport cython

from kbroker_protocol.record_scan cimport scan_records

cdef long long _QUICK_SCAN_BYTES

@cython.locals(size_bytes=cython.longlong, count=cython.longlong, start=cython.longlong, data=bytes, deltas=tuple)
cpdef validate_batch(batch, rules, now_ms, light_only=*)
