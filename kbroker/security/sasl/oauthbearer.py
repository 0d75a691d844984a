"""OAUTHBEARER (RFC 7628) with unsigned JSON Web Tokens, which Kafka has for development. A token proves nothing."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from kbroker.security.sasl import Exchange, LoggedIn, LoginFailed, check_acts_as_itself

_GREETING = r"n,(?:a=(?P<acts_as>[^,]*))?,\x01(?:[^\x01]+\x01)*?auth=(?i:bearer) ++(?P<token>[^\x01]+)\x01(?s:.*)"
_INVALID_TOKEN = '{"status":"invalid_token"}'
_LATEST_S = 2**40


def oauthbearer(options: Mapping[str, str], wall_ms: Callable[[], int]) -> Exchange:
    """`options` are the listener's JAAS options."""
    if not (greeting := re.fullmatch(_GREETING, (yield b""))):
        raise LoginFailed(_INVALID_TOKEN, "its first message holds no bearer token")
    try:
        logged_in = _validate(_claims_of(greeting["token"]), options, wall_ms())
    except LoginFailed as failure:
        yield failure.told.encode()  # the client acknowledges the reason, and only then is refused
        raise
    check_acts_as_itself(logged_in.user, greeting["acts_as"])
    return logged_in


def _claims_of(token: str) -> dict[str, Any]:
    try:
        *parts, signature = token.split(".")
        header, claims = (msgspec.json.decode(urlsafe_b64decode(part + "=="), type=dict[str, Any]) for part in parts)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise LoginFailed(_INVALID_TOKEN, "its token is not a JSON Web Token") from None
    if signature or header.get("alg") != "none":
        raise LoginFailed(_INVALID_TOKEN, "its token is signed, and only unsigned ones are taken")
    return claims


def _validate(claims: Mapping[str, Any], options: Mapping[str, str], now_ms: int) -> LoggedIn:
    user_claim = options.get("unsecuredValidatorPrincipalClaimName", "").strip() or "sub"
    user = claims.get(user_claim)
    if not isinstance(user, str) or not user.strip():
        raise LoginFailed(_INVALID_TOKEN, f"its token names no user in the claim {user_claim!r}")
    skew_ms = int(options.get("unsecuredValidatorAllowableClockSkewMs", 0))
    issued_ms, expires_ms = _time_ms(claims.get("iat", 0)), _time_ms(claims.get("exp"))
    if now_ms - skew_ms >= expires_ms:
        raise LoginFailed(_INVALID_TOKEN, "its token has expired")
    if now_ms + skew_ms < issued_ms or expires_ms <= issued_ms:
        raise LoginFailed(_INVALID_TOKEN, "its token is not valid yet")
    scope = claims.get(options.get("unsecuredValidatorScopeClaimName", "").strip() or "scope")
    granted = {each.strip() for each in (scope if isinstance(scope, list) else [scope]) if isinstance(each, str)}
    required = options.get("unsecuredValidatorRequiredScope", "").split()
    if any(each not in granted for each in required):
        told = msgspec.json.encode({"status": "insufficient_scope", "scope": f"[{', '.join(required)}]"}).decode()
        raise LoginFailed(told, f"its token lacks the scope {' '.join(required)}")
    return LoggedIn(user, expires_ms=expires_ms)


def _time_ms(seconds: object) -> int:
    if not isinstance(seconds, int | float):
        raise LoginFailed(_INVALID_TOKEN, "its token needs exp, and any iat, as a number of seconds")
    return round(max(0, min(seconds, _LATEST_S)) * 1000)
