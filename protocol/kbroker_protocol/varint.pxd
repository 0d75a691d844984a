cimport cython

cdef int _MAX_VARINT_BYTES, _MAX_VARLONG_BYTES

@cython.locals(value=cython.ulonglong, byte=cython.ulonglong, shift=cython.uint)
cpdef (unsigned long long, long long) read_unsigned(bytes data, long long position, unsigned int max_bytes=*)

@cython.locals(value=cython.longlong)
cpdef (long long, long long) read_varint(bytes data, long long position)
