"""What the kernel holds for a client. A socket has room again only after megabytes, so this shows progress sooner."""

import asyncio
import fcntl
import socket
import sys

_SO_NWRITE = 0x1024  # macOS
_SIOCOUTQNSD = 0x894B  # Linux
_IGNORED_BYTES = 4096  # macOS also counts a reply that has arrived and is not yet acknowledged


def backlog_bytes(transport: asyncio.Transport) -> int:
    """0 if the kernel will not say."""
    if transport.is_closing():
        return 0
    connection = transport.get_extra_info("socket")
    try:
        if sys.platform == "darwin":
            size_bytes: int = connection.getsockopt(socket.SOL_SOCKET, _SO_NWRITE)
        else:
            size_bytes = int.from_bytes(fcntl.ioctl(connection.fileno(), _SIOCOUTQNSD, bytes(4)), sys.byteorder)
    except OSError:
        return 0
    return size_bytes if size_bytes > _IGNORED_BYTES else 0
