# Every number fits in 63 bits: a timestamp delta is read to 9 bytes at most, and a position that has gone astray is
# used as an index, which raises IndexError, before more is added to it.
cimport cython

from kbroker_protocol.varint cimport read_unsigned, read_varint

cdef long long _ASTRAY
cdef int _MAX_TIMESTAMP_DELTA_BYTES
# C does not check an array's bounds. These are indexed only by an unsigned char.
cdef long long[256] _STEP, _NULLABLE_STEP, _SECOND_STEP

cpdef tuple scan_records(bytes data, long long position, long long count, bint require_keys)

@cython.locals(
    byte=cython.uchar,
    second=cython.uchar,
    remaining=cython.int,
    end=cython.longlong,
    number=cython.longlong,
    offset_delta=cython.longlong,
    previous=cython.longlong,
    least=cython.longlong,
    greatest=cython.longlong,
)
cdef tuple _walk(bytes data, long long position, long long count, bint require_keys)

@cython.locals(byte=cython.uchar, second=cython.uchar, size_bytes=cython.longlong)
cdef long long _skip_long_field(bytes data, long long position) except -1
