# Timestamps stay Python's integers: their sums and differences may not fit in 64 bits.
cimport cython

from kbroker_protocol.record_scan cimport scan_records

cdef long long HEADER_BYTES, LOG_APPEND_TIME_FLAG, LOG_OVERHEAD_BYTES, MAGIC, _QUICK_SCAN_BYTES, _UNUSUAL_ATTRIBUTES
cdef object _CHECKSUMMED, _unpack_header

@cython.locals(
    size_bytes=cython.longlong,
    length=cython.longlong,
    magic=cython.longlong,
    attributes=cython.longlong,
    last_delta=cython.longlong,
    sequence=cython.longlong,
    count=cython.longlong,
    start=cython.longlong,
    fields=tuple,
    data=bytes,
    deltas=tuple,
)
cpdef tuple validate_batch(batch, rules, now_ms, light_only=*)
