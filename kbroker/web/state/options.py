"""What the command line decides about the console and the Schema Registry."""

from ssl import SSLContext

import msgspec


class ConsoleOptions(msgspec.Struct, frozen=True):
    allowed_hosts: frozenset[str]
    """Names, in lower case, by which it may be reached besides localhost and IP addresses."""
    test_controls: bool
    token: str | None
    """What a caller must present, if anything."""


class RegistryOptions(msgspec.Struct, frozen=True):
    allowed_hosts: frozenset[str]
    token: str | None
    """If there is one, a caller must present it, or a user's password."""
    tls: SSLContext | None

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"
