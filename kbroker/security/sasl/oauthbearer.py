"""OAUTHBEARER (RFC 7628), and the unsigned JSON Web Tokens that Kafka has for development, which prove nothing."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from kbroker.security.sasl import Exchange, LoggedIn, LoginFailed, check_acts_as_itself

_GREETING = r"n,(?:a=(?P<acts_as>[^,]*))?,\x01(?:[^\x01]+\x01)*?auth=(?i:bearer) ++(?P<token>[^\x01]+)\x01(?s:.*)"
_LATEST_S = 2**40


def oauthbearer(validate: Callable[[str], LoggedIn]) -> Exchange:
    """`validate` is given the token, and raises LoginFailed."""
    token, acts_as = read_greeting((yield b""))
    try:
        logged_in = validate(token)
    except LoginFailed as failure:
        yield failure.told.encode()  # the client acknowledges the reason, and only then is refused
        raise
    check_acts_as_itself(logged_in.user, acts_as)
    return logged_in


def invalid_token(cause: str) -> LoginFailed:
    return LoginFailed('{"status":"invalid_token"}', cause)


def read_greeting(message: str) -> tuple[str, str | None]:
    """The token, and whom the client wants to act as."""
    if not (greeting := re.fullmatch(_GREETING, message)):
        raise invalid_token("its first message holds no bearer token")
    return greeting["token"], greeting["acts_as"]


def parts_of(token: str) -> tuple[dict[str, Any], dict[str, Any], str]:
    """Its header, claims and signature, none of them checked."""
    try:
        *parts, signature = token.split(".")
        header, claims = (msgspec.json.decode(urlsafe_b64decode(part + "=="), type=dict[str, Any]) for part in parts)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise invalid_token("its token is not a JSON Web Token") from None
    return header, claims, signature


def validate_unsigned(token: str, options: Mapping[str, str], now_ms: int) -> LoggedIn:
    """`options` are the listener's JAAS options."""
    header, claims, signature = parts_of(token)
    if signature or header.get("alg") != "none":
        raise invalid_token("its token is signed, and that needs sasl.oauthbearer.jwks.endpoint.url on this listener")
    user = user_in(claims, options.get("unsecuredValidatorPrincipalClaimName", "").strip() or "sub")
    skew_ms = int(options.get("unsecuredValidatorAllowableClockSkewMs", 0))
    issued_ms, expires_ms = time_ms(claims, "iat", 0), time_ms(claims, "exp")
    if now_ms - skew_ms >= expires_ms:
        raise invalid_token("its token has expired")
    if now_ms + skew_ms < issued_ms or expires_ms <= issued_ms:
        raise invalid_token("its token is not valid yet")
    scope = claims.get(options.get("unsecuredValidatorScopeClaimName", "").strip() or "scope")
    granted = {each.strip() for each in (scope if isinstance(scope, list) else [scope]) if isinstance(each, str)}
    required = options.get("unsecuredValidatorRequiredScope", "").split()
    if any(each not in granted for each in required):
        told = msgspec.json.encode({"status": "insufficient_scope", "scope": f"[{', '.join(required)}]"}).decode()
        raise LoginFailed(told, f"its token lacks the scope {' '.join(required)}")
    return LoggedIn(user, expires_ms=expires_ms)


def user_in(claims: Mapping[str, Any], claim: str) -> str:
    user = claims.get(claim)
    if not isinstance(user, str) or not user.strip():
        raise invalid_token(f"its token names no user in the claim {claim!r}")
    return user


def time_ms(claims: Mapping[str, Any], claim: str, default_s: int | None = None) -> int:
    seconds = claims.get(claim, default_s)
    if not isinstance(seconds, int | float):
        raise invalid_token(f"its token needs {claim} as a number of seconds")
    return round(max(0, min(seconds, _LATEST_S)) * 1000)
