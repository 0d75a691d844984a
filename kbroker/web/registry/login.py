"""Who may use the registry of a secured broker: a user who has a SASL password, or whoever has the console's token."""

import asyncio
import hmac
from base64 import b64decode
from http import HTTPStatus

from aiohttp import web

from kbroker.broker.cluster import Cluster
from kbroker.config.settings.sasl import Mechanism
from kbroker.security.sasl.scram import Scram
from kbroker.web.http.exchange import Refusal

_WAY_IN = "Give a SASL user's name and password by HTTP Basic, or the console's token as the password or as Bearer."


async def check_login(request: web.Request, cluster: Cluster, token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    match scheme.lower():
        case "bearer":
            is_known = _is_same(given.strip(), token)
        case "basic":
            user, password = _user_and_password(given)
            is_known = _is_same(password, token) or await _has_password(cluster, user, password)
        case _:
            raise Refusal(HTTPStatus.UNAUTHORIZED, f"This broker requires a login. {_WAY_IN}")
    if not is_known:
        raise Refusal(HTTPStatus.UNAUTHORIZED, f"The name, password or token is wrong. {_WAY_IN}")


def _user_and_password(encoded: str) -> tuple[str, str]:
    try:
        user, _, password = b64decode(encoded).decode().partition(":")
    except ValueError:
        raise Refusal(HTTPStatus.UNAUTHORIZED, f"The login is not UTF-8 in base64. {_WAY_IN}") from None
    return user, password


async def _has_password(cluster: Cluster, user: str, password: str) -> bool:
    """Whether some listener would let this user in."""
    if not password:
        return False
    offered = [pair for each in cluster.config.listener_security.values() for pair in each.mechanisms.items()]
    if any(name == Mechanism.PLAIN and _is_same(password, each.passwords.get(user, "")) for name, each in offered):
        return True
    for name, settings in offered:
        is_scram = name in (Mechanism.SCRAM_SHA_256, Mechanism.SCRAM_SHA_512)
        if is_scram and (known := cluster.scram_credentials.for_login(name, settings.passwords, user)):
            scram = Scram(name)
            salted = await asyncio.to_thread(scram.salt, password, known.salt, known.iterations)
            if hmac.compare_digest(scram.hash(scram.client_key(salted)), known.stored_key):
                return True
    return False


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="surrogateescape"), secret.encode(errors="surrogateescape"))
