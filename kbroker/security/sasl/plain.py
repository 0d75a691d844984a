"""SASL PLAIN (RFC 4616)."""

import hashlib
import hmac
from collections.abc import Mapping

from kbroker.security.sasl import Exchange, LoggedIn, LoginFailed, bad_credentials, check_acts_as_itself


def plain(passwords: Mapping[str, str]) -> Exchange:
    parts = (yield b"").split("\0")
    if len(parts) != 3 or not all(parts[1:]):
        raise LoginFailed("Authentication failed: username or password not specified", "it gave no name or no password")
    authorization_id, user, password = parts
    # Digests are of one length, so the comparison's time tells nothing of the password's.
    if not hmac.compare_digest(_digest(password), _digest(passwords.get(user, ""))):
        raise bad_credentials("Authentication failed: Invalid username or password", user, exists=user in passwords)
    check_acts_as_itself(user, authorization_id)
    return LoggedIn(user)


def _digest(password: str) -> bytes:
    return hashlib.sha256(password.encode(errors="surrogateescape")).digest()
