"""Written by scripts/generate-messages; do not edit."""

from __future__ import annotations

from kbroker_protocol.schema import Int8, Int16, Int32, Message, Request, Struct


class CredentialInfo(Struct):
    mechanism: Int8 = 0
    iterations: Int32 = 0


class DescribeUserScramCredentialsResult(Struct):
    user: str = ""
    error_code: Int16 = 0
    error_message: str | None = ""
    credential_infos: list[CredentialInfo] = []


class DescribeUserScramCredentialsResponse(Message):
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    results: list[DescribeUserScramCredentialsResult] = []


class UserName(Struct):
    name: str = ""


class DescribeUserScramCredentialsRequest(Request[DescribeUserScramCredentialsResponse]):
    API_KEY = 50
    RESPONSE = DescribeUserScramCredentialsResponse
    VERSIONS = range(0, 1)
    FLEXIBLE_SINCE = 0

    users: list[UserName] | None = []
