cdef _append(call, request, named, data, list unsafe, checked=*)
