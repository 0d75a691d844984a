"""The size prefix and the headers around a message, in both directions."""

import struct
from typing import Any, cast

from kbroker_protocol.codec import encode, reader
from kbroker_protocol.codec.reading import skip_tagged_fields
from kbroker_protocol.errors import MalformedRequest
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.schema import Request, ResponseT

SIZE_PREFIX = struct.Struct(">i")
REQUEST_HEADER = struct.Struct(">hhih")
"""API key, version, correlation id, and the size of the client id, which is an int16 even in flexible versions."""

_PLAIN_RESPONSE_PREFIX = struct.Struct(">ii")
_FLEXIBLE_RESPONSE_PREFIX = struct.Struct(">iix")


def response_prefix(request_type: type[Request[Any]], version: int) -> struct.Struct:
    """The layout of the frame size and the correlation id that open a response."""
    # A client reads the ApiVersions response before it knows which headers the broker speaks.
    if version >= request_type.FLEXIBLE_SINCE and request_type.API_KEY != ApiKey.API_VERSIONS:
        return _FLEXIBLE_RESPONSE_PREFIX
    return _PLAIN_RESPONSE_PREFIX


def encode_request(request: Request[Any], version: int, correlation_id: int = 0, client_id: str | None = None) -> bytes:
    """A whole frame, with its size prefix."""
    name = (client_id or "").encode()
    header = REQUEST_HEADER.pack(request.API_KEY, version, correlation_id, -1 if client_id is None else len(name))
    no_tags = b"\0" if version >= request.FLEXIBLE_SINCE else b""
    frame = header + name + no_tags + encode(request, version)
    return SIZE_PREFIX.pack(len(frame)) + frame


def decode_response(
    request_type: type[Request[ResponseT]], version: int, frame: bytes | bytearray | memoryview
) -> tuple[int, ResponseT]:
    """The correlation id and the response, from a frame without its size prefix."""
    data, position = memoryview(frame), 4
    if len(data) <= position:
        raise MalformedRequest("the bytes end in the middle of a response header")
    if response_prefix(request_type, version) is _FLEXIBLE_RESPONSE_PREFIX:
        position = skip_header_tags(data, position)
    response = reader(request_type.RESPONSE, version)(data, position, len(data))
    return int.from_bytes(data[:4], signed=True), cast(ResponseT, response)


def skip_header_tags(frame: memoryview, position: int) -> int:
    try:
        return skip_tagged_fields(frame, position, budget=127)[0] if frame[position] else position + 1
    except IndexError:
        raise MalformedRequest("the bytes end in the middle of a header") from None
