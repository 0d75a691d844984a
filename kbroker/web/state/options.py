"""What the command line decides about the console."""

import msgspec


class ConsoleOptions(msgspec.Struct, frozen=True):
    allowed_hosts: frozenset[str]
    """Names, in lower case, by which it may be reached besides localhost and IP addresses."""
    test_controls: bool
    token: str | None
    """What a caller must present, if anything."""
