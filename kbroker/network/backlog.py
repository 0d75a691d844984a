"""What the kernel holds for a client. A socket has room again only after megabytes, so this shows progress sooner."""

import asyncio

from kbroker.system import unsent_bytes

_IGNORED_BYTES = 4096  # macOS also counts a reply that has arrived and is not yet acknowledged


def backlog_bytes(transport: asyncio.Transport) -> int:
    """0 if the kernel will not say."""
    if transport.is_closing():
        return 0
    try:
        size_bytes = unsent_bytes(transport.get_extra_info("socket"))
    except OSError:
        return 0
    return size_bytes if size_bytes > _IGNORED_BYTES else 0
