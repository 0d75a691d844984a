"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Int16, Message, Request


class SaslHandshakeResponse(Message):
    VERSIONS = range(0, 2)

    error_code: Int16 = 0
    mechanisms: list[str] = []


class SaslHandshakeRequest(Request[SaslHandshakeResponse]):
    API_KEY = 17
    RESPONSE = SaslHandshakeResponse
    VERSIONS = range(0, 2)

    mechanism: str = ""
