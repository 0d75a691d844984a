"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from typing import Annotated

from kbroker_protocol.schema import Int16, Int64, Message, Request, Wire


class SaslAuthenticateResponse(Message):
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 2

    error_code: Int16 = 0
    error_message: str | None = ""
    auth_bytes: bytes = b""
    session_lifetime_ms: Annotated[Int64, Wire(since=1)] = 0


class SaslAuthenticateRequest(Request[SaslAuthenticateResponse]):
    API_KEY = 36
    RESPONSE = SaslAuthenticateResponse
    VERSIONS = range(0, 3)
    FLEXIBLE_SINCE = 2

    auth_bytes: bytes = b""
