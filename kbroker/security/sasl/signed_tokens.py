"""Checks a signed JSON Web Token against its issuer's keys. PyJWT checks the signature. The time is the caller's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import jwt
import msgspec

from kbroker.config.entry import shorten
from kbroker.config.settings.oauth import OAuthSettings
from kbroker.security.sasl import LoggedIn
from kbroker.security.sasl.oauthbearer import invalid_token, parts_of, time_ms, user_in

# For a key that names no algorithm. That of any other type follows from its curve.
_ALGORITHMS: dict[object, Sequence[str]] = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "oct": ("HS256", "HS384", "HS512"),
}
_PRIVATE_FIELDS = ("d", "p", "q", "dp", "dq", "qi")


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


def read_keys(document: str | bytes, *, may_hold_secrets: bool) -> list[jwt.PyJWK]:
    """One for each key and algorithm that can check a signature. Raises ValueError.

    Whoever can read a symmetric key can sign with it, so such a key counts only in a document that is private.
    """
    try:
        listed = msgspec.json.decode(document, type=_KeySet).keys
    except (msgspec.DecodeError, RecursionError):
        raise ValueError('it is not a JSON Web Key Set, which begins {"keys": [') from None
    usable = (each for each in listed if each.get("use", "sig") == "sig" and (may_hold_secrets or "k" not in each))
    if not (keys := [key for fields in usable for key in _keys_of(fields)]):
        raise ValueError("it holds no key that can check a signature")
    return keys


def _keys_of(fields: Mapping[str, Any]) -> Iterator[jwt.PyJWK]:
    public = {name: value for name, value in fields.items() if name not in _PRIVATE_FIELDS}
    for algorithm in [fields["alg"]] if "alg" in fields else _ALGORITHMS.get(str(fields.get("kty")), [None]):
        # One key that cannot be read must not take the others with it.
        with suppress(jwt.PyJWTError, KeyError, NotImplementedError, TypeError, ValueError):
            yield jwt.PyJWK(public, algorithm)


def keys_for(header: Mapping[str, Any], keys: Sequence[jwt.PyJWK]) -> list[jwt.PyJWK]:
    """The key decides the algorithm. The token can only pick among those."""
    return [key for key in keys if key.algorithm_name == header.get("alg") and header.get("kid") in (None, key.key_id)]


def validate_signed(token: str, keys: Sequence[jwt.PyJWK], settings: OAuthSettings, now_ms: int) -> LoggedIn:
    """Raises LoginFailed."""
    header, claims, signature = parts_of(token)
    if not signature or header.get("alg") == "none":
        raise invalid_token("its token is unsigned, and only signed ones are taken")
    if not keys:
        raise invalid_token("the issuer's keys could not be fetched yet")
    if not (candidates := keys_for(header, keys)):
        wanted = f"{_quoted(header.get('kid'))} for {_quoted(header.get('alg'))}"
        raise invalid_token(f"its token names the key {wanted}, which the issuer does not publish")
    if not any(_is_signed_by(key, token) for key in candidates):
        raise invalid_token("its token's signature is wrong")
    _check_parties(claims, settings)
    _check_scopes(claims.get(settings.scope_claim_name))
    return LoggedIn(user_in(claims, settings.sub_claim_name).strip(), expires_ms=_end_ms(claims, settings, now_ms))


def _is_signed_by(key: jwt.PyJWK, token: str) -> bool:
    try:
        jwt.PyJWS().decode(token, key.key, [key.algorithm_name])
    except jwt.PyJWTError:
        return False
    return True


def _check_parties(claims: Mapping[str, Any], settings: OAuthSettings) -> None:
    issuer, audience = claims.get("iss"), claims.get("aud")
    if settings.expected_issuer not in (None, issuer):
        raise invalid_token(f"its token's issuer, {_quoted(issuer)}, is not {OAuthSettings.expected_issuer.name}")
    if settings.expected_audience:
        is_for_us = any(each in settings.expected_audience for each in _as_list(audience))
    else:
        is_for_us = audience is None or settings.allow_unverified_audience
    if not is_for_us:
        name = OAuthSettings.expected_audience.name
        raise invalid_token(f"its token's audience, {_quoted(audience)}, is not in {name}")


def _check_scopes(claim: object) -> None:
    scopes = [each.strip() for each in _as_list(claim) if isinstance(each, str)]
    if not all(scopes) or len(set(scopes)) < len(scopes):
        raise invalid_token("its token has a blank or repeated scope")


def _end_ms(claims: Mapping[str, Any], settings: OAuthSettings, now_ms: int) -> int:
    """When the login ends. The skew is added only if it is needed, so that the client renews in time."""
    skew_ms = settings.clock_skew_s * 1000
    expires_ms, starts_ms = time_ms(claims, "exp"), time_ms(claims, "nbf", 0)
    time_ms(claims, "iat")  # Kafka requires it, and does not compare it
    if now_ms - skew_ms >= expires_ms:
        raise invalid_token("its token has expired")
    if now_ms + skew_ms < starts_ms:
        raise invalid_token("its token is not valid yet")
    return expires_ms if now_ms < expires_ms else expires_ms + skew_ms


def _as_list(claim: object) -> list[object]:
    return claim if isinstance(claim, list) else [claim]


def _quoted(value: object) -> str:
    return shorten(repr(value))
