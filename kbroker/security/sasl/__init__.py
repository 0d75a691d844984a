"""The server's side of each SASL mechanism, as a generator: it is sent the client's tokens and yields its own."""

from collections.abc import Generator
from typing import NamedTuple


class LoggedIn(NamedTuple):
    user: str
    last_token: bytes = b""
    expires_ms: int | None = None
    """On the wall clock."""


Exchange = Generator[bytes, str, LoggedIn]


class LoginFailed(Exception):
    """The client is told what Kafka tells it. `cause`, for the broker's log, holds nothing that could be a secret."""

    def __init__(self, told: str, cause: str) -> None:
        super().__init__(cause)
        self.told = told
        self.cause = cause


def bad_credentials(told: str, user: str, *, exists: bool) -> LoginFailed:
    """A name that nobody has may be a password in the wrong place."""
    return LoginFailed(told, f"the password of {user!r} is wrong" if exists else "there is no user of that name")


def check_acts_as_itself(user: str, authorization_id: str | None) -> None:
    if authorization_id and authorization_id != user:
        told = "Authentication failed: Client requested an authorization id that is different from username"
        raise LoginFailed(told, f"{user!r} asked to act as another user")
